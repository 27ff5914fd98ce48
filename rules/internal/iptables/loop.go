package iptables

import (
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

// jumpTarget gives the chain that a rule jumps or goes to, if any.
func jumpTarget(r *ruleset.Rule) string {
	if len(r.Statements) == 0 {
		return ""
	}
	v, _ := r.Statements[len(r.Statements)-1].(ruleset.Verdict)
	return v.Chain
}

// loopFinder searches each set of jumps once, in whichever order hosts list them.
type loopFinder struct {
	// loopless has the sums of the hashes of such sets' jumps.
	loopless sync.Map
}

// hashOfJump takes the hashes of two chains' names. It is 0 for a rule that jumps nowhere.
func hashOfJump(from, to uint64) uint64 {
	if to == 0 {
		return 0
	}
	return maphash.Comparable(seed, [2]uint64{from, to})
}

// find returns the index of the rule that closes a loop. The cause is empty if there is none.
func (f *loopFinder) find(s *section) (rule int32, cause string) {
	var jumps uint64
	for _, run := range s.runs {
		from := hash(run.chain)
		for _, to := range s.targets[run.from:run.to] {
			jumps += hashOfJump(from, to)
		}
	}
	return f.findOnce(jumps, s.findLoop)
}

// findOnce searches unless a table with the same sum of jumps had no loop.
func (f *loopFinder) findOnce(jumps uint64, search func() (rule int32, cause string)) (rule int32, cause string) {
	if _, known := f.loopless.Load(jumps); known {
		return 0, ""
	}
	rule, cause = search()
	if cause == "" {
		f.loopless.Store(jumps, nil)
	}
	return rule, cause
}

// findLoop returns the first loop of chains, which the kernel would have refused.
// It knows chains by their hashes, since following pointers costs as much as parsing.
func (s *section) findLoop() (rule int32, cause string) {
	// A chain goes by the index of its first run, which leads to its other runs.
	first, following := make(map[uint64]int32, len(s.runs)), make([]int32, len(s.runs))
	for i := len(s.runs) - 1; i >= 0; i-- {
		key := hash(s.runs[i].chain)
		following[i], first[key] = first[key], int32(i)
	}
	const unseen, entered, left = 0, 1, 2
	type frame struct{ chain, run, rule int32 }
	var stack []frame
	state := make([]uint8, len(s.runs))
	enter := func(chain int32) {
		stack, state[chain] = append(stack, frame{chain, chain, s.runs[chain].from}), entered
	}
	for i := range s.runs {
		if root := int32(i); state[root] == unseen {
			enter(root)
		}
		for len(stack) > 0 {
			top := &stack[len(stack)-1]
			if top.rule == s.runs[top.run].to {
				top.run = following[top.run]
				if top.run == 0 {
					stack, state[top.chain] = stack[:len(stack)-1], left
				} else {
					top.rule, state[top.run] = s.runs[top.run].from, left
				}
				continue
			}
			top.rule++
			if s.targets[top.rule-1] == 0 {
				continue
			}
			switch chain, hasRules := first[s.targets[top.rule-1]]; {
			case !hasRules || state[chain] == left:
			case state[chain] == entered:
				cause = fmt.Sprintf("the chains loop: %.40s jumps back to %.40s", s.runs[top.chain].chain, s.runs[chain].chain)
				return top.rule - 1, cause
			default:
				enter(chain)
			}
		}
	}
	return 0, ""
}
