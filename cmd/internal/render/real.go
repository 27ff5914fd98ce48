package render

import (
	"cmp"
	"fmt"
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

// realConnection is a probe, or an attempt that the input shows.
type realConnection struct {
	To string
	// Fails says that it failed at least once; Foreseen, that the model says so too.
	Fails, Foreseen bool
}

type realConnectionList []realConnection

func realConnections(c *report.Check) realConnectionList {
	var all realConnectionList
	for _, p := range c.Probes {
		all = append(all, realConnection{p.To, p.Observed.Failing() > 0, p.Predicted.Failing() > 0})
	}
	for _, a := range c.Attempts {
		all = append(all, realConnection{cmp.Or(a.To, "an unknown address"), a.Observed != report.OK, a.Predicted.Failing() > 0})
	}
	return all
}

func (all realConnectionList) anyFails() bool {
	return slices.ContainsFunc(all, func(r realConnection) bool { return r.Fails })
}

// summary says at which addresses real connections fail, if at any.
func (all realConnectionList) summary() phrase {
	address := func(r realConnection) string { return r.To }
	failed := filtered(all, func(r realConnection) bool { return r.Fails })
	tried := len(groupBy(all, address))
	failing := len(groupBy(failed, address))

	tone := bad
	// A failure that the model foresees may be as configured, as under a Local policy.
	if every(failed, func(r realConnection) bool { return r.Foreseen }) {
		tone = mixed
	}
	switch {
	case failing == 0 && tried == 1:
		return phrase{good, "Real connections to " + all[0].To + " work"}
	case failing == 0:
		return phrase{good, fmt.Sprintf("Real connections work at all %d addresses tried", tried)}
	case failing == 1:
		return phrase{tone, "Real connections to " + failed[0].To + " fail"}
	}
	return phrase{tone, fmt.Sprintf("Real connections fail at %d of %d addresses", failing, tried)}
}

// realTable sets real connections beside their predictions.
type realTable struct {
	Title  string
	Header []string
	// Rows start with those that differ from the prediction.
	Rows []realRow
}

type realRow struct {
	// What and Where are the Service and address of a probe, or the command and client of an attempt.
	What, Where     string
	Predicted, Real phrase
}

func (r realRow) cells() []string {
	return []string{r.What, r.Where, r.Predicted.String(), r.Real.String()}
}

// rank puts surprises first, and then other failures.
func (r realRow) rank() int {
	switch {
	case r.Predicted.Tone != r.Real.Tone:
		return 0
	case r.Real.Tone != good:
		return 1
	}
	return 2
}

// realTables returns a table of the probes and one of the attempts, where there are any.
func realTables(c *report.Check) []realTable {
	tables := filtered([]realTable{probeTable(c.Probes), attemptTable(c.Attempts)}, func(t realTable) bool { return len(t.Rows) > 0 })
	for _, t := range tables {
		slices.SortStableFunc(t.Rows, func(a, b realRow) int { return cmp.Compare(a.rank(), b.rank()) })
	}
	return tables
}

func probeTable(probes []report.Probe) realTable {
	bySource := groupBy(probes, func(p report.Probe) string { return p.From })
	sources := mapped(bySource, func(alike []report.Probe) string { return strings.TrimPrefix(alike[0].From, "external:") })
	t := realTable{Title: "Real connections from " + list(sources, 3), Header: []string{"service", "address", "predicted", "real"}}
	for _, p := range probes {
		row := realRow{p.Service, p.To, describe(p.Predicted), describe(p.Observed)}
		if p.Node != "" {
			row.Where += " (" + p.Node + ")"
		}
		if p.Protocol != "" {
			row.Where += "/" + p.Protocol
		}
		if len(sources) > 1 && strings.HasPrefix(p.From, "pod:") {
			row.Where += " from " + clientName(p.From)
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

func attemptTable(attempts []report.Attempt) realTable {
	t := realTable{Title: "Connections that were tried", Header: []string{"command", "client", "predicted", "real"}}
	for _, a := range attempts {
		command := cmp.Or(strings.TrimSpace(a.Command.Text), a.To)
		observed := outcomePhrases[a.Observed]
		if a.Observed == report.Unknown {
			observed = phrase{bad, "fails"}
		}
		t.Rows = append(t.Rows, realRow{command, attemptClient(a), describe(a.Predicted), observed})
	}
	return t
}

// attemptClient leaves out the address of an outside client, which is made up for the simulation.
func attemptClient(a report.Attempt) string {
	client := clientName(a.From)
	if strings.HasPrefix(a.From, "external") {
		client = clientName("external")
	}
	if a.ClientAssumed {
		client += " (assumed)"
	}
	return client
}

func (p *page) realTables(c *report.Check) {
	for _, t := range realTables(c) {
		p.gap()
		p.prose("", p.bold, t.Title)
		rows, more := Cut(t.Rows, p.limit(8))
		p.realRows(t.Header, rows)
		p.more("  ", more, "row")
	}
}

// realRows draws a table, or a list if the terminal is too narrow for one.
func (p *page) realRows(header []string, rows []realRow) {
	widths := mapped(header, lipgloss.Width)
	total := len("  ") - gutter
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], lipgloss.Width(row.cells()[i]))
		}
		total += widths[i] + gutter
	}
	if total > p.Width {
		for _, row := range rows {
			p.hanging("  ", "    ", p.plain, row.What+", "+row.Where)
			p.hanging("    ", "      ", p.plain, "predicted "+row.Predicted.String()+", real "+row.Real.String())
		}
		return
	}
	draw := func(cells ...string) {
		for i := range cells {
			cells[i] = pad(cells[i], widths[i]+gutter)
		}
		p.line("  ", strings.Join(cells, ""))
	}
	draw(mapped(header, func(s string) string { return p.faint.Render(s) })...)
	for _, row := range rows {
		draw(row.What, row.Where, p.cell(row.Predicted), p.cell(row.Real))
	}
}

func (m *markdown) realTables(c *report.Check) {
	for _, t := range realTables(c) {
		rows, more := Cut(t.Rows, m.limit(30))
		m.add("### ", t.Title)
		m.table(t.Header, mapped(rows, realRow.cells))
		m.more(more, "row")
	}
}
