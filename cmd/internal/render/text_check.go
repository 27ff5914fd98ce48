package render

import (
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// gridRows is how many rows a grid shows, unless all are asked for.
const gridRows = 12

func checkText(w io.Writer, c *report.Check, o Options) error {
	p := newPage(o)
	a := checkAnswer(c, o)
	p.answer(a)
	p.comparison(c)
	troubled, lines := overview(c, p.limit(3))
	p.grids(troubled)
	p.points("", lines)
	p.realTables(c)
	p.sections(a.Sections)
	p.basis(c.Inputs, c.Assumptions, c.Notes)
	p.closing(checkClosing(c, o), c.Findings, c.Probes)
	return p.flush(w)
}

// grids draws the worst ports' grids, and stops once they fill about a screen.
func (p *page) grids(troubled []report.Reachability) {
	rowsLeft := p.limit(gridRows)
	for i, r := range troubled {
		if rowsLeft <= 0 {
			p.more("", len(troubled)-i, "table")
			return
		}
		p.reachability(r)
		p.gap()
		rowsLeft -= max(3, len(newGrid(r.Entries).Rows))
	}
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
	legend := g.Legend()
	if legend != nil {
		p.prose("  ", p.faint, strings.Join(legend, "   "))
	}
}

// grid draws a table, or a list if the terminal is too narrow for one.
func (p *page) grid(g grid) {
	const corner = "entry node"
	rows, more := Cut(g.Rows, p.limit(gridRows))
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
		label := row.Label(p.limit(2))
		if lipgloss.Width(label) > room {
			label = row.Label(p.limit(1))
		}
		// The cells stand beside the label's last line or, if that is too long, below it.
		lines := wrap(label, room, room)
		w := lipgloss.Width(lines[len(lines)-1])
		if w <= room {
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

func (p *page) closing(verdict phrase, findings []report.Finding, probes []report.Probe) {
	p.prose("", p.faint, notChecked(probes))
	if len(findings) > 0 {
		p.prose("", p.faint, "For the long form: `"+p.Program+" explain "+findings[0].ID+"`")
	}
	p.gap()
	p.hanging("", "  ", p.tones[verdict.Tone].Bold(true), verdict.String())
}
