package render

import "strings"

// block is a paragraph of Finding.Details, or a run of rows that must not be wrapped.
type block struct {
	Prose string
	Rows  []string
}

func detailBlocks(details []string) []block {
	var blocks []block
	for _, detail := range details {
		last := len(blocks) - 1
		switch {
		case !strings.HasPrefix(detail, "  "):
			blocks = append(blocks, block{Prose: detail})
		case last >= 0 && blocks[last].Rows != nil:
			blocks[last].Rows = append(blocks[last].Rows, detail)
		default:
			blocks = append(blocks, block{Rows: []string{detail}})
		}
	}
	return blocks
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
