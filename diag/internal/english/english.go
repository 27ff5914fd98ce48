// Package english words the lists in findings, notes and errors.
package english

import (
	"fmt"
	"slices"
	"strings"
)

// List gives "a, b and c", or "a, b and 7 more" past the limit. It never says
// "1 more", which would take as much room as the item.
func List(items []string, limit int) string {
	if more := len(items) - limit; more > 1 {
		items = append(slices.Clone(items[:limit]), fmt.Sprintf("%d more", more))
	}
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	last := len(items) - 1
	return strings.Join(items[:last], ", ") + " and " + items[last]
}
