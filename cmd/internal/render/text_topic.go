package render

import (
	"io"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Topic writes the long form of one finding. Topics are the tool's own words,
// and need no escaping.
func Topic(w io.Writer, t report.Topic, o Options) error {
	p := newPage(o)
	p.hanging(p.accent.Bold(true).Render(t.ID+":")+" ", "  ", p.bold, t.Title)
	for paragraph := range strings.SplitSeq(t.Text, "\n\n") {
		p.gap()
		var prose []string
		endProse := func() {
			if prose != nil {
				p.prose("", p.plain, strings.Join(prose, " "))
			}
			prose = nil
		}
		for line := range strings.SplitSeq(paragraph, "\n") {
			command, isCommand := strings.CutPrefix(line, "    ")
			if isCommand || strings.HasPrefix(line, "- ") {
				endProse()
			}
			if isCommand {
				p.commands([]string{command})
			} else if line != "" {
				prose = append(prose, strings.TrimSpace(line))
			}
		}
		endProse()
	}
	return p.flush(w)
}

// Topics writes the list of finding IDs.
func Topics(w io.Writer, topics []report.Topic, o Options) error {
	p := newPage(o)
	width := 0
	for _, t := range topics {
		width = max(width, len(t.ID)+len("  "))
	}
	for _, t := range topics {
		p.hanging(pad(p.accent.Render(t.ID), width), pad("", width), p.plain, t.Title)
	}
	p.gap()
	p.prose("", p.faint, "For the long form: `"+p.Program+" explain ID`")
	return p.flush(w)
}
