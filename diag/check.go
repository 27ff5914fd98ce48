package diag

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cause"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/path"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// CheckOptions narrow or alter a check. The zero value checks everything.
type CheckOptions struct {
	// Services are NAME or NAMESPACE/NAME. Namespace is "" for all.
	Services  []string
	Namespace string
	// From replaces the default clients; see TraceOptions.From.
	From []string
	// Nodes are the only nodes to enter at.
	Nodes []string
	// WhatIf are commands to apply first: "COMMAND" or "NODE: COMMAND".
	WhatIf []string
	// Ignore are expected findings: ID or ID:NAMESPACE/SERVICE.
	Ignore []string
	// Progress, if set, hears how many entry nodes are done, one call at a time.
	Progress func(done, total int)
}

// Check simulates connections to everything that the cluster exposes, at every
// node and from each kind of client, and explains those that fail.
func Check(ctx context.Context, s *Snapshot, opts CheckOptions) (*report.Check, error) {
	ignore, err := parseIgnore(opts.Ignore)
	if err != nil {
		return nil, err
	}
	c, assumptions, err := s.after(opts.WhatIf)
	if err != nil {
		return nil, err
	}
	p, err := newPlan(c, opts)
	if err != nil {
		return nil, err
	}
	surveys := p.surveyAll(ctx, opts.Progress)
	result := &report.Check{SchemaVersion: report.SchemaVersion, Inputs: s.inputs, Notes: c.Notes}
	scope := &cause.Scope{Cluster: c, Namespace: opts.Namespace, Dangling: p.dangling}
	var suspects []path.Connection
	var walked []string
	for i, survey := range surveys {
		result.Connections += survey.connections
		scope.Entries = append(scope.Entries, p.entries[i].Node)
		surveys[i].firstSuspect = len(suspects)
		suspects, walked = append(suspects, survey.suspects...), append(walked, survey.assumptions...)
	}
	for _, t := range p.targets {
		if t.port != nil {
			scope.Ports = append(scope.Ports, t.port)
		}
	}
	if scope.Empty = result.Connections == 0; !scope.Empty && (len(opts.From) == 0 || slices.Contains(opts.From, "external")) {
		walked = append(walked, outsiderAssumption)
	}
	diagnosis, err := cause.Diagnose(ctx, scope, suspects, ignore)
	if err != nil {
		return nil, err
	}
	result.Findings, result.Reachability = diagnosis.Findings, p.reachability(surveys, diagnosis)
	result.Assumptions = withAssumptions(assumptions, walked...)
	for _, n := range c.Nodes {
		if n.Apart != "" && !slices.Contains(scope.Entries, n) {
			result.NodesApart = append(result.NodesApart, report.NodeApart{Node: n.Name, Reason: n.Apart})
		}
	}
	return result, nil
}

func parseIgnore(specs []string) (cause.Ignorer, error) {
	for _, spec := range specs {
		id, service, narrowed := strings.Cut(spec, ":")
		if !slices.ContainsFunc(Topics(), func(t report.Topic) bool { return t.ID == id }) {
			return nil, fmt.Errorf("--ignore %s: there is no finding %q; \"explain\" lists them", spec, id)
		}
		if narrowed && !strings.Contains(service, "/") {
			return nil, fmt.Errorf("--ignore %s: expected ID or ID:NAMESPACE/SERVICE", spec)
		}
	}
	return func(id, service string) bool {
		return slices.Contains(specs, id) || slices.Contains(specs, id+":"+service)
	}, nil
}

// survey is how the connections fare that enter at one node.
type survey struct {
	connections int
	// rows has one row for each target. Targets that fare alike share theirs.
	rows []*row
	// suspects are the connections that need explaining.
	suspects     []path.Connection
	firstSuspect int
	assumptions  []string
}

// row is a target's results at one node.
type row []cell

type cell struct {
	column
	outcomes report.Outcomes
	// suspects[from:to] of the survey are this cell's.
	from, to int
}

func (p *plan) surveyAll(ctx context.Context, progress func(done, total int)) []survey {
	surveys := make([]survey, len(p.entries))
	var reporting sync.Mutex
	done := 0
	parallel.Each(len(p.entries), func(i int) {
		surveys[i] = p.survey(ctx, &p.entries[i])
		if progress != nil {
			reporting.Lock()
			defer reporting.Unlock()
			done++
			progress(done, len(p.entries))
		}
	})
	return surveys
}

func (p *plan) survey(ctx context.Context, e *entry) (s survey) {
	walker := &path.Walker{Cluster: p.Cluster, TakeShortcuts: true}
	blindSeen := map[*cluster.Node]bool{}
	var conn path.Connection
	var current row
	var shared *row
	try := func(col column) {
		paths := walker.Walk(&conn)
		s.connections++
		if len(current) == 0 || current[len(current)-1].column != col {
			current = append(current, cell{column: col, outcomes: report.Outcomes{OK: 2}})
		}
		last, outcomes := &current[len(current)-1], rounded(path.Tally(paths))
		if outcomes.OK < last.outcomes.OK || outcomes.Failing() > last.outcomes.Failing() {
			last.outcomes = outcomes
		}
		if p.needsExplaining(e, &conn, paths, blindSeen) {
			if s.suspects = append(s.suspects, conn); last.to == 0 {
				last.from = len(s.suspects) - 1
			}
			last.to = len(s.suspects)
		}
	}
	for i := 0; i < len(p.targets) && ctx.Err() == nil; i++ {
		current = current[:0]
		p.connections(&p.targets[i], e, &conn, try)
		if shared == nil || !slices.Equal(*shared, current) {
			own := slices.Clone(current)
			shared = &own
		}
		s.rows = append(s.rows, shared)
	}
	s.assumptions = walker.Assumptions
	return s
}

// needsExplaining reports whether a connection is anything but plainly fine. Of
// those that work as far as is known, one for each node with missing rules is enough.
func (p *plan) needsExplaining(e *entry, conn *path.Connection, paths []path.Path, blindSeen map[*cluster.Node]bool) (needs bool) {
	for i := range paths {
		walked := &paths[i]
		if walked.Reading != report.OK || walked.Outcome != report.OK && len(walked.Blind) == 0 || !conn.Intends(p.Cluster, walked.Target) {
			return true
		}
		if conn.From.Pod != nil && e.exemplary && conn.Surprises(p.Cluster, walked) {
			return true
		}
		for _, n := range walked.Blind {
			needs = needs || !blindSeen[n]
			blindSeen[n] = true
		}
	}
	return needs
}
