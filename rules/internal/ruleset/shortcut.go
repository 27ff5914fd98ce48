package ruleset

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file lets one evaluation run through all the endpoints of a Service,
// instead of starting anew for each. See packet.Shortcut.

func (r *Run) chance(probability float64) bool {
	if probability <= 0 || probability >= 1 {
		return probability >= 1
	}
	r.chances++
	return r.Guide.Chance(probability)
}

// restIsKnown offers a DNAT to the shortcut. What rules have remembered is not
// in the offer, so there must be nothing.
func (r *Run) restIsKnown(to Translation) bool {
	if hook := r.base.Base.Hook; r.Shortcut == nil || to.Kind != DNAT || !to.Addr.IsValid() || len(*r.Memory) > 0 ||
		r.base.Base.Type != NATChain || hook != packet.Prerouting && hook != packet.Output {
		return false
	}
	t := &r.translated
	t.Packet, t.ConnMark, t.In, t.Out = r.Packet, r.Tracking.Entry.Mark, r.In, r.Out
	if to.Port == 0 {
		to.Port = r.Packet.Dst.Port()
	}
	t.Packet.Dst = netip.AddrPortFrom(to.Addr, to.Port)
	return r.Shortcut.Knows(t)
}

// checkpoint is all that the rules of a NAT chain can change.
type checkpoint struct {
	chances        int
	mark, connMark uint32
}

func (r *Run) checkpoint() checkpoint {
	c := checkpoint{chances: r.chances, mark: r.Packet.Mark}
	if r.Tracking.Entry != nil {
		c.connMark = r.Tracking.Entry.Mark
	}
	return c
}

// rewind goes back to a checkpoint, if the next branch parts from this one after it.
func (r *Run) rewind(to checkpoint) bool {
	if r.chances == to.chances || !r.Shortcut.Again(r.chances-to.chances) {
		return false
	}
	r.chances, r.Packet.Mark, r.Tracking.Entry.Mark = to.chances, to.mark, to.connMark
	return true
}
