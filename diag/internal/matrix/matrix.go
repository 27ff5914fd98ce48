package diag

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// nodeResults is how the connections fare that enter at one node.
type nodeResults struct {
	connections int
	// rows has one row for each target. Targets that fare alike share theirs.
	rows []*row
	// toExplain are the connections that need explaining.
	toExplain      []sim.Connection
	firstToExplain int
	assumptions    []string
}

// row is a target's results at one node.
type row []cell

type cell struct {
	column
	outcomes report.Outcomes
	// suspects[from:to] of the survey are this cell's.
	from, to int
}

// nodesInStep is how many nodes one core surveys in step. They share a Service's
// rules and endpoints, which are then fetched from memory once for them all.
const nodesInStep = 10

// groupStarts divides nodes into groups, and ends with their number. The last
// groups are small, so that the cores finish together.
func groupStarts(nodes, cores int) []int {
	starts := []int{0}
	for next := 0; next < nodes; {
		next += min(nodesInStep, max((nodes-next)/cores, 1))
		starts = append(starts, next)
	}
	return starts
}

func (p *plan) walkAll(ctx context.Context, progress func(done, total int)) []nodeResults {
	surveys := make([]nodeResults, len(p.entries))
	// Left to the walks, the cores would all wait for the same host's classes.
	parallel.Each(len(p.entries), func(i int) {
		if ctx.Err() == nil {
			p.Host(p.entries[i].Node).Class(netip.AddrPort{})
		}
	})
	starts := groupStarts(len(surveys), parallel.Cores())
	var reporting sync.Mutex
	done := 0
	parallel.Each(len(starts)-1, func(group int) {
		var surveyors []*nodeWalker
		for i := starts[group]; i < starts[group+1]; i++ {
			surveyors = append(surveyors, &nodeWalker{plan: p, nodeResults: &surveys[i], entry: &p.entries[i], gapsSeen: map[*cluster.Node]bool{},
				walker: sim.Walker{Cluster: p.Cluster, TakeShortcuts: true, Done: ctx.Done()}})
		}
		for t := 0; t < len(p.targets) && ctx.Err() == nil; t++ {
			for _, s := range surveyors {
				s.addRow(&p.targets[t])
			}
		}
		if progress != nil {
			reporting.Lock()
			defer reporting.Unlock()
			done += len(surveyors)
			progress(done, len(surveys))
		}
	})
	return surveys
}

// nodeWalker makes one node's survey.
type nodeWalker struct {
	plan *plan
	*nodeResults
	entry    *entry
	walker   sim.Walker
	gapsSeen map[*cluster.Node]bool
	conn     sim.Connection
	row      row
}

func (s *nodeWalker) addRow(t *target) {
	s.row = s.row[:0]
	s.plan.connections(t, s.entry, &s.conn, s.try)
	if last := len(s.rows) - 1; last >= 0 && slices.Equal(*s.rows[last], s.row) {
		s.rows = append(s.rows, s.rows[last])
	} else {
		s.rows = append(s.rows, new(slices.Clone(s.row)))
	}
	s.assumptions = s.walker.Assumptions
}

// try walks the connection in hand. Its cell keeps the client that fares worst.
func (s *nodeWalker) try(col column) {
	paths := s.walker.Walk(&s.conn)
	s.connections++
	outcomes := rounded(sim.Tally(paths))
	if len(s.row) == 0 || s.row[len(s.row)-1].column != col {
		s.row = append(s.row, cell{column: col, outcomes: outcomes})
	}
	last := &s.row[len(s.row)-1]
	if outcomes.OK < last.outcomes.OK || outcomes.Failing() > last.outcomes.Failing() {
		last.outcomes = outcomes
	}
	if s.needsExplaining(paths) {
		if s.toExplain = append(s.toExplain, s.conn); last.to == 0 {
			last.from = len(s.toExplain) - 1
		}
		last.to = len(s.toExplain)
	}
}

// needsExplaining reports whether a connection is anything but plainly fine. Of
// those that work as far as is known, one for each node with missing rules is enough.
func (s *nodeWalker) needsExplaining(paths []sim.Path) (needs bool) {
	conn, c := &s.conn, s.plan.Cluster
	for i := range paths {
		walked := &paths[i]
		if walked.TentativeOutcome != report.OK || walked.Outcome != report.OK && len(walked.NodesWithGaps) == 0 || !conn.Intends(c, walked.Target) {
			return true
		}
		if conn.From.Pod != nil && s.entry.exemplary && conn.Surprises(c, walked) {
			return true
		}
		for _, n := range walked.NodesWithGaps {
			needs = needs || !s.gapsSeen[n]
			s.gapsSeen[n] = true
		}
	}
	return needs
}
