package diag

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analyzers"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// TraceOptions say which connection to follow.
type TraceOptions struct {
	// To is ADDRESS:PORT, NODE:PORT, SERVICE:PORT or a URL.
	To string
	// From is an address, external, external:ADDRESS, node:NAME or pod:NAMESPACE/NAME.
	// The default is external, or a pod if To names a Service.
	From string
	// Namespace is where a Service's bare name is looked up.
	Namespace string
	// Protocol is tcp (the default), udp or sctp.
	Protocol string
	// Entry is the node at which an outside client's packet for a load-balancer
	// or external IP arrives. Without it, every node is tried.
	Entry string
	// WhatIf are commands to apply first: "COMMAND" or "NODE: COMMAND".
	WhatIf []string
}

func (o TraceOptions) forPlan() plan.TraceOptions {
	return plan.TraceOptions{To: o.To, From: o.From, Protocol: o.Protocol, Entry: o.Entry, Namespace: o.Namespace}
}

// maxPathsShown bounds a trace's paths. Its shares still count all of them.
const maxPathsShown = 200

// Trace follows one connection down all its branches.
func Trace(ctx context.Context, s *Snapshot, opts TraceOptions) (*report.Trace, error) {
	c, assumptions, err := s.narrowedTo(opts).after(ctx, opts.WhatIf)
	if err != nil {
		return nil, err
	}
	target, err := plan.Resolve(c, opts.forPlan())
	if err != nil {
		return nil, err
	}
	t := followTarget(ctx, c, target)
	diagnosis, err := analysis.Diagnose(ctx, analyzers.Suite, &t.scope, t.connections, nil)
	if err != nil {
		return nil, err
	}
	first, last := &t.connections[0], &t.connections[len(t.connections)-1]
	result := &report.Trace{
		SchemaVersion: report.SchemaVersion,
		From:          first.From.String(),
		To:            cmp.Or(target.Name, first.To.String()),
		Protocol:      first.Protocol.String(),
		Service:       last.Frontend.Name(),
		Outcomes:      t.outcomes(),
		Backends:      t.backends,
		Paths:         t.paths,
		Findings:      diagnosis.Findings,
		Platform:      c.Platform(),
		Unseen:        withoutMadeUpName(c, t.scope.Unseen),
		Inputs:        s.inputs,
		Notes:         c.Notes,
		Assumptions:   withAssumptions(assumptions, slices.Concat(t.walker.Assumptions, target.Assumptions)...),
	}
	slices.SortStableFunc(result.Paths, func(a, b report.Path) int { return sim.Gravity(b.Outcome) - sim.Gravity(a.Outcome) })
	if len(result.Paths) > maxPathsShown {
		result.Notes = append(slices.Clip(result.Notes), fmt.Sprintf("Only %d of %d paths are listed.", maxPathsShown, len(result.Paths)))
		result.Paths = result.Paths[:maxPathsShown]
	}
	return result, nil
}

// tracer adds up the paths of the connections that one dialled address stands for.
type tracer struct {
	walker      sim.Walker
	scope       analysis.Scope
	connections []sim.Connection
	// ends has the share and outcomes of each of the paths.
	ends     []sim.Path
	paths    []report.Path
	backends map[string]float64
	// reached are the pods that answer.
	reached []*cluster.Pod
}

func followTarget(ctx context.Context, c *cluster.Cluster, target *plan.TraceTarget) *tracer {
	t := &tracer{
		walker:   sim.Walker{Cluster: c, KeepHops: true, Done: ctx.Done()},
		scope:    analysis.Scope{Cluster: c, AsIfNATed: target.AsIfNATed, OwnClients: true},
		backends: map[string]float64{},
	}
	for _, conn := range target.Connections {
		t.followRoutes(conn, target.Routes, 1/float64(len(target.Connections)))
	}
	isSound := func(r cluster.IngressRoute) bool { return r.Fault == cluster.NoFault }
	t.scope.Dangling = slices.DeleteFunc(slices.Clone(target.Routes), isSound)
	t.scope.Unseen = c.Unseen(t.scope.Entries, t.reached)
	for name, share := range t.backends {
		t.backends[name] = sim.Round(share)
	}
	return t
}

func (t *tracer) outcomes() report.Outcomes { return sim.Rounded(sim.Tally(t.ends)) }

