package nft

import (
	"fmt"
	"hash/maphash"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

// loopError is a jump that leads back to a chain on the way to it.
type loopError struct {
	from, to string
	line     int
}

func (e *loopError) Error() string {
	return fmt.Sprintf("chains loop: %.60q leads back to %.60q", e.from, e.to)
}

// followJumpsOnce is followJumps, unless a table with the same chains and jumps was sound.
func (b *builder) followJumpsOnce(t *ruleset.Table) (dangling bool, loop *loopError) {
	if !b.takesShortcuts {
		return followJumps(t)
	}
	jumps := sumOfJumps(t)
	if _, sound := b.parser.soundJumps.get(jumps); sound {
		return false, nil
	}
	dangling, loop = followJumps(t)
	if !dangling && loop == nil {
		b.parser.soundJumps.put(jumps, struct{}{})
	}
	return dangling, loop
}

var seed = maphash.MakeSeed()

// sumOfJumps is a hash of the chains' names and of where they and the maps lead, in whichever order.
func sumOfJumps(t *ruleset.Table) (sum uint64) {
	asChain := func(name string) uint64 { return maphash.String(seed, name) }
	asMap := func(name string) uint64 { return ^asChain(name) }
	add := func(from, to uint64) { sum += maphash.Comparable(seed, [2]uint64{from, to}) }
	addVerdict := func(from uint64, v ruleset.Verdict) {
		if v.Chain != "" {
			add(from, asChain(v.Chain))
		}
	}
	addElements := func(from uint64, set *ruleset.Set) {
		for i := range set.Elements {
			addVerdict(from, set.Elements[i].Verdict)
		}
	}
	for name, set := range t.Sets {
		addElements(asMap(name), set)
	}
	for c := range t.Chains.All() {
		from := asChain(c.Name)
		sum += from
		for _, rule := range c.Rules {
			for _, s := range rule.Statements {
				switch s := s.(type) {
				case ruleset.Verdict:
					addVerdict(from, s)
				case *ruleset.VerdictMap:
					if s.Set != nil {
						addElements(from, s.Set)
					} else {
						add(from, asMap(s.Name))
					}
				}
			}
		}
	}
	return sum
}

// followJumps reports whether a rule jumps to a chain that the table lacks, as
// after "nft list chain", and finds the first loop.
func followJumps(t *ruleset.Table) (dangling bool, loop *loopError) {
	type frame struct {
		chain *ruleset.Chain
		next  int // rule
		// What is left of the rule before that, and the named map that it uses.
		targets    []string
		verdictMap string
	}
	const open, closed = 1, 2
	state := make(map[*ruleset.Chain]uint8, t.Chains.Len())
	followed := map[string]bool{} // a large map that many rules use is followed once
	var stack []frame
	for root := range t.Chains.All() {
		if state[root] == 0 {
			state[root], stack = open, append(stack, frame{chain: root})
		}
		for len(stack) > 0 {
			f := &stack[len(stack)-1]
			if len(f.targets) > 0 {
				to := t.Chains.Get(f.targets[0])
				f.targets = f.targets[1:]
				switch {
				case to == nil:
					dangling = true
				case state[to] == 0:
					state[to], stack = open, append(stack, frame{chain: to})
				case state[to] == open:
					return dangling, &loopError{f.chain.Name, to.Name, int(f.chain.Rules[f.next-1].Line)}
				}
				continue
			}
			if f.verdictMap != "" {
				followed[f.verdictMap] = true
			}
			if f.next == len(f.chain.Rules) {
				state[f.chain], stack = closed, stack[:len(stack)-1]
				continue
			}
			rule := f.chain.Rules[f.next].Rule
			f.next++
			f.verdictMap = verdictMapOf(rule)
			if !followed[f.verdictMap] {
				f.targets = t.Targets(rule)
			}
		}
	}
	return dangling, nil
}

// verdictMapOf names the map with which a rule ends, if it does.
func verdictMapOf(r *ruleset.Rule) string {
	if len(r.Statements) > 0 {
		if m, ok := r.Statements[len(r.Statements)-1].(*ruleset.VerdictMap); ok {
			return m.Name
		}
	}
	return ""
}
