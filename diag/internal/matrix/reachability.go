package matrix

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// maxNodesNamed is the size above which the largest group of entry nodes is just "the others".
const maxNodesNamed = 10

// Reachability groups the nodes that fare alike for each target, and then the
// targets whose groups are alike. The diagnosis must be that of ToExplain.
func (m *Matrix) Reachability(ctx context.Context, diagnosis *analysis.Diagnosis) []report.Reachability {
	groups := []report.Reachability{}
	position := map[string]int{}
	rows := make([]reportRow, len(m.nodes))
	for t := range m.plan.Targets {
		for i := range m.nodes {
			node := &m.nodes[i]
			if t == 0 || node.rows[t] != node.rows[t-1] {
				rows[i] = newReportRow(*node.rows[t], diagnosis, node.offset)
			}
		}
		entries, firstNodes := m.groupEntries(t, rows)
		if len(entries) == 0 || ctx.Err() != nil {
			continue
		}
		key := fmt.Sprint(entries)
		if _, known := position[key]; !known {
			for i, node := range firstNodes {
				entries[i].Path, entries[i].Stop = m.worstPath(ctx, t, node)
			}
			position[key] = len(groups)
			groups = append(groups, report.Reachability{Entries: entries})
		}
		group := &groups[position[key]]
		group.Ports = append(group.Ports, m.plan.Targets[t].Describe())
	}
	slices.SortStableFunc(groups, func(a, b report.Reachability) int { return cmp.Compare(trouble(b), trouble(a)) })
	return groups
}

// reportRow is a row as reports have it.
type reportRow struct {
	results []report.Result
	// key is equal for equal results.
	key   string
	allOK bool
}

func newReportRow(r row, diagnosis *analysis.Diagnosis, offset int) reportRow {
	converted := reportRow{allOK: true}
	var key []byte
	for _, c := range r {
		result := report.Result{Address: string(c.Address), Client: c.Client, Outcomes: c.outcomes}
		if c.Where != "" {
			result.Address += " on " + c.Where
		}
		if c.IPv6 {
			result.Address += " (IPv6)"
		}
		if c.outcomes.OK < 1 {
			converted.allOK = false
			result.Findings = slices.Concat(diagnosis.Explains[offset+c.from : offset+c.to]...)
		}
		for i := range diagnosis.Findings {
			if c.outcomes.Unknown > 0 && diagnosis.Findings[i].ID == "incomplete-input" {
				result.Findings = append(result.Findings, i)
			}
		}
		slices.Sort(result.Findings)
		result.Findings = slices.Compact(result.Findings)
		converted.results = append(converted.results, result)
		key = appendKey(key, &result)
	}
	converted.key = string(key)
	return converted
}

// appendKey spells a result so that no other has the same spelling.
func appendKey(key []byte, r *report.Result) []byte {
	key = strconv.AppendQuote(append(key, r.Address...), r.Client)
	for _, share := range [...]float64{r.Outcomes.OK, r.Outcomes.Timeout, r.Outcomes.Refused, r.Outcomes.Unreachable, r.Outcomes.Unknown} {
		key = append(strconv.AppendFloat(key, share, 'b', -1, 64), ' ')
	}
	for _, finding := range r.Findings {
		key = append(strconv.AppendInt(key, int64(finding), 10), ' ')
	}
	return key
}

// groupEntries groups the nodes' rows for one target. It also returns the index
// of each group's first node.
func (m *Matrix) groupEntries(t int, rows []reportRow) (entries []report.Entry, firstNodes []int) {
	type entryKey struct {
		results     string
		runsBackend bool
	}
	// Which nodes run a backend helps to read a failure, in a cluster small enough to name its nodes.
	port := m.plan.Targets[t].Port
	hasTrouble := slices.ContainsFunc(rows, func(r reportRow) bool { return !r.allOK })
	markBackends := hasTrouble && port != nil && len(rows) <= maxNodesNamed
	position, largest := map[entryKey]int{}, 0
	for node, r := range rows {
		if len(r.results) == 0 {
			continue
		}
		n := m.plan.Entries[node].Node
		key := entryKey{r.key, markBackends && port.RunsOn(n)}
		i, known := position[key]
		if !known {
			i = len(entries)
			position[key] = i
			entries = append(entries, report.Entry{RunsBackend: key.runsBackend, Results: r.results})
			firstNodes = append(firstNodes, node)
		}
		entries[i].Nodes = append(entries[i].Nodes, n.Name)
		entries[i].NodeCount++
		if entries[i].NodeCount > entries[largest].NodeCount {
			largest = i
		}
	}
	if len(entries) > 0 && entries[largest].NodeCount > maxNodesNamed {
		entries[largest].Nodes = nil
	}
	return entries, firstNodes
}

// worstPath sketches the gravest path in the worst cell of a target's row at a node.
func (m *Matrix) worstPath(ctx context.Context, t, node int) (sketch string, stop report.Evidence) {
	worst := slices.MaxFunc(*m.nodes[node].rows[t], func(a, b cell) int {
		return cmp.Or(cmp.Compare(a.outcomes.Failing(), b.outcomes.Failing()), cmp.Compare(a.outcomes.Unknown, b.outcomes.Unknown))
	})
	walker := sim.Walker{Cluster: m.plan.Cluster, KeepHops: true, Done: ctx.Done()}
	gravest := -1
	var conn sim.Connection
	m.plan.Connections(&m.plan.Targets[t], &m.plan.Entries[node], &conn, func(column plan.Column) {
		if column != worst.Column {
			return
		}
		paths := []sim.Path{walker.First(&conn)}
		if worst.outcomes.Failing()+worst.outcomes.Unknown > 0 {
			paths = walker.Walk(&conn)
		}
		found := slices.MaxFunc(paths, func(a, b sim.Path) int { return sim.Gravity(a.Outcome) - sim.Gravity(b.Outcome) })
		if sim.Gravity(found.Outcome) > gravest {
			gravest = sim.Gravity(found.Outcome)
			sketch, stop = found.Sketch(&conn)
		}
	})
	return sketch, stop
}

// trouble ranks a group: failures before doubts, and more before fewer.
func trouble(group report.Reachability) (sum float64) {
	for _, e := range group.Entries {
		for _, r := range e.Results {
			sum += float64(e.NodeCount) * (r.Outcomes.Failing() + r.Outcomes.Unknown/1e6)
		}
	}
	return sum
}
