package render

import (
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func checkText(w io.Writer, c *report.Check, o Options) error {
	p := newPage(o)
	troubled, working := triage(c.Reachability)
	shown, more := Cut(troubled, p.limit(4))
	for _, r := range shown {
		p.reachability(r)
		p.gap()
	}
	p.more("", more, "table")
	if len(working) > 0 {
		p.hanging(p.tones[good].Render("✓ Works everywhere:")+" ", "  ", p.plain, list(working, p.limit(3)))
	}
	if len(c.NodesApart) > 0 {
		p.hanging("Not entered at: ", "  ", p.plain, list(apartNames(c.NodesApart), p.limit(3)))
	}
	p.probes(c.Probes)
	p.findings(c.Findings)
	p.basis(c.Inputs, c.Assumptions, c.Notes)
	p.closing(verdict(c), c.Findings, c.Probes...)
	return p.flush(w)
}

func (p *page) reachability(r report.Reachability) {
	names, policy := portsTitle(r.Ports, p.limit(3))
	if policy != "" && lipgloss.Width(names+"  "+policy) <= p.Width {
		p.line(p.bold.Render(names), "  ", p.faint.Render(policy))
	} else {
		p.hanging("", "  ", p.bold, names)
		if policy != "" {
			p.prose("  ", p.faint, policy)
		}
	}
	g := newGrid(r.Entries)
	p.grid(g)
	if legend := g.Legend(); legend != nil {
		p.prose("  ", p.faint, strings.Join(legend, "   "))
	}
}

// grid draws a table, or a list if the terminal is too narrow for one.
func (p *page) grid(g grid) {
	const corner, gutter, nodesNamed = "entry node", 3, 2
	rows, more := Cut(g.Rows, p.limit(12))
	defer p.more("  ", more, "row")

	header := mapped(g.Clients, clientName)
	widths := mapped(header, lipgloss.Width)
	room := p.Width - len("  ")
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], lipgloss.Width(row.Cells[i].String()))
		}
		room -= widths[i] + gutter
	}
	if room < len(corner) {
		p.gridAsList(header, rows)
		return
	}
	labelWidth := len(corner)
	labels := mapped(rows, func(row gridRow) []string {
		lines := wrap(row.Label(p.limit(nodesNamed)), room, room)
		if w := lipgloss.Width(lines[len(lines)-1]); w <= room {
			labelWidth = max(labelWidth, w)
		} else {
			lines = append(lines, "")
		}
		return lines
	})
	draw := func(label string, cells []string) {
		label = pad(label, labelWidth+gutter)
		for i, cell := range cells {
			label += pad(cell, widths[i]+gutter)
		}
		p.line("  ", label)
	}
	draw(p.faint.Render(corner), mapped(header, func(s string) string { return p.faint.Render(s) }))
	for i, row := range rows {
		last := len(labels[i]) - 1
		for _, line := range labels[i][:last] {
			p.line("  ", line)
		}
		draw(labels[i][last], mapped(row.Cells, p.cell))
	}
}

func (p *page) gridAsList(header []string, rows []gridRow) {
	for _, row := range rows {
		p.prose("  ", p.plain, row.Label(p.limit(3)))
		for i, cell := range row.Cells {
			if cell.Text != "" {
				p.hanging("    ", "      ", p.tones[cell.Tone], cell.String()+" "+header[i])
			}
		}
	}
}

func (p *page) cell(ph phrase) string {
	if ph.Text == "" {
		return p.faint.Render("-")
	}
	return p.tones[ph.Tone].Render(ph.String())
}

// basis says what the result rests on.
func (p *page) basis(inputs []report.Input, assumptions, notes []string) {
	p.gap()
	p.prose("", p.faint, inputSummary(inputs))
	if p.Verbose {
		for _, in := range inputs {
			p.hanging("  ", "    ", p.faint, inputLine(in))
		}
	}
	p.remarks("Note", "note", notes)
	p.remarks("Assumed", "assumption", assumptions)
}

func (p *page) remarks(label, noun string, remarks []string) {
	if len(remarks) > 1 && !p.Verbose {
		remarks = []string{remarks[0] + " (-v shows " + count(len(remarks)-1, "more "+noun) + ")"}
	}
	for _, remark := range remarks {
		p.hanging("", "  ", p.faint, label+": "+remark)
	}
}

func (p *page) closing(verdict phrase, findings []report.Finding, probes ...report.Probe) {
	p.prose("", p.faint, notChecked(probes))
	if len(findings) > 0 {
		p.prose("", p.faint, "For the long form: `"+p.Program+" explain "+findings[0].ID+"`")
	}
	p.gap()
	p.hanging("", "  ", p.tones[verdict.Tone].Bold(true), verdict.String())
}
