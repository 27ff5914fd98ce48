package ruleset

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// indexFrom is the length from which a chain is worth an index.
const indexFrom = 24

// index finds the rules of a long chain that a packet could match. kube-proxy's
// dispatch chains have one rule for each Service, and each rule names one
// destination address or port.
type index struct {
	// byAddr, byPort and others are the heads of lists that following links up.
	// All hold positions counted from 1, and 0 ends a list.
	byAddr    map[uint64]int32
	byPort    map[uint16]int32
	others    int32
	following []int32
}

// addrKey may be shared by IPv6 addresses; that only makes a list longer.
func addrKey(v Value) uint64 { return mix(v.Hi) ^ v.Lo }

func newIndex(rules []Listed) *index {
	x := &index{byAddr: map[uint64]int32{}, byPort: map[uint16]int32{}, following: make([]int32, len(rules))}
	for i, rule := range slices.Backward(rules) {
		position := int32(i + 1)
		if addr, ok := rule.requires(DstAddr); ok {
			x.following[i], x.byAddr[addrKey(addr)] = x.byAddr[addrKey(addr)], position
		} else if port, ok := rule.requires(DstPort); ok {
			x.following[i], x.byPort[uint16(port.Lo)] = x.byPort[uint16(port.Lo)], position
		} else {
			x.following[i], x.others = x.others, position
		}
	}
	return x
}

// requires gives the one value that a field must have for the rule to act.
func (r *Rule) requires(f Field) (Value, bool) {
	for _, s := range r.Statements {
		if _, ok := s.(match); !ok {
			break
		}
		if c, ok := s.(*Compare); ok && c.Expr == Expr(f) && !c.Not && c.Range.Single() {
			return c.Range.From, true
		}
	}
	return Value{}, false
}

// candidates yields indexes of a chain's rules, in order: either all of from..to,
// or the merge of three lists.
type candidates struct {
	from, to  int
	heads     [3]int32
	following []int32
}

// candidates relies on the destination staying the same for the whole chain,
// which holds because NAT ends the evaluation.
func (c *Chain) candidates(p *packet.Packet) candidates {
	if len(c.Rules) < indexFrom {
		return candidates{to: len(c.Rules)}
	}
	x := c.index.Load()
	if x == nil {
		x = newIndex(c.Rules)
		c.index.Store(x)
	}
	return candidates{heads: [3]int32{x.byAddr[addrKey(Address(p.Dst.Addr()))], x.byPort[p.Dst.Port()], x.others}, following: x.following}
}

func (c *candidates) next() (int, bool) {
	if c.from < c.to {
		c.from++
		return c.from - 1, true
	}
	first := &c.heads[0]
	for i := range c.heads {
		if head := &c.heads[i]; *head != 0 && (*first == 0 || *head < *first) {
			first = head
		}
	}
	if *first == 0 {
		return 0, false
	}
	i := int(*first) - 1
	*first = c.following[i]
	return i, true
}
