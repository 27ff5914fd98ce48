// Package conntrack models what a host remembers of the flows it has seen:
// their state, their mark and their address translation.
package conntrack

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// State is a packet's relation to its entry, in the bits of nft's "ct state".
type State uint32

// The states.
const (
	Invalid     State = 1 << 0
	Established State = 1 << 1
	Related     State = 1 << 2
	New         State = 1 << 3
	Untracked   State = 1 << 6
)

// Status describes an entry, in the bits of nft's "ct status".
type Status uint32

// The status bits.
const (
	Expected  Status = 1 << 0
	SeenReply Status = 1 << 1
	Assured   Status = 1 << 2
	Confirmed Status = 1 << 3
	SrcNAT    Status = 1 << 4
	DstNAT    Status = 1 << 5
	Dying     Status = 1 << 9
)

// Side is the end of a flow that a NAT hook rewrites.
type Side uint8

// The sides.
const (
	Destination Side = iota
	Source
)

// Entry is one tracked flow.
type Entry struct {
	Original, Reply packet.Flow
	Status          Status
	Mark            uint32
	// Labels has a bit for each label that a rule has set.
	Labels uint64
	// Bound says for each side that NAT has been decided, perhaps as "none".
	Bound [2]bool
	// Balanced says that IPVS chose the destination, and rewrites it itself.
	Balanced bool
	// MasqueradedOn is the link whose address the source was given, if any.
	MasqueradedOn string

	sawSYN bool
}

// Tracking is what conntrack knows of the packet in hand. Its zero value is a
// packet that has not met conntrack yet.
type Tracking struct {
	Entry   *Entry
	State   State
	IsReply bool
	// Templated says that a CT target has prepared the packet for conntrack.
	Templated bool
	// AnswersUntracked marks a refusal of an untracked packet, which iptables'
	// targets take for one that conntrack has met.
	AnswersUntracked bool
}

// Table is a host's entries.
type Table struct {
	confirmed []*Entry
	// made has room for the first few, so that a connection allocates nothing.
	made  [4]Entry
	count int
}

// Marks returns all the bits that are set in some entry's mark.
func (t *Table) Marks() (bits uint32) {
	for i := range t.count {
		bits |= t.made[i].Mark
	}
	for _, e := range t.confirmed {
		bits |= e.Mark
	}
	return bits
}

// Reset empties the table.
func (t *Table) Reset() { t.confirmed, t.count = t.confirmed[:0], 0 }

func (t *Table) newEntry(flow packet.Flow) *Entry {
	if t.count == len(t.made) {
		return &Entry{Original: flow, Reply: flow.Reverse()}
	}
	t.count++
	t.made[t.count-1] = Entry{Original: flow, Reply: flow.Reverse()}
	return &t.made[t.count-1]
}

// Track finds or makes the packet's entry. A new entry joins the table only
// through Confirm, so a dropped first packet leaves nothing behind.
func (t *Table) Track(p *packet.Packet) Tracking {
	flow := p.Flow
	if p.Kind.IsICMP() {
		flow = p.About.Reverse()
	}
	for _, e := range t.confirmed {
		if flow == e.Original || flow == e.Reply {
			return e.see(p, flow != e.Original)
		}
	}
	// TCP is picked up in mid-stream from a plain ACK (nf_conntrack_tcp_loose),
	// but never from a SYN-ACK or a reset.
	connected := p.Protocol == packet.TCP || p.Protocol == packet.SCTP
	if p.Kind.IsRefusal() || connected && p.Kind == packet.Reply {
		return Tracking{State: Invalid}
	}
	return Tracking{Entry: t.newEntry(flow), State: New}
}

func (e *Entry) see(p *packet.Packet, isReply bool) Tracking {
	switch {
	case p.Kind.IsICMP():
		return Tracking{Entry: e, State: Related, IsReply: isReply}
	case isReply:
		e.Status |= SeenReply
	case e.Status&SeenReply != 0 && p.Kind == packet.Reset: // it ends the handshake, and does not complete it
	case e.Status&SeenReply != 0:
		e.Status |= Assured
	case p.Protocol == packet.TCP && p.Kind == packet.Data && e.sawSYN:
		// The SYN-ACK took another way, so this ACK fits no handshake.
		return Tracking{State: Invalid}
	default:
		return Tracking{Entry: e, State: New, IsReply: false}
	}
	return Tracking{Entry: e, State: Established, IsReply: isReply}
}

// Confirm keeps the entry of a packet that got through the host.
func (t *Table) Confirm(tr Tracking, p *packet.Packet) {
	if e := tr.Entry; e != nil && tr.State == New && e.Status&Confirmed == 0 {
		e.Status |= Confirmed
		e.Bound = [2]bool{true, true}
		e.sawSYN = p.Kind == packet.Request
		t.confirmed = append(t.confirmed, e)
	}
}

// AvoidClash gives a new entry another source port if its replies would be
// taken for those of another, as when a connection crosses a host twice.
func (t *Table) AvoidClash(e *Entry) {
	clashes := func(old *Entry) bool { return old.Reply == e.Reply || old.Original == e.Reply }
	for e.Reply.Protocol.HasPorts() && slices.ContainsFunc(t.confirmed, clashes) {
		e.Bind(Source, netip.AddrPortFrom(e.Reply.Dst.Addr(), e.Reply.Dst.Port()+1))
	}
}

// Answer gives the tracking of a refusal that the host itself sends in answer
// to the tracked packet. It works for an entry that is never confirmed.
func (tr Tracking) Answer() Tracking {
	if tr.Entry == nil {
		return Tracking{AnswersUntracked: tr.State == Untracked}
	}
	return Tracking{Entry: tr.Entry, State: Related, IsReply: !tr.IsReply}
}

// Bind decides the translation of one side.
func (e *Entry) Bind(side Side, to netip.AddrPort) {
	e.Bound[side] = true
	if side == Destination && to != e.Reply.Src {
		e.Reply.Src = to
		e.Status |= DstNAT
	}
	if side == Source && to != e.Reply.Dst {
		e.Reply.Dst = to
		e.Status |= SrcNAT
	}
}

// Translate applies the entry's NAT to one side of the packet.
func (tr Tracking) Translate(p *packet.Packet, side Side) {
	if tr.Entry == nil {
		return
	}
	needs := SrcNAT
	if (side == Destination) != tr.IsReply {
		needs = DstNAT
	}
	if tr.Entry.Status&needs != 0 {
		tr.Rewrite(p, side)
	}
}

// Rewrite sets one side of the packet to what the other end expects.
func (tr Tracking) Rewrite(p *packet.Packet, side Side) {
	want := tr.Entry.Reply.Reverse()
	if tr.IsReply {
		want = tr.Entry.Original.Reverse()
	}
	switch {
	case p.Kind.IsICMP() && side == Destination:
		p.Dst, p.About.Src = netip.AddrPortFrom(want.Dst.Addr(), 0), want.Dst
	case p.Kind.IsICMP():
		p.Src, p.About.Dst = netip.AddrPortFrom(want.Src.Addr(), 0), want.Src
	case side == Destination:
		p.Dst = want.Dst
	default:
		p.Src = want.Src
	}
}
