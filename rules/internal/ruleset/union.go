package ruleset

import (
	"slices"
	"sort"
)

// union is the values that are in any of some ranges. It answers for a blocklist of
// thousands of networks at once, where most packets match none of them.
type union []Range

// newUnion sorts the ranges, and joins those that overlap or touch. It reuses their memory.
func newUnion(ranges []Range) union {
	slices.SortFunc(ranges, func(a, b Range) int { return a.From.Compare(b.From) })
	joined := ranges[:0]
	for _, r := range ranges {
		joined = AppendRange(joined, r)
	}
	return joined
}

// AppendRange appends a range, or extends the last one if the new one starts in it or right after it.
func AppendRange(ranges []Range, r Range) []Range {
	if len(ranges) == 0 {
		return append(ranges, r)
	}
	last := &ranges[len(ranges)-1]
	if !last.Contains(r.From) && (r.From.below(last.From) || last.To.following() != r.From) {
		return append(ranges, r)
	}
	if last.To.below(r.To) {
		last.To = r.To
	}
	return ranges
}

func (u union) contains(v Value) bool {
	i := sort.Search(len(u), func(i int) bool { return !u[i].To.below(v) })
	return i < len(u) && u[i].Contains(v)
}
