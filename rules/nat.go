package rules

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// track is conntrack's stage. A packet that is tracked or exempt already, as
// after the loopback link or NOTRACK, stays so.
func (s *Session) track() bool {
	if t := &s.run.Tracking; t.Entry == nil && t.State != conntrack.Untracked {
		*t = s.flows.Track(&s.run.Packet)
	}
	return true
}

// translate is NAT's stage. Only a connection's first packet meets the chains,
// or the reset that a rule answers it with.
func (s *Session) translate(side conntrack.Side) bool {
	t, p := s.run.Tracking, &s.run.Packet
	if t.Entry == nil {
		return true
	}
	if on := t.Entry.MasqueradedOn; on != "" && on != s.run.Out && s.hook == packet.Postrouting && !t.IsReply && p.Kind == packet.Data {
		// What becomes of the packet when it is sent again is not modelled.
		return s.undecided(packet.Doubt{Kind: packet.Unmodelled, Step: s.step(packet.Undecided),
			Why: "the connection was masqueraded on " + on + " but goes on by " + s.run.Out +
				", so the kernel drops the packet and forgets the connection"})
	}
	dst := p.Dst.Addr()
	if !t.Entry.Bound[side] && !p.Kind.IsICMP() {
		s.run.Senders = s.nat.senders
		if !s.bind(side) {
			return false
		}
		s.noteBinding(side)
		if t.Entry.Bound[side] = true; side == conntrack.Source {
			s.flows.AvoidClash(t.Entry)
		}
	}
	t.Translate(p, side)
	return s.hook != packet.Output || p.Dst.Addr() == dst || s.reroute()
}

// bind runs NAT chains until one translates; a plain accept goes on to the next.
func (s *Session) bind(side conntrack.Side) bool {
	for _, tied := range s.host.hooks.nat[s.family()][s.hook] {
		if len(tied) > 1 {
			tied = s.order(tied)
		}
		for _, st := range tied {
			switch result := s.run.Evaluate(st.table, st.chain); result.Action {
			case packet.Accepted:
			case packet.DNAT, packet.SNAT:
				if result.Known {
					return s.finish(Known)
				}
				return s.bindTo(side, result)
			default:
				return s.endByRule(result)
			}
		}
	}
	return true
}

func (s *Session) bindTo(side conntrack.Side, result ruleset.Result) bool {
	p, to := &s.run.Packet, result.To
	now := p.Dst
	if side == conntrack.Source {
		now = p.Src
	}
	switch {
	case (result.Action == packet.SNAT) != (side == conntrack.Source), to.Kind == ruleset.Masquerade && s.hook != packet.Postrouting:
		why := "the kernel does not allow this kind of NAT at this hook"
		return s.undecided(packet.Doubt{Kind: packet.OpaqueRule, Step: s.run.Step(), Why: why})
	case to.Kind == ruleset.Masquerade:
		to.Addr, s.run.Tracking.Entry.MasqueradedOn = s.sourceFor(), s.run.Out
	case to.Kind == ruleset.Redirect:
		to.Addr = s.redirectAddress()
	case !to.Addr.IsValid():
		to.Addr = now.Addr()
	}
	if !to.Addr.IsValid() { // the link has no address to translate to
		step := s.run.Step()
		step.Action = packet.Dropped
		return s.stop(step, noAnswer)
	}
	if from := p.Src.Addr(); side == conntrack.Destination && from == netip.IPv6Loopback() && to.Addr != from && s.host.Holds(to.Addr) {
		why := "DNAT from ::1 to another of the host's own addresses is not modelled"
		return s.undecided(packet.Doubt{Kind: packet.Unmodelled, Step: s.run.Step(), Why: why})
	}
	if to.Port == 0 {
		to.Port = now.Port()
	}
	// A random port shows only where nothing else changes: it makes that NAT all the same.
	if to.Random && side == conntrack.Source && p.Protocol.HasPorts() && to.Addr == now.Addr() && to.Port == now.Port() {
		to.Port ^= 0x100
	}
	s.nat.SetDestination = s.nat.SetDestination || side == conntrack.Destination
	s.nat.SetSource = s.nat.SetSource || side == conntrack.Source
	s.run.Tracking.Entry.Bind(side, netip.AddrPortFrom(to.Addr, to.Port))
	s.run.Tracking.Translate(p, side)
	if s.run.Guide.Recording() {
		s.run.Guide.Record(s.run.Step())
	}
	return true
}

func (s *Session) redirectAddress() netip.Addr {
	ipv4 := s.run.Packet.Dst.Addr().Is4()
	switch {
	case s.hook == packet.Output && ipv4:
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case s.hook == packet.Output:
		return netip.IPv6Loopback()
	}
	for _, a := range s.in.Addresses {
		if a.Addr().Is4() == ipv4 { // the kernel lists link-local addresses last
			return a.Addr()
		}
	}
	return netip.Addr{}
}
