package diag

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// maxNodesNamed is the size above which the largest group of entry nodes is
// just "the others", so that a report grows with what is wrong and not with the cluster.
const maxNodesNamed = 10

// reachability groups the nodes that fare alike for each target, and then the
// targets whose groups are alike.
func (p *plan) reachability(ctx context.Context, surveys []nodeResults, diagnosis *analysis.Diagnosis) []report.Reachability {
	groups := []report.Reachability{}
	position := map[string]int{}
	rows := make([]described, len(surveys))
	for t := range p.targets {
		for node := range surveys {
			if s := &surveys[node]; t == 0 || s.rows[t] != s.rows[t-1] {
				rows[node] = describeRow(*s.rows[t], diagnosis, s.firstToExplain)
			}
		}
		entries, firsts := p.groupEntries(t, rows)
		if len(entries) == 0 || ctx.Err() != nil {
			continue
		}
		key := fmt.Sprint(entries)
		if _, known := position[key]; !known {
			for i, node := range firsts {
				entries[i].Path, entries[i].Stop = p.worstPath(ctx, &p.targets[t], &p.entries[node], *surveys[node].rows[t])
			}
			position[key], groups = len(groups), append(groups, report.Reachability{Entries: entries})
		}
		groups[position[key]].Ports = append(groups[position[key]].Ports, p.targets[t].describe())
	}
	slices.SortStableFunc(groups, func(a, b report.Reachability) int { return cmp.Compare(trouble(b), trouble(a)) })
	return groups
}

// described is a row as reports have it.
type described struct {
	results []report.Result
	key     string
	fine    bool
}

func describeRow(r row, diagnosis *analysis.Diagnosis, firstSuspect int) (d described) {
	d.fine = true
	var key []byte
	for _, c := range r {
		result := report.Result{Address: string(c.address), Client: c.client, Outcomes: c.outcomes}
		if c.ipv6 {
			result.Address += " (IPv6)"
		}
		if c.outcomes.OK < 1 {
			d.fine = false
			result.Findings = slices.Concat(diagnosis.Explains[firstSuspect+c.from : firstSuspect+c.to]...)
		}
		for i, f := range diagnosis.Findings {
			if c.outcomes.Unknown > 0 && f.ID == "incomplete-input" {
				result.Findings = append(result.Findings, i)
			}
		}
		slices.Sort(result.Findings)
		result.Findings = slices.Compact(result.Findings)
		d.results, key = append(d.results, result), appendKey(key, &result)
	}
	d.key = string(key)
	return d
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
// of each entry's first node.
func (p *plan) groupEntries(t int, rows []described) (entries []report.Entry, firsts []int) {
	type likeness struct {
		results     string
		runsBackend bool
	}
	fine := !slices.ContainsFunc(rows, func(r described) bool { return !r.fine })
	position, largest := map[likeness]int{}, 0
	for node, r := range rows {
		if len(r.results) == 0 {
			continue
		}
		port := p.targets[t].port
		like := likeness{r.key, !fine && port != nil && len(rows) <= maxNodesNamed && port.RunsOn(p.entries[node].Node)}
		i, known := position[like]
		if !known {
			i, position[like] = len(entries), len(entries)
			entries, firsts = append(entries, report.Entry{RunsBackend: like.runsBackend, Results: r.results}), append(firsts, node)
		}
		entries[i].Nodes = append(entries[i].Nodes, p.entries[node].Name)
		if entries[i].NodeCount++; entries[i].NodeCount > entries[largest].NodeCount {
			largest = i
		}
	}
	if len(entries) > 0 && entries[largest].NodeCount > maxNodesNamed {
		entries[largest].Nodes = nil
	}
	return entries, firsts
}

// worstPath sketches the gravest path in the worst cell of a row.
func (p *plan) worstPath(ctx context.Context, t *target, e *entry, r row) (sketch string, stop report.Evidence) {
	worst := slices.MaxFunc(r, func(a, b cell) int {
		return cmp.Or(cmp.Compare(a.outcomes.Failing(), b.outcomes.Failing()), cmp.Compare(a.outcomes.Unknown, b.outcomes.Unknown))
	})
	walker, gravest := sim.Walker{Cluster: p.Cluster, KeepHops: true, Done: ctx.Done()}, -1
	var conn sim.Connection
	p.connections(t, e, &conn, func(col column) {
		if col != worst.column {
			return
		}
		paths := []sim.Path{walker.First(&conn)}
		if worst.outcomes.Failing()+worst.outcomes.Unknown > 0 {
			paths = walker.Walk(&conn)
		}
		found := slices.MaxFunc(paths, func(a, b sim.Path) int { return gravity(a.Outcome) - gravity(b.Outcome) })
		if gravity(found.Outcome) > gravest {
			gravest = gravity(found.Outcome)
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
