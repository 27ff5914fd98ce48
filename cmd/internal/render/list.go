package render

import (
	"fmt"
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
