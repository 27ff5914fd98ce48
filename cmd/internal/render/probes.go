package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// notChecked says what no dump shows.
func notChecked(probes []report.Probe) string {
	if len(probes) > 0 {
		return "Firewalls outside the nodes were tested only by the real connections."
	}
	return "Not checked: firewalls outside the nodes, such as cloud security groups."
}

// probeTable sets real connections beside their predictions.
type probeTable struct {
	Title  string
	Header []string
	// Rows start with those that differ from the prediction.
	Rows []probeRow
}

type probeRow struct {
	Service, To     string
	Predicted, Real phrase
}

func (r probeRow) cells() []string {
	return []string{r.Service, r.To, r.Predicted.String(), r.Real.String()}
}

func newProbeTable(probes []report.Probe) probeTable {
	sources := mapped(groupBy(probes, func(p report.Probe) string { return p.From }), func(alike []report.Probe) string {
		return strings.TrimPrefix(alike[0].From, "external:")
	})
	t := probeTable{Title: "Real connections from " + list(sources, 3), Header: []string{"service", "address", "predicted", "real"}}
	for _, p := range probes {
		row := probeRow{p.Service, p.To, describe(p.Predicted), describe(p.Observed)}
		if p.Node != "" {
			row.To += " (" + p.Node + ")"
		}
		t.Rows = append(t.Rows, row)
	}
	interest := func(r probeRow) int {
		return slices.Index([]bool{r.Predicted.Tone != r.Real.Tone, r.Real.Tone != good, true}, true)
	}
	slices.SortStableFunc(t.Rows, func(a, b probeRow) int { return cmp.Compare(interest(a), interest(b)) })
	return t
}

// probes draws a table, or a list if the terminal is too narrow for one.
func (p *page) probes(probes []report.Probe) {
	if len(probes) == 0 {
		return
	}
	const gutter = 3
	t := newProbeTable(probes)
	rows, more := Cut(t.Rows, p.limit(8))
	p.gap()
	p.prose("", p.bold, t.Title)
	defer p.more("  ", more, "row")

	widths, total := mapped(t.Header, lipgloss.Width), len("  ")-gutter
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], lipgloss.Width(row.cells()[i]))
		}
		total += widths[i] + gutter
	}
	if total > p.Width {
		for _, row := range rows {
			p.hanging("  ", "    ", p.plain, row.Service+" at "+row.To+": predicted "+row.Predicted.String()+", real "+row.Real.String())
		}
		return
	}
	draw := func(cells ...string) {
		for i := range cells {
			cells[i] = pad(cells[i], widths[i]+gutter)
		}
		p.line("  ", strings.Join(cells, ""))
	}
	draw(mapped(t.Header, func(s string) string { return p.faint.Render(s) })...)
	for _, row := range rows {
		draw(row.Service, row.To, p.cell(row.Predicted), p.cell(row.Real))
	}
}

func (m *markdown) probes(probes []report.Probe) {
	if len(probes) == 0 {
		return
	}
	t := newProbeTable(probes)
	rows, more := Cut(t.Rows, m.limit(30))
	m.add("### ", t.Title)
	m.table(t.Header, mapped(rows, probeRow.cells))
	m.more(more, "row")
}
