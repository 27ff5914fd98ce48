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
		g.Rows = append(append(g.Rows, main), slices.DeleteFunc(others, main.implies)...)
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

// Legend says what the grid leaves unsaid, if anything.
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

// triage sets the ports that work for everyone apart from those that need a grid.
func triage(all []report.Reachability) (troubled []report.Reachability, working []string) {
	for _, r := range all {
		if isTroubled(r) {
			troubled = append(troubled, r)
		} else {
			working = append(working, mapped(r.Ports, portName)...)
		}
	}
	return troubled, working
}

// portsTitle names the ports of a grid, and the policy if they share one.
func portsTitle(ports []report.Port, limit int) (names, policy string) {
	if policies := groupBy(ports, func(p report.Port) string { return p.Policy }); len(policies) == 1 && ports[0].Policy != "" {
		policy = "externalTrafficPolicy " + ports[0].Policy
	}
	return list(mapped(ports, portName), limit), policy
}
