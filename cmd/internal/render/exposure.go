package render

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// The layouts of an exposure.

// These limits keep a large cluster's report short.
const (
	portRows        = 30
	surprisesInFull = 3
)

func exposureText(w io.Writer, e *report.Exposure, o Options) error {
	p := newPage(o)
	p.answer(exposureAnswer(e, o))
	p.portTables(e)
	shown, more := Cut(surprises(e), p.limit(surprisesInFull))
	for _, port := range shown {
		p.surprise(port, len(shown) > 1)
	}
	p.more("", more, "bypassed port")
	p.basis(e.Inputs, e.Assumptions, e.Notes)
	p.prose("", p.faint, notCheckedOutside)
	p.gap()
	verdict := exposureVerdict(e, o)
	p.hanging("", "  ", p.tones[verdict.Tone].Bold(true), verdict.String())
	return p.flush(w)
}

func (p *page) portTables(e *report.Exposure) {
	for _, t := range portTables(e, p.Options) {
		p.prose("", p.bold, t.Title)
		rows, more := Cut(t.Rows, p.limit(portRows))
		p.portRows(rows)
		p.more("  ", more, "port")
		p.gap()
	}
}

// portRows draws a table, or a list if the terminal is too narrow for one.
func (p *page) portRows(rows [][]string) {
	widths := make([]int, len(portTableHeader))
	total := len("  ") - gutter
	header := slices.Clone(portTableHeader)
	for i := range widths {
		if every(rows, func(row []string) bool { return row[i] == "" }) {
			header[i] = ""
			continue
		}
		widths[i] = lipgloss.Width(header[i])
		for _, row := range rows {
			widths[i] = max(widths[i], lipgloss.Width(row[i]))
		}
		total += widths[i] + gutter
	}
	if total > p.Width {
		for _, row := range rows {
			rest := filtered(row[1:], func(cell string) bool { return cell != "" })
			p.hanging("  "+pad(row[0], widths[0]+gutter), "    ", p.plain, strings.Join(rest, " · "))
		}
		return
	}
	draw := func(style lipgloss.Style, cells []string) {
		var line strings.Builder
		for i, cell := range cells {
			line.WriteString(pad(cell, widths[i]+gutter))
		}
		p.line("  ", style.Render(strings.TrimRight(line.String(), " ")))
	}
	draw(p.faint, header)
	for _, row := range rows {
		draw(p.plain, row)
	}
}

// surprise tells all about a port that seems closed. The commands are left out if the answer has them.
func (p *page) surprise(port report.ExposedPort, withCommands bool) {
	p.hanging("", "  ", p.bold, surpriseSummary(port, p.Options))
	for _, b := range port.Bypasses {
		p.prose("  ", p.plain, whyBypassed(b))
		p.evidence("  ", b.Evidence)
	}
	if withCommands {
		p.points("  ", closingPoints(port, p.Options))
	}
	p.points("  ", afterClosingPoints(port, p.Options))
	p.gap()
}

func exposureMarkdown(w io.Writer, e *report.Exposure, o Options) error {
	m := newMarkdown(e.Inputs, o)
	m.answer(exposureAnswer(e, m.Options), e.Status())
	for _, t := range portTables(e, m.Options) {
		rows, more := Cut(t.Rows, m.limit(portRows))
		m.add("### ", t.Title)
		m.table(portTableHeader, rows)
		m.more(more, "port")
	}
	shown, more := Cut(surprises(e), m.limit(surprisesInFull))
	for _, port := range shown {
		m.add("### ", surpriseSummary(port, m.Options))
		for _, b := range port.Bypasses {
			m.add("", whyBypassed(b))
			m.fence([]string{m.quote(b.Evidence)})
		}
		if len(shown) > 1 {
			m.points(closingPoints(port, m.Options))
		}
		m.points(afterClosingPoints(port, m.Options))
	}
	m.more(more, "bypassed port")
	m.basis(e.Inputs, e.Assumptions, e.Notes, nil)
	return m.flush(w, exposureVerdict(e, m.Options))
}

// exposureJUnit makes a test of the verdict, and of each port that is or may be open.
func exposureJUnit(w io.Writer, e *report.Exposure, o Options) error {
	suite := junitSuite{Name: "kubectl-nodeport", Out: plainText(o, func(p *page) {
		p.portTables(e)
		p.basis(e.Inputs, e.Assumptions, e.Notes)
		p.prose("", p.faint, notCheckedOutside)
	})}
	a := exposureAnswer(e, o)
	text := plainText(o, func(p *page) { p.answer(a) })
	if a.Headline.Tone == good {
		suite.add(junitCase{Class: "exposure", Name: "verdict", Out: text}, nil, report.Passed)
	} else {
		suite.add(junitCase{Class: "exposure", Name: "verdict"}, &junitRemark{Message: a.Headline.Text, Text: text}, e.Status())
	}
	for _, port := range e.Open {
		suite.addOpenPort(e, port, o)
	}
	for _, port := range e.Unknown {
		suite.add(portCase("unknown", port), &junitRemark{Message: port.Reason}, report.Undecided)
	}
	return suite.write(w)
}

func portCase(list string, p report.ExposedPort) junitCase {
	return junitCase{Class: "exposure." + list, Name: fmt.Sprintf("%s %s %s", exposedName(p), p.Kind, p.Reaches)}
}

func (s *junitSuite) addOpenPort(e *report.Exposure, port report.ExposedPort, o Options) {
	var remark *junitRemark
	switch {
	case port.Allowed:
	case port.Despite != "":
		remark = &junitRemark{Message: surpriseSummary(port, o), Text: plainText(o, func(p *page) { p.surprise(port, true) })}
	case len(e.Allow) > 0:
		remark = &junitRemark{Message: exposedName(port) + " is open at " + exposedAt(port, e.NodeCount, o) + ", and not allowed"}
	}
	status := report.Passed
	if len(e.Allow) > 0 {
		status = report.Failed
	}
	s.add(portCase("open", port), remark, status)
}
