package ruleset

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// action is a statement that changes the packet or decides its fate.
type action interface {
	Statement
	act(*Run) Verdict
}

func (Verdict) statement()       {}
func (*VerdictMap) statement()   {}
func (Reject) statement()        {}
func (*NAT) statement()          {}
func (*SetMark) statement()      {}
func (NoTrack) statement()       {}
func (Template) statement()      {}
func (*Remember) statement()     {}
func (Queue) statement()         {}
func (UnknownAction) statement() {}
func (Missing) statement()       {}

// VerdictKind is where evaluation goes next.
type VerdictKind uint8

// The verdicts.
const (
	Continue VerdictKind = iota // with the next rule
	Accept
	Drop
	Return
	Jump
	Goto

	nextStatement
	decided // Run.result says how
)

// Verdict ends a rule.
type Verdict struct {
	Kind  VerdictKind
	Chain string // of a Jump or Goto
}

func (v Verdict) act(r *Run) Verdict {
	switch v.Kind {
	case Accept:
		return r.decide(Result{Action: packet.Accepted})
	case Drop:
		return r.stop(Result{Action: packet.Dropped})
	case Return:
		r.record(packet.Returned)
	case Jump, Goto:
		r.record(packet.Jumped)
	}
	return v
}

// VerdictMap takes its verdict from a map; a key that is not there continues.
type VerdictMap struct{ Lookup }

func (m *VerdictMap) act(r *Run) Verdict {
	e, known := m.find(r)
	if known == maybe {
		return r.undecided()
	}
	if e == nil {
		return Verdict{}
	}
	return e.Verdict.act(r)
}

// Reject drops the packet and answers it.
type Reject struct {
	// With is Reset, PortUnreachable or Unreachable.
	With packet.Kind
	// Code4 and Code6 are the ICMP code of an Unreachable in each family.
	Code4, Code6 uint8
}

func (j Reject) act(r *Run) Verdict { return r.stop(Result{Action: packet.Rejected, Reject: j}) }

// NATKind is a kind of address translation.
type NATKind uint8

// The kinds of NAT.
const (
	DNAT NATKind = iota
	Redirect
	SNAT
	Masquerade
)

// NAT translates the connection. A part that is nil stays as it is.
type NAT struct {
	Kind       NATKind
	Addr, Port *Range
	// Map, if set, supplies them instead; a key that is not there continues.
	// Its data is an address, or an address and a port; for Redirect and
	// Masquerade, a port.
	Map *Lookup
	// Random picks a new source port even if the old one is free.
	Random bool
}

// Translation is a NAT statement's choice. A zero Addr or Port leaves that
// part to the host.
type Translation struct {
	Kind   NATKind
	Addr   netip.Addr
	Port   uint16
	Random bool
}

func (n *NAT) act(r *Run) Verdict {
	addr, port := n.Addr, n.Port
	if n.Map != nil {
		e, known := n.Map.find(r)
		if known == maybe {
			return r.undecided()
		}
		if e == nil {
			return Verdict{}
		}
		addr, port = n.fromData(e.Data, addr, port)
	}
	to, now, action := Translation{Kind: n.Kind, Random: n.Random}, r.Packet.Dst, packet.DNAT
	if n.Kind >= SNAT {
		now, action = r.Packet.Src, packet.SNAT
	}
	if addr != nil {
		if !addr.Single() {
			r.unsure(packet.OpaqueRule, "the kernel picks from a range of addresses by a secret hash")
			return r.undecided()
		}
		to.Addr = addr.From.Addr(now.Addr().Is6())
	}
	// The kernel keeps a port that is already in the range.
	if port != nil && r.Packet.Protocol.HasPorts() && (port.Single() || !port.Contains(Number(now.Port()))) {
		if !port.Single() && action == packet.DNAT {
			r.unsure(packet.OpaqueRule, "the kernel picks from a range of ports")
			return r.undecided()
		}
		to.Port = uint16(port.From.Lo)
	}
	return r.decide(Result{Action: action, To: to, Known: r.restIsKnown(to)})
}

func (n *NAT) fromData(data []Range, addr, port *Range) (_, _ *Range) {
	switch {
	case len(data) == 0:
		return addr, port
	case n.Kind == Redirect || n.Kind == Masquerade:
		return nil, &data[0]
	case len(data) == 1:
		return &data[0], port
	}
	return &data[0], &data[1]
}

// SetMark sets the packet's Mark or its connection's ConnMark.
type SetMark struct {
	Field Field
	Value Expr
}

func (s *SetMark) act(r *Run) Verdict {
	v, known := s.Value.eval(r)
	r.UsedMark = true
	switch {
	case known == maybe:
		return r.undecided()
	case known == no:
		return Verdict{}
	case s.Field == Mark:
		r.Packet.Mark = uint32(v.Lo)
	case r.Tracking.Entry != nil:
		r.Tracking.Entry.Mark = uint32(v.Lo)
	}
	r.record(packet.Marked)
	return Verdict{Kind: nextStatement}
}

// NoTrack keeps conntrack away from a packet that it has not met yet.
type NoTrack struct {
	// IPTables says that it is the target, and not nft's statement.
	IPTables bool
}

func (n NoTrack) act(r *Run) Verdict {
	if t := &r.Tracking; t.Entry == nil && !t.Templated && (!n.IPTables || !t.AnswersUntracked) {
		r.Tracking.State = conntrack.Untracked
		r.record(packet.Untracked)
	}
	return Verdict{Kind: nextStatement}
}

// Template is any other use of the CT target. A later NoTrack then does nothing.
type Template struct{}

func (Template) act(r *Run) Verdict {
	r.Tracking.Templated = r.Tracking.Entry == nil && r.Tracking.State != conntrack.Untracked
	return Verdict{Kind: nextStatement}
}

// Remember adds a key to a "recent" list or to a dynamic nft set.
type Remember struct {
	List string
	Key  []Expr
}

func (m *Remember) act(r *Run) Verdict {
	key, known := r.key(m.Key)
	switch known {
	case maybe:
		return r.undecided()
	case no:
		return Verdict{}
	}
	*r.Memory = append(*r.Memory, newMemo(r.table, m.List, key))
	return Verdict{Kind: nextStatement}
}

// Queue hands the packet to a program: NFQUEUE.
type Queue struct{}

func (Queue) act(r *Run) Verdict {
	switch r.Guide.Queue(r.step(packet.Undecided)) {
	case packet.Accepted:
		return Verdict{Kind: Accept}.act(r)
	case packet.Dropped:
		return Verdict{Kind: Drop}.act(r)
	}
	r.unsure(packet.OpaqueRule, "it hands the packet to a program, whose verdict no dump shows")
	return r.undecided()
}

// UnknownAction is a target that is not modelled, or that the dump hides.
// Nothing can be said of a packet that reaches it.
type UnknownAction struct {
	// Why completes "cannot be decided because …".
	Why string
	// Hidden says that a better dump would show it.
	Hidden bool
}

func (a UnknownAction) act(r *Run) Verdict {
	r.unsure(doubtKind(a.Hidden), a.Why)
	return r.undecided()
}

// Missing is the only statement of a Gap.
type Missing struct{ Why string }

func (m Missing) act(r *Run) Verdict { return UnknownAction{m.Why, true}.act(r) }
