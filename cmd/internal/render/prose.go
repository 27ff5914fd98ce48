package render

import "strings"

// detailPoints turns a finding's details into paragraphs, each with the rows that follow it.
func detailPoints(details []string) []point {
	var points []point
	for _, detail := range details {
		if !strings.HasPrefix(detail, "  ") {
			points = append(points, point{Text: detail})
			continue
		}
		if len(points) == 0 {
			points = append(points, point{})
		}
		last := &points[len(points)-1]
		last.Rows = append(last.Rows, detail)
	}
	return points
}

// span is a stretch of prose, or what stood between backticks.
type span struct {
	Text string
	Code bool
}

// spans splits prose at its backticks, if they pair up cleanly.
func spans(prose string) []span {
	if strings.Count(prose, "`")%2 == 1 || strings.Contains(prose, "``") {
		return []span{{Text: prose}}
	}
	var all []span
	for text := range strings.SplitSeq(prose, "`") {
		all = append(all, span{text, len(all)%2 == 1})
	}
	return all
}
