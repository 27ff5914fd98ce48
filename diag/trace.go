package diag

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analyzers"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// TraceOptions say which connection to follow.
type TraceOptions struct {
	// To is ADDRESS:PORT, NODE:PORT or a URL.
	To string
	// From is external (the default), external:ADDRESS, node:NAME or pod:NAMESPACE/NAME.
	From string
	// Protocol is tcp (the default), udp or sctp.
	Protocol string
	// Entry is the node at which an outside client's packet for a load-balancer
	// or external IP arrives. Without it, every node is tried.
	Entry string
	// WhatIf are commands to apply first: "COMMAND" or "NODE: COMMAND".
	WhatIf []string
}

// maxPathsShown bounds a trace's paths. Its shares still count all of them.
const maxPathsShown = 200

// Trace follows one connection down all its branches.
func Trace(ctx context.Context, s *Snapshot, opts TraceOptions) (*report.Trace, error) {
	c, assumptions, err := s.narrowedTo(opts).after(opts.WhatIf)
	if err != nil {
		return nil, err
	}
	d, err := resolve(c, opts)
	if err != nil {
		return nil, err
	}
	t := tracer{Walker: sim.Walker{Cluster: c, KeepHops: true, Done: ctx.Done()}, scope: analysis.Scope{Cluster: c, AsIfNATed: d.asIfNATed}, backends: map[string]float64{}}
	for _, conn := range d.connections {
		t.follow(conn, d.route, 1/float64(len(d.connections)), nil)
	}
	diagnosis, err := analysis.Diagnose(ctx, analyzers.Suite, &t.scope, t.connections, nil)
	if err != nil {
		return nil, err
	}
	first := &d.connections[0]
	result := &report.Trace{
		SchemaVersion: report.SchemaVersion, From: first.From.String(), To: cmp.Or(d.name, first.To.String()), Protocol: first.Protocol.String(),
		Service: t.connections[len(t.connections)-1].Frontend.Name(), Outcomes: rounded(sim.Tally(t.ends)), Backends: t.backends, Paths: t.paths,
		Findings: diagnosis.Findings, Inputs: s.inputs, Notes: c.Notes,
		Assumptions: withAssumptions(assumptions, append(t.Assumptions, d.assumptions...)...),
	}
	for name, share := range t.backends {
		t.backends[name] = round(share)
	}
	slices.SortStableFunc(result.Paths, func(a, b report.Path) int { return gravity(b.Outcome) - gravity(a.Outcome) })
	if len(result.Paths) > maxPathsShown {
		result.Notes = append(slices.Clip(result.Notes), fmt.Sprintf("Only %d of %d paths are listed.", maxPathsShown, len(result.Paths)))
		result.Paths = result.Paths[:maxPathsShown]
	}
	return result, nil
}

// tracer adds up the paths of the connections that one dialled address stands for.
type tracer struct {
	sim.Walker
	scope       analysis.Scope
	connections []sim.Connection
	ends        []sim.Path
	paths       []report.Path
	backends    map[string]float64
}

// follow walks a connection that has this share of all. With a route, the pod
// that answers is an Ingress controller, and its own connection comes next.
func (t *tracer) follow(conn sim.Connection, route *cluster.IngressRoute, share float64, before *report.Path) {
	t.connections = append(t.connections, conn)
	if conn.Frontend.Port != nil && !slices.Contains(t.scope.Ports, conn.Frontend.Port) {
		t.scope.Ports = append(t.scope.Ports, conn.Frontend.Port)
	}
	for _, p := range slices.Clone(t.Walk(&conn)) {
		for _, hop := range p.Hops {
			if !slices.Contains(t.scope.Entries, hop.Node) {
				t.scope.Entries = append(t.scope.Entries, hop.Node)
			}
		}
		p.Share *= share
		if before != nil && before.Outcome == report.Unknown && p.Outcome == report.OK {
			p.Outcome = report.Unknown
		}
		shown := p.Report(&conn)
		if shown.Share = round(p.Share); before != nil {
			shown.Summary, shown.Hops = before.Summary+" ⇒ "+shown.Summary, slices.Concat(before.Hops, shown.Hops)
			shown.Reason = cmp.Or(shown.Reason, before.Reason)
		}
		if next, ok := toBackend(t.Cluster, p.Backend, route); ok && p.TentativeOutcome == report.OK {
			t.follow(next, nil, p.Share, &shown)
			continue
		}
		if p.Outcome == report.OK {
			t.backends[p.BackendName()] += p.Share
		}
		t.ends, t.paths = append(t.ends, sim.Path{Share: p.Share, Outcome: p.Outcome}), append(t.paths, shown)
	}
}

// toBackend returns the connection that an Ingress controller makes for a route.
func toBackend(c *cluster.Cluster, controller *cluster.Pod, route *cluster.IngressRoute) (sim.Connection, bool) {
	if route == nil || controller == nil || route.Port == nil || len(route.Port.Service.ClusterIPs) == 0 {
		return sim.Connection{}, false
	}
	conn := connection(c, sim.PodClient(controller), route.Port.Service.ClusterIPs[0], route.Port.Port, route.Port.Protocol)
	conn.ForOutside = true
	return conn, speaks(conn.From, conn.To.Addr())
}

func gravity(o report.Outcome) int {
	if o.Fails() {
		return 2
	}
	return slices.Index([]report.Outcome{report.OK, report.Unknown}, o)
}

// round hides the error of kube-proxy's probabilities, but never a real share.
func round(share float64) float64 {
	if share < 1e-6 {
		return share
	}
	return math.Round(share*1e6) / 1e6
}

func rounded(o report.Outcomes) report.Outcomes {
	return report.Outcomes{OK: round(o.OK), Timeout: round(o.Timeout), Refused: round(o.Refused), Unreachable: round(o.Unreachable), Unknown: round(o.Unknown)}
}
