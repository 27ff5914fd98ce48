package render

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// grid is one Reachability as a table of entry nodes by client.
type grid struct {
	// Address is the kind of address that the rows without a Via are about.
	Address string
	Clients []string
	Rows    []gridRow
}

// gridRow is some entry nodes or, if Via is set, how those of the row above
// fare with another address.
type gridRow struct {
	Entry report.Entry
	Via   string
	// Cells has one phrase for each client, empty where it was not tried.
	Cells []phrase
}

const nodePortAddress = "node port"

func newGrid(entries []report.Entry) grid {
	var g grid
	for _, e := range entries {
		for _, r := range e.Results {
			if g.Address == "" || r.Address == nodePortAddress {
				g.Address = r.Address
			}
			if !slices.Contains(g.Clients, r.Client) {
				g.Clients = append(g.Clients, r.Client)
			}
		}
	}
	for _, e := range entries {
		main := gridRow{Entry: e, Cells: make([]phrase, len(g.Clients))}
		var others []gridRow
		for _, results := range groupBy(e.Results, func(r report.Result) string { return r.Address }) {
			cells := make([]phrase, len(g.Clients))
			for _, r := range results {
				cells[slices.Index(g.Clients, r.Client)] = describe(r.Outcomes)
			}
			if results[0].Address == g.Address {
				main.Cells = cells
			} else {
				others = append(others, gridRow{e, results[0].Address, cells})
			}
		}
		g.Rows = append(g.Rows, main)
		g.Rows = append(g.Rows, slices.DeleteFunc(others, main.implies)...)
	}
	return g
}

// implies reports whether other has nothing to add to r.
func (r gridRow) implies(other gridRow) bool {
	for i, cell := range other.Cells {
		if cell.Text != "" && cell != r.Cells[i] {
			return false
		}
	}
	return true
}

// Label names the row. ● marks nodes that run a backend.
func (r gridRow) Label(limit int) string {
	if r.Via != "" {
		return "↳ " + r.Via
	}
	label := list(r.Entry.Nodes, limit)
	if label == "" {
		label = count(r.Entry.NodeCount, "other node")
	}
	if r.Entry.RunsBackend {
		label += " ●"
	}
	return label
}

// Legend explains the marks that the grid uses, if any.
func (g grid) Legend() []string {
	var legend []string
	if slices.ContainsFunc(g.Rows, func(r gridRow) bool { return r.Entry.RunsBackend }) {
		legend = append(legend, "● runs a backend")
	}
	if slices.ContainsFunc(g.Rows, func(r gridRow) bool { return r.Via != "" }) {
		legend = append(legend, "↳ differs from the "+g.Address)
	}
	return legend
}

func works(r report.Result) bool { return r.Outcomes.Failing() == 0 && r.Outcomes.Unknown == 0 }

func allResults(r report.Reachability) []report.Result {
	return slices.Concat(mapped(r.Entries, func(e report.Entry) []report.Result { return e.Results })...)
}

// explaining returns the indexes of the findings that explain any of results.
func explaining(results []report.Result) []int {
	indexes := slices.Concat(mapped(results, func(r report.Result) []int { return r.Findings })...)
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

func isTroubled(r report.Reachability) bool {
	results := allResults(r)
	return len(results) == 0 || !every(results, works)
}

// isUnknown reports whether a grid would say "unknown" and nothing else.
func isUnknown(r report.Reachability) bool {
	return every(allResults(r), func(r report.Result) bool { return r.Outcomes.OK == 0 && r.Outcomes.Failing() == 0 })
}

func entryNodes(r report.Reachability) (nodes int) {
	for _, e := range r.Entries {
		nodes += e.NodeCount
	}
	return nodes
}

// overview sets the ports that need a grid apart from those for which a line is enough.
// The lines name at most limit ports or nodes each.
func overview(c *report.Check, limit int) (troubled []report.Reachability, lines []point) {
	var working, unknown []report.Port
	for _, r := range c.Reachability {
		switch {
		case isUnknown(r):
			unknown = append(unknown, r.Ports...)
		case isTroubled(r):
			troubled = append(troubled, r)
		default:
			working = append(working, r.Ports...)
		}
	}
	add := func(label string, tone tone, names []string) {
		if len(names) > 0 {
			lines = append(lines, point{Label: label, Tone: tone, Text: list(names, limit)})
		}
	}
	add("? Not decided:", unsure, mapped(unknown, portName))
	if inDoubt(c, working) {
		add("No failure in simulation:", "", mapped(working, portName))
	} else {
		add("✓ Works everywhere:", good, mapped(working, portName))
	}
	add("Not entered at:", "", apartNames(c.NodesApart))
	return troubled, lines
}

// inDoubt reports whether ports that work in simulation may yet fail.
func inDoubt(c *report.Check, working []report.Port) bool {
	if len(c.Unseen) > 0 || realConnections(c).anyFails() {
		return true
	}
	suspected := map[string]bool{}
	for _, f := range c.Findings {
		if f.Severity != report.Warning || f.Ignored {
			continue
		}
		if len(f.Services) == 0 {
			return true
		}
		for _, service := range f.Services {
			suspected[service] = true
		}
	}
	return slices.ContainsFunc(working, func(p report.Port) bool { return suspected[p.Service] })
}

// portsTitle names the ports of a grid, and the policy if they share one.
func portsTitle(ports []report.Port, limit int) (names, policy string) {
	policies := groupBy(ports, func(p report.Port) string { return p.Policy })
	if len(policies) == 1 && ports[0].Policy != "" {
		policy = "externalTrafficPolicy " + ports[0].Policy
	}
	return list(mapped(ports, portName), limit), policy
}
