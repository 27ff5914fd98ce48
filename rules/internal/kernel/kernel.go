// Package kernel reads the smaller listings of a host's state: sysctls,
// listening sockets, conntrack entries and offload features.
package kernel

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Setting is one sysctl, or one feature of "ethtool -k".
type Setting struct {
	// Name is as sysctl prints it, so a dot in a link's name is a slash:
	// net.ipv4.conf.flannel/1.rp_filter. A feature is "ethtool.LINK.FEATURE",
	// with the link's name spelled the same way.
	Name string
	// Value is 1 or 0 for a feature that is on or off.
	Value  int64
	Source packet.Source
	Text   string
}

// Socket is a listening TCP or SCTP socket, or a bound UDP one.
type Socket struct {
	Protocol packet.Protocol
	// Addr is 0.0.0.0 or :: for all addresses of one family, and the zero
	// address for all of both.
	Addr netip.Addr
	Port uint16
	// Link is the device that the socket is bound to, if any.
	Link string
	// Program is empty for the kernel's own sockets, or if it is not shown.
	Program string
	Source  packet.Source
	Text    string
}

// TrackedFlow is one line of "conntrack -L".
type TrackedFlow struct {
	Original, Reply packet.Flow
	Source          packet.Source
	Text            string
}
