package ruleset

import (
	"slices"
	"sort"
)

// union is the values that are in any of some ranges. It answers for a blocklist of
// thousands of networks at once, where most packets match none of them.
type union []Range

// newUnion sorts the ranges, and joins those that overlap. It reuses their memory.
func newUnion(ranges []Range) union {
	slices.SortFunc(ranges, func(a, b Range) int { return a.From.Compare(b.From) })
	joined := ranges[:0]
	for _, r := range ranges {
		last := len(joined) - 1
		if last < 0 || joined[last].To.below(r.From) {
			joined = append(joined, r)
		} else if joined[last].To.below(r.To) {
			joined[last].To = r.To
		}
	}
	return joined
}

func (u union) contains(v Value) bool {
	i := sort.Search(len(u), func(i int) bool { return !u[i].To.below(v) })
	return i < len(u) && u[i].Contains(v)
}
