package ruleset

import "github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"

// indexFrom is the length from which a chain is worth an index.
const indexFrom = 24

// index finds the rules of a long chain that a packet could match. kube-proxy's
// dispatch chains have one rule for each Service, and each rule names one
// destination address or port.
type index struct {
	byAddr, byPort map[Value][]int32
	others         []int32
}

func newIndex(rules []Listed) *index {
	x := &index{byAddr: map[Value][]int32{}, byPort: map[Value][]int32{}}
	for i, rule := range rules {
		if addr, ok := rule.requires(DstAddr); ok {
			x.byAddr[addr] = append(x.byAddr[addr], int32(i))
		} else if port, ok := rule.requires(DstPort); ok {
			x.byPort[port] = append(x.byPort[port], int32(i))
		} else {
			x.others = append(x.others, int32(i))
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

// candidates yields positions in a chain, in order: either all of from..to, or
// the merge of three sorted lists.
type candidates struct {
	from, to int
	lists    [3][]int32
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
	return candidates{lists: [3][]int32{x.byAddr[Address(p.Dst.Addr())], x.byPort[Number(p.Dst.Port())], x.others}}
}

func (c *candidates) next() (int, bool) {
	if c.from < c.to {
		c.from++
		return c.from - 1, true
	}
	var first *[]int32
	for i := range c.lists {
		if list := &c.lists[i]; len(*list) > 0 && (first == nil || (*list)[0] < (*first)[0]) {
			first = list
		}
	}
	if first == nil {
		return 0, false
	}
	position := (*first)[0]
	*first = (*first)[1:]
	return int(position), true
}