// tentativeOutcomes are the outcomes if every guess is right.
func (t *tracer) tentativeOutcomes() report.Outcomes {
	guessed := slices.Clone(t.ends)
	for i := range guessed {
		guessed[i].Outcome = guessed[i].TentativeOutcome
	}
	return sim.Rounded(sim.Tally(guessed))
}

// followRoutes splits a connection's share among the backends of a rule, by their weights.
func (t *tracer) followRoutes(conn sim.Connection, routes []cluster.IngressRoute, share float64) {
	if len(routes) == 0 {
		t.follow(conn, nil, share, nil)
	}
	total := 0
	for _, route := range routes {
		total += route.Weight
	}
	for i := range routes {
		t.follow(conn, &routes[i], share*float64(routes[i].Weight)/float64(total), nil)
	}
}

// follow walks a connection that has this share of all. With a route, the pod that
// answers is an Ingress controller, and its own connection comes next; for that
// one, firstLeg is the path to the controller.
func (t *tracer) follow(conn sim.Connection, route *cluster.IngressRoute, share float64, firstLeg *report.Path) {
	t.connections = append(t.connections, conn)
	t.addPort(conn.Frontend.Port)
	for _, p := range slices.Clone(t.walker.Walk(&conn)) {
		t.addNodesOf(&p)
		if p.Backend != nil {
			t.reached = append(t.reached, p.Backend)
		}
		p.Share *= share
		if firstLeg != nil && firstLeg.Outcome == report.Unknown && p.Outcome == report.OK {
			p.Outcome = report.Unknown
		}
		shown := p.Report(&conn)
		shown.Share = sim.Round(p.Share)
		if firstLeg != nil {
			shown.Summary = firstLeg.Summary + " ⇒ " + shown.Summary
			shown.Hops = slices.Concat(firstLeg.Hops, shown.Hops)
			shown.Reason = cmp.Or(shown.Reason, firstLeg.Reason)
		}
		reachesController := route != nil && p.Backend != nil && p.TentativeOutcome == report.OK
		if reachesController && route.Fault == cluster.NoGrant && !route.Doubtful {
			p.Outcome, p.TentativeOutcome, shown.Outcome = report.Refused, report.Refused, report.Refused
			shown.Reason = "the Gateway refuses the request, as no ReferenceGrant allows its backend"
		} else if reachesController {
			secondLegs := t.secondLegs(p.Backend, route.Port)
			for _, next := range secondLegs {
				t.follow(next, nil, p.Share/float64(len(secondLegs)), &shown)
			}
			if len(secondLegs) > 0 {
				continue
			}
			p.Outcome, shown.Outcome = report.Unknown, report.Unknown
			shown.Reason = "the controller has no endpoint to pass the request to"
			t.addPort(route.Port)
		}
		if p.Outcome == report.OK {
			t.backends[p.BackendName()] += p.Share
		}
		t.ends = append(t.ends, sim.Path{Share: p.Share, Outcome: p.Outcome, TentativeOutcome: p.TentativeOutcome})
		t.paths = append(t.paths, shown)
	}
}

// secondLegs returns the connections that a controller makes for a port. With no
// endpoint to dial, the cluster IP shows that the request gets nowhere.
func (t *tracer) secondLegs(controller *cluster.Pod, port *cluster.Port) []sim.Connection {
	connections := plan.ToBackends(controller, port)
	if clusterIPs := port.Service.ClusterIPs; len(connections) == 0 && len(clusterIPs) > 0 {
		conn := sim.NewConnection(t.walker.Cluster, sim.PodClient(controller), netip.AddrPortFrom(clusterIPs[0], port.Port), port.Protocol)
		conn.ForOutside = true
		if conn.From.HasFamilyOf(clusterIPs[0]) {
			connections = append(connections, conn)
		}
	}
	return connections
}

func (t *tracer) addPort(port *cluster.Port) {
	if port != nil && !slices.Contains(t.scope.Ports, port) {
		t.scope.Ports = append(t.scope.Ports, port)
	}
}

func (t *tracer) addNodesOf(p *sim.Path) {
	for _, hop := range p.Hops {
		if !slices.Contains(t.scope.Entries, hop.Node) {
			t.scope.Entries = append(t.scope.Entries, hop.Node)
		}
	}
}
