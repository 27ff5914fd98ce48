// Package ipvs holds a host's IPVS table, and reads it from ipvsadm's output.
package ipvs

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Service is a virtual server.
type Service struct {
	Protocol packet.Protocol
	Addr     netip.AddrPort
	// Mark is set instead of those two for a firewall-mark service.
	Mark      uint32
	Scheduler string
	Servers   []Server
	Source    packet.Source
	Text      string
}

// Server is a real server.
type Server struct {
	Addr netip.AddrPort
	// Weight 0 means draining: it gets no new connections.
	Weight int
	// Masquerade is false for direct routing and tunnelling.
	Masquerade bool
	Source     packet.Source
	Text       string
}
