package ruleset

import (
	"math/bits"
	"slices"
)

// indexFrom is the length from which a chain is worth an index.
const indexFrom = 24

// indexed are the fields by which long chains dispatch. kube-proxy's have one
// rule for each Service, which names one destination address or port; a network
// plugin's have one for each pod, which names its link.
var indexed = [...]Field{DstAddr, DstPort, InLink, OutLink}

// index finds the rules of a long chain that a packet could match.
type index struct {
	// byValue, for each indexed field, and others are the heads of lists that
	// following links up. All hold positions counted from 1, and 0 ends a list.
	byValue [len(indexed)]buckets
	others  int32
	// bySource heads the list of other rules that name a source, as a blocklist's do. sources has all that they name.
	bySource  int32
	sources   union
	following []int32
}

// buckets is a hash table without keys, for a quarter of a map's memory. If two
// values share a bucket, that only makes a list longer. Its length is a power of two.
type buckets []int32

func (b buckets) of(v Value) *int32 { return &b[mix(mix(v.Hi)^v.Lo)&uint64(len(b)-1)] }

func newIndex(rules []Listed) *index {
	x := &index{following: make([]int32, len(rules))}
	for i, rule := range slices.Backward(rules) {
		x.add(rule.Rule, int32(i+1))
	}
	x.sources = newUnion(x.sources)
	return x
}

func (x *index) add(rule *Rule, position int32) {
	for i, field := range indexed {
		if required, ok := rule.requires(field); ok && required.Single() {
			if x.byValue[i] == nil {
				x.byValue[i] = make(buckets, 2<<bits.Len(uint(len(x.following))))
			}
			head := x.byValue[i].of(required.From)
			x.following[position-1], *head = *head, position
			return
		}
	}
	if sources, ok := rule.requires(SrcAddr); ok {
		x.sources = append(x.sources, sources)
		x.following[position-1], x.bySource = x.bySource, position
		return
	}
	x.following[position-1], x.others = x.others, position
}

// requires gives a range that a field must be in for the rule to act.
func (r *Rule) requires(f Field) (Range, bool) {
	for _, s := range r.Statements {
		if _, ok := s.(match); !ok {
			break
		}
		if c, ok := s.(*Compare); ok && c.Expr == Expr(f) && !c.Not {
			return c.Range, true
		}
	}
	return Range{}, false
}

// candidates yields indexes of a chain's rules, in order: either all of from..to,
// or the merge of some lists.
type candidates struct {
	from, to  int
	heads     [len(indexed) + 2]int32
	following []int32
}

// candidates relies on the indexed fields staying the same for the whole chain,
// which holds because NAT ends the evaluation.
func (r *Run) candidates(c *Chain) candidates {
	if len(c.Rules) < indexFrom {
		return candidates{to: len(c.Rules)}
	}
	x := c.index.Load()
	if x == nil {
		x = newIndex(c.Rules)
		c.index.Store(x)
	}
	found := candidates{following: x.following}
	found.heads[len(indexed)] = x.others
	if x.bySource != 0 {
		r.readSource()
	}
	if x.bySource != 0 && x.sources.contains(Address(r.Packet.Src.Addr())) {
		found.heads[len(indexed)+1] = x.bySource
	}
	for i, field := range indexed {
		if x.byValue[i] == nil {
			continue
		}
		if (field == InLink || field == OutLink) && r.Host.GuessesLinkNames() { // asking would fork the walk
			return candidates{to: len(c.Rules)}
		}
		v, _ := field.eval(r)
		found.heads[i] = *x.byValue[i].of(v)
	}
	return found
}

func (c *candidates) next() (int, bool) {
	if c.from < c.to {
		c.from++
		return c.from - 1, true
	}
	return c.nextListed()
}

func (c *candidates) nextListed() (int, bool) {
	if c.following == nil {
		return 0, false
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
