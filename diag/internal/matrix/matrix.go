// Package matrix simulates all of a plan: every target at every entry node. It
// collects the connections that need explaining, and groups the results so that
// a report grows with what is wrong and not with the cluster.
package matrix

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Matrix is the results of a plan.
type Matrix struct {
	// Connections counts those that were simulated.
	Connections int
	// ToExplain are those that do not plainly work.
	ToExplain   []sim.Connection
	Assumptions []string

	plan *plan.Plan
	// nodes has the results at each of the plan's entries.
	nodes []nodeResults
}

// nodeResults is how the connections fare that enter at one node.
type nodeResults struct {
	connections int
	// rows has one row for each target. Neighbours that fare alike share theirs.
	rows      []*row
	toExplain []sim.Connection
	// offset is where toExplain starts in the matrix's own list.
	offset int
}

// row is a target's results at one node.
type row []cell

type cell struct {
	plan.Column
	outcomes report.Outcomes
	// toExplain[from:to] of the node's results are this cell's.
	from, to int
}

// Walk simulates a plan on all cores. progress may be nil.
func Walk(ctx context.Context, p *plan.Plan, progress func(done, total int)) *Matrix {
	m := &Matrix{plan: p, nodes: make([]nodeResults, len(p.Entries))}
	// Compute each node's address classes first, in parallel. Computed lazily,
	// every worker would block on the same node.
	parallel.Each(len(p.Entries), func(i int) {
		if ctx.Err() == nil {
			p.Cluster.Host(p.Entries[i].Node).Class(netip.AddrPort{})
		}
	})
	starts := batchStarts(len(m.nodes), parallel.Cores())
	var reporting sync.Mutex
	done := 0
	walkers := make([]*sim.Walker, parallel.Cores())
	for core := range walkers {
		walkers[core] = &sim.Walker{Cluster: p.Cluster, TakeShortcuts: true, Done: ctx.Done()}
	}
	parallel.Spread(len(starts)-1, func(core, batch int) {
		first, end := starts[batch], starts[batch+1]
		m.walkBatch(ctx, walkers[core], first, end)
		if progress != nil {
			reporting.Lock()
			defer reporting.Unlock()
			done += end - first
			progress(done, len(m.nodes))
		}
	})
	toExplain := 0
	for i := range m.nodes {
		toExplain += len(m.nodes[i].toExplain)
	}
	m.ToExplain = make([]sim.Connection, 0, toExplain)
	for i := range m.nodes {
		node := &m.nodes[i]
		node.offset = len(m.ToExplain)
		m.Connections += node.connections
		m.ToExplain = append(m.ToExplain, node.toExplain...)
		node.toExplain = nil
	}
	for _, walker := range walkers {
		m.Assumptions = append(m.Assumptions, walker.Assumptions...)
	}
	return m
}

// nodesInBatch is how many nodes one core takes through each target together. They
// share a Service's rules and endpoints, which are then fetched from memory only once.
const nodesInBatch = 10

// batchStarts returns the index of each batch's first node, and last the number of
// nodes. The last batches are small, so that the cores finish together.
func batchStarts(nodes, cores int) []int {
	starts := []int{0}
	for next := 0; next < nodes; {
		next += min(nodesInBatch, max((nodes-next)/cores, 1))
		starts = append(starts, next)
	}
	return starts
}

func (m *Matrix) walkBatch(ctx context.Context, walker *sim.Walker, first, end int) {
	var walkers []*nodeWalker
	for i := first; i < end; i++ {
		walkers = append(walkers, &nodeWalker{
			plan: m.plan, entry: &m.plan.Entries[i], results: &m.nodes[i],
			walker:          walker,
			explainSurprise: i < maxNodesNamed,
			gapsSeen:        map[*cluster.Node]bool{},
		})
	}
	for t := 0; t < len(m.plan.Targets) && ctx.Err() == nil; t++ {
		for _, w := range walkers {
			w.addRow(&m.plan.Targets[t])
		}
	}
}

// nodeWalker simulates the connections that enter at one node.
type nodeWalker struct {
	plan    *plan.Plan
	entry   *plan.Entry
	results *nodeResults
	walker  *sim.Walker
	// explainSurprise is set for the first few nodes only. What works as configured,
	// and surprises alike on all nodes, need not be explained for each.
	explainSurprise bool
	// gapsSeen has the nodes with missing rules that a connection to explain already crosses.
	gapsSeen map[*cluster.Node]bool

	// conn and row are the ones in hand.
	conn sim.Connection
	row  row
}

func (w *nodeWalker) addRow(t *plan.Target) {
	w.row = w.row[:0]
	w.plan.Connections(t, w.entry, &w.conn, w.try)
	rows := w.results.rows
	if last := len(rows) - 1; last >= 0 && slices.Equal(*rows[last], w.row) {
		w.results.rows = append(w.results.rows, rows[last])
	} else {
		w.results.rows = append(w.results.rows, new(slices.Clone(w.row)))
	}
}

// try walks the connection in hand. Its cell keeps the client that fares worst.
func (w *nodeWalker) try(column plan.Column) {
	paths := w.walker.Walk(&w.conn)
	w.results.connections++
	outcomes := sim.Rounded(sim.Tally(paths))
	if len(w.row) == 0 || w.row[len(w.row)-1].Column != column {
		w.row = append(w.row, cell{Column: column, outcomes: outcomes})
	}
	current := &w.row[len(w.row)-1]
	if outcomes.OK < current.outcomes.OK || outcomes.Failing() > current.outcomes.Failing() {
		current.outcomes = outcomes
	}
	if !w.needsExplaining(paths) {
		return
	}
	if current.to == 0 {
		current.from = len(w.results.toExplain)
	}
	w.results.toExplain = append(w.results.toExplain, w.conn)
	current.to = len(w.results.toExplain)
}

// needsExplaining reports whether the connection in hand does not plainly work. Of
// those that work as far as is known, one for each node with missing rules is enough.
func (w *nodeWalker) needsExplaining(paths []sim.Path) (needs bool) {
	conn, c := &w.conn, w.plan.Cluster
	for i := range paths {
		path := &paths[i]
		unknownWithoutGaps := path.Outcome != report.OK && len(path.NodesWithGaps) == 0
		if path.TentativeOutcome != report.OK || unknownWithoutGaps || !conn.Intends(c, path.Target) {
			return true
		}
		if conn.From.Pod != nil && w.explainSurprise && conn.Surprises(c, path) {
			return true
		}
		for _, n := range path.NodesWithGaps {
			needs = needs || !w.gapsSeen[n]
			w.gapsSeen[n] = true
		}
	}
	return needs
}
