package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// matrix is a whole check in one table: entry nodes by ports. Nodes that fare
// alike with every port share a row.
type matrix struct {
	Columns []matrixColumn
	Rows    []matrixRow
}

type matrixColumn struct {
	Ports []string
	// Cells has one cell for each entry, which many rows may show.
	Cells []*matrixCell
}

type matrixRow struct {
	// Nodes is empty for the nodes that the report does not name.
	Nodes []string
	// Cells has nil where a port was not tried on these nodes.
	Cells []*matrixCell
}

type matrixCell struct {
	ID    string
	Entry report.Entry
	// Worst is how the client fares that fares worst; Scope, whom that concerns.
	Worst    phrase
	Scope    string
	Grid     grid
	Findings []int
}

func newMatrix(all []report.Reachability) matrix {
	var m matrix
	named := map[string][]*matrixCell{}
	unnamed := make([]*matrixCell, len(all))
	sizes := mapped(all, entryNodes)
	for i, r := range all {
		column := matrixColumn{Ports: mapped(r.Ports, portName)}
		for j, e := range r.Entries {
			cell := newMatrixCell(fmt.Sprintf("cell-%d-%d", i, j), e)
			column.Cells = append(column.Cells, cell)
			if len(e.Nodes) == 0 {
				unnamed[i] = cell
				// A hostPort may be on some nodes only, and the report does not say which.
				if sizes[i] < slices.Max(sizes) {
					cell.Scope += fmt.Sprintf(" (only on the %s with this port)", count(e.NodeCount, "node"))
				}
			}
			for _, node := range e.Nodes {
				if named[node] == nil {
					named[node] = make([]*matrixCell, len(all))
				}
				named[node][i] = cell
			}
		}
		m.Columns = append(m.Columns, column)
	}

	for _, cells := range named {
		for i := range cells {
			cells[i] = cmp.Or(cells[i], unnamed[i])
		}
	}
	cellIDs := func(node string) string {
		return fmt.Sprint(mapped(named[node], func(c *matrixCell) string { return cmp.Or(c, &matrixCell{}).ID }))
	}
	for _, nodes := range groupBy(slices.Sorted(maps.Keys(named)), cellIDs) {
		m.Rows = append(m.Rows, matrixRow{nodes, named[nodes[0]]})
	}
	someUnnamed := slices.ContainsFunc(unnamed, func(c *matrixCell) bool { return c != nil })
	if someUnnamed && len(named) < slices.Max(sizes) {
		m.Rows = append(m.Rows, matrixRow{Cells: unnamed})
	}
	return m
}

func newMatrixCell(id string, e report.Entry) *matrixCell {
	cell := &matrixCell{
		ID: id, Entry: e, Worst: outcomePhrases[report.Unknown],
		Grid: newGrid([]report.Entry{e}), Findings: explaining(e.Results),
	}
	if len(e.Results) == 0 {
		return cell
	}
	worst := slices.MaxFunc(e.Results, func(a, b report.Result) int {
		return cmp.Or(cmp.Compare(a.Outcomes.Failing(), b.Outcomes.Failing()), cmp.Compare(a.Outcomes.Unknown, b.Outcomes.Unknown))
	})
	cell.Worst = describe(worst.Outcomes)
	var clients []string
	var othersFail bool
	for _, results := range groupBy(e.Results, func(r report.Result) string { return r.Client }) {
		if slices.ContainsFunc(results, func(r report.Result) bool { return describe(r.Outcomes) == cell.Worst }) {
			clients = append(clients, clientName(results[0].Client))
		} else if !every(results, works) {
			othersFail = true
		}
	}
	if len(clients) < len(cell.Grid.Clients) {
		cell.Scope = list(clients, 2)
	}
	if othersFail {
		cell.Scope += "; also others"
	}
	return cell
}
