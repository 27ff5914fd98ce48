package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// sections gives the first findings in full, and only the headline of the others.
func (p *page) sections(sections []section) {
	shown, more := Cut(sections, p.limit(6))
	for _, s := range shown {
		p.gap()
		p.section(s)
	}
	p.gap()
	if more == 0 {
		return
	}
	p.more("", more, "finding")
	others, _ := Cut(sections[len(shown):], 20)
	for _, s := range others {
		p.findingHeadline(s.Finding)
	}
}

func (p *page) findingHeadline(f report.Finding) {
	style := p.accent
	switch {
	case f.Ignored:
		style = p.faint
	case f.Severity == report.Error:
		style = p.tones[bad]
	case f.Severity == report.Warning:
		style = p.tones[mixed]
	}
	p.hanging(style.Bold(true).Render(findingLabel(f)+":")+" ", "  ", p.bold, f.Summary)
}

func (p *page) section(f section) {
	p.findingHeadline(f.Finding)
	p.field("path", f.Path)
	p.names("nodes", f.Nodes, f.Summary)
	p.names("affects", f.Services, f.Summary)

	p.gap()
	evidence, more := Cut(f.Evidence, p.limit(3))
	for _, e := range evidence {
		p.evidence("  ", e)
	}
	p.more("  ", more, "line")

	p.gap()
	p.points("  ", detailPoints(f.Details))
	p.gap()
	p.points("  ", f.steps(p.Options))
}

func (p *page) answer(a answer) {
	p.hanging("", "  ", p.tones[a.Headline.Tone].Bold(true), a.Headline.String())
	for i, cause := range a.Causes {
		p.hanging(fmt.Sprintf("  %d. ", i+1), "     ", p.plain, cause)
	}
	p.points("  ", a.Points)
	p.gap()
}

func (p *page) points(indent string, points []point) {
	for _, pt := range points {
		style, toned := p.tones[pt.Tone]
		switch {
		case pt.Label != "" && pt.Text != "":
			if !toned {
				style = p.bold
			}
			p.hanging(indent+style.Render(pt.Label)+" ", indent+"  ", p.plain, pt.Text)
		case pt.Label != "":
			p.prose(indent, p.bold, pt.Label)
		case toned:
			p.hanging(indent, indent+"  ", style, pt.Text)
		case pt.Text != "":
			p.prose(indent, p.plain, pt.Text)
		}
		for _, row := range pt.Rows {
			p.line(indent, row)
		}
		p.commands(pt.Commands)
	}
}

func (p *page) field(name, value string) {
	const width = len("  affects  ")
	if value != "" {
		p.hanging(pad("  "+p.faint.Render(name), width), pad("", width), p.plain, value)
	}
}

// names lists nodes or Services, unless the headline has them all.
func (p *page) names(field string, names []string, headline string) {
	said := strings.FieldsFunc(headline, func(r rune) bool { return strings.ContainsRune(" ,:;'`", r) })
	if slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(said, name) }) {
		p.field(field, list(names, p.limit(4)))
	}
}

// evidence quotes a line beside its place or, if there is no room, below it.
func (p *page) evidence(indent string, e report.Evidence) {
	where := p.accent.Render(cmp.Or(place(e), "(not in the input)"))
	text := strings.TrimSpace(e.Text)
	bar := p.faint.Render("│") + " "
	switch {
	case text == "":
		p.line(indent, where)
	case lipgloss.Width(indent+where+" "+bar+text) <= p.Width:
		p.line(indent, where, " ", bar, text)
	default:
		p.line(indent, where)
		p.hanging(indent+bar, indent+bar+"  ", p.plain, text)
	}
}

// commands are never wrapped or cut, and share their line with nothing, so that
// they can be pasted.
func (p *page) commands(commands []string) {
	for _, command := range commands {
		p.line("    ", p.accent.Render(command))
	}
}
