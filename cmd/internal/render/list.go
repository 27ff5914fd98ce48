package render

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Cut returns the first limit items and how many are left. It never leaves just
// one, which would take as much room as saying so.
func Cut[T any](items []T, limit int) (shown []T, more int) {
	if len(items)-1 <= limit {
		return items, 0
	}
	return items[:limit], len(items) - limit
}

// list gives "a, b and c", or "a, b and 7 more".
func list(items []string, limit int) string {
	shown, more := Cut(items, limit)
	if more > 0 {
		shown = append(slices.Clip(shown), fmt.Sprintf("%d more", more))
	}
	if len(shown) < 2 {
		return strings.Join(shown, "")
	}
	return strings.Join(shown[:len(shown)-1], ", ") + " and " + shown[len(shown)-1]
}

// everything is the limit of a list that is not cut.
const everything = math.MaxInt

// groupBy gathers the items that have one key, in order of first appearance.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

func mapped[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

func every[T any](items []T, is func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !is(item) })
}

func filtered[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// limit returns how many items of a list to show.
func (o Options) limit(brief int) int {
	if o.Verbose {
		return everything
	}
	return brief
}

// leftOut says how much Cut left out, if anything.
func (o Options) leftOut(n int, noun string) string {
	switch {
	case n == 0:
		return ""
	case o.forOthers:
		return "… and " + count(n, "more "+noun)
	}
	return "… and " + count(n, "more "+noun) + " (-v shows all)"
}
