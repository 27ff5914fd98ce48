package diag

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analyzers"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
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
	// ExpectNodes leaves the check undecided if fewer nodes are ready.
	ExpectNodes int
	// Probe, if set, makes real TCP connections to the addresses checked, to be
	// compared with the simulation. A net.Dialer's DialContext will do.
	Probe func(ctx context.Context, network, address string) (net.Conn, error)
	// Progress, if set, hears how many entry nodes are done, one call at a time.
	Progress func(done, total int)
}

// Validate reports what is wrong with the options, whatever the cluster.
func (o CheckOptions) Validate() error {
	_, err := parseIgnore(o.Ignore)
	return err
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
	surveys := p.walkAll(ctx, opts.Progress)
	result := &report.Check{SchemaVersion: report.SchemaVersion, Inputs: s.inputs, Notes: c.Notes, WhatIf: opts.WhatIf}
	scope := &analysis.Scope{Cluster: c, Namespace: opts.Namespace, Dangling: p.dangling, ExpectNodes: opts.ExpectNodes}
	var suspects []sim.Connection
	var walked []string
	for i, survey := range surveys {
		result.Connections += survey.connections
		scope.Entries = append(scope.Entries, p.entries[i].Node)
		surveys[i].firstToExplain = len(suspects)
		suspects, walked = append(suspects, survey.toExplain...), append(walked, survey.assumptions...)
	}
	for _, t := range p.targets {
		if t.port != nil {
			scope.Ports = append(scope.Ports, t.port)
		}
	}
	if scope.Empty = result.Connections == 0; !scope.Empty && (len(opts.From) == 0 || slices.Contains(opts.From, "external")) {
		walked = append(walked, externalClientAssumption)
	}
	if opts.Probe != nil {
		probed, err := p.probe(ctx, opts.Probe, scope, result)
		if err != nil {
			return nil, err
		}
		suspects = append(suspects, probed...)
	}
	diagnosis, err := analysis.Diagnose(ctx, analyzers.Suite, scope, suspects, ignore)
	if err != nil {
		return nil, err
	}
	result.Findings, result.Reachability = diagnosis.Findings, p.reachability(ctx, surveys, diagnosis)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	result.Assumptions = withAssumptions(assumptions, walked...)
	for _, n := range c.Nodes {
		if n.ExcludedReason != "" && !slices.Contains(scope.Entries, n) {
			result.NodesApart = append(result.NodesApart, report.NodeApart{Node: n.Name, Reason: n.ExcludedReason})
		}
	}
	return result, nil
}

func parseIgnore(specs []string) (analysis.Ignorer, error) {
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
