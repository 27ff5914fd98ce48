package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func (p *page) findings(findings []report.Finding) {
	for _, f := range findings {
		p.gap()
		p.finding(f)
	}
}

func (p *page) finding(f report.Finding) {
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
	for _, block := range detailBlocks(f.Details) {
		if block.Rows == nil {
			p.prose("  ", p.plain, block.Prose)
		}
		for _, row := range block.Rows {
			p.line("  ", row)
		}
	}
	// Looking comes first: a fix may destroy what there was to see.
	p.gap()
	p.scripts("To learn more", scripts(f.Next))
	if f.Fix != nil {
		p.fix(f.Fix)
	}
}

func (p *page) field(name, value string) {
	const width = len("  affects  ")
	if value != "" {
		p.hanging(pad("  "+p.faint.Render(name), width), pad("", width), p.plain, value)
	}
}

// names lists names, unless the headline has them all.
func (p *page) names(field string, names []string, headline string) {
	said := strings.FieldsFunc(headline, func(r rune) bool { return strings.ContainsRune(" ,:;'`", r) })
	if slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(said, name) }) {
		p.field(field, list(names, p.limit(4)))
	}
}

// evidence quotes a line beside its place or, if there is no room, below it.
func (p *page) evidence(indent string, e report.Evidence) {
	where, text := p.accent.Render(cmp.Or(place(e), "(not in the input)")), strings.TrimSpace(e.Text)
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

func (p *page) fix(fix *report.Fix) {
	p.gap()
	all := scripts(fix.Commands)
	p.scripts("Fix", all)
	if len(all) > 0 {
		p.say("  ", simulation(fix))
	}
	if fix.Opens != "" {
		p.hanging("  "+p.faint.Render("Opens:")+" ", "    ", p.plain, fix.Opens)
	}
	if fix.Persist != "" {
		p.hanging("  "+p.faint.Render("To keep it:")+" ", "    ", p.plain, fix.Persist)
	}
	// Undoing comes last and apart, so that it is not pasted along with the fix.
	undo := slices.DeleteFunc(mapped(all, func(s script) script { return script{Nodes: s.Nodes, Run: s.Undo} }),
		func(s script) bool { return s.Run == nil })
	switch {
	case len(undo) == 0:
	case len(all) == 1 && (len(undo[0].Run) <= 2 || p.Verbose):
		p.line("  ", p.faint.Render("To undo it:"))
		p.commands(p.faint, undo[0].Run)
	case p.Verbose:
		p.scripts("To undo it", undo)
	default:
		p.prose("  ", p.faint, "To undo it: -v shows the commands.")
	}
}

func (p *page) scripts(purpose string, all []script) {
	shown, more := Cut(all, p.limit(3))
	for _, s := range shown {
		p.prose("  ", p.bold, s.Heading(purpose, p.limit(6)))
		p.commands(p.accent, s.Run)
		if s.Permanent != nil {
			p.prose("  ", p.plain, "and, to make it permanent:")
			p.commands(p.accent, s.Permanent)
		}
	}
	p.more("  ", more, "variant")
}

// commands are never wrapped or cut, and share their line with nothing, so that
// they can be pasted.
func (p *page) commands(style lipgloss.Style, commands []string) {
	for _, command := range commands {
		p.line("    ", style.Render(command))
	}
}
