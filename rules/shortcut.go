package rules

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ipvs"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file has what a session tells a guide that takes shortcuts: see packet.Shortcut.

// NATUse is what NAT has done in a session. Two addresses of one Class may differ in that.
type NATUse struct {
	// SetDestination and SetSource say that a rule or IPVS has set that address, even if to what it was.
	SetDestination, SetSource bool
	// senders are those for which the chains of destination NAT would have done the same.
	senders ruleset.Range
}

// NATUse says what NAT has done since Start.
func (s *Session) NATUse() NATUse { return s.nat }

// HoldsFor reports whether it would have done the same for another sender of the same PeerClass and port.
func (u NATUse) HoldsFor(sender netip.Addr) bool { return u.senders.Contains(ruleset.Address(sender)) }

// noteBinding is called when a packet has met the NAT chains of one side.
func (s *Session) noteBinding(side conntrack.Side) {
	switch {
	case side != conntrack.Destination:
	case s.run.Packet.Kind == packet.Request:
		s.nat.senders = s.run.Senders
	default: // After a NOTRACK a reply may be the first to meet them, and then the sender is its destination.
		s.nat.senders = ruleset.Range{}
	}
}

// serversAreKnown offers the real servers of IPVS to the guide's shortcut, if it has one.
func (s *Session) serversAreKnown(servers []*ipvs.Server, weight func(*ipvs.Server) float64) bool {
	// What rules have translated so far is not in the offer.
	if !s.run.MayOffer() || s.nat.SetDestination {
		return false
	}
	var total float64
	for _, server := range servers {
		if !server.Masquerade {
			return false
		}
		total += weight(server)
	}
	s.offered = s.offered[:0]
	for _, server := range servers {
		s.offered = append(s.offered, packet.Branch{
			Share: weight(server) / total, Addr: server.Addr.Addr(), Port: server.Addr.Port(),
			Mark: s.run.Packet.Mark, ConnMark: s.run.Tracking.Entry.Mark, ByIPVS: true,
		})
	}
	return s.run.Shortcut.Knows(&s.run.Packet, s.run.In, s.run.Out, s.offered)
}
