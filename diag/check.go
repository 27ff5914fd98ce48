package diag

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analyzers"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/matrix"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/probe"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// CheckOptions narrow or alter a check. The zero value checks everything.
type CheckOptions struct {
	// Services are NAME or NAMESPACE/NAME, or ingress/NAME, gateway/NAME or httproute/NAME for those behind one.
	// Namespace is "" for all.
	Services  []string
	Namespace string
	// From replaces the default clients; see TraceOptions.From.
	From []string
	// Nodes are the only nodes to enter at.
	Nodes []string
	// NodeSelector adds to Nodes those whose labels match, as for kubectl's -l. It is an error if none does.
	NodeSelector string
	// Scope is "exposed" (the default), "cluster" or "all". The second adds DNS, the API
	// Service, webhooks, aggregated APIs and pod to pod; the third, every other Service.
	Scope string
	// WhatIf are commands to apply first: "COMMAND" or "NODE: COMMAND".
	WhatIf []string
	// Since, if set, is an older snapshot to compare with. WhatIf is not applied to it.
	Since *Snapshot
	// Ignore are expected findings: ID or ID:NAMESPACE/SERVICE.
	Ignore []string
	// ExpectNodes leaves the check undecided if fewer nodes are ready.
	ExpectNodes int
	// Probe, if set, makes real TCP connections to the addresses checked, to be
	// compared with the simulation. A net.Dialer's DialContext will do.
	Probe func(ctx context.Context, network, address string) (net.Conn, error)
	// TrustProbes lets those connections decide where the rules cannot.
	TrustProbes bool
	// Canary, with TrustProbes, also connects from inside: to DNS, to the API Service, and from pod to pod.
	Canary Canary
	// Progress, if set, hears how many entry nodes are done, one call at a time.
	Progress func(done, total int)
}

// Validate reports what is wrong with the options, whatever the cluster.
func (o CheckOptions) Validate() error {
	_, badIgnore := parseIgnore(o.Ignore)
	_, badScope := plan.ParseScope(o.Scope)
	_, badSelector := objects.ParseNodeSelector(o.NodeSelector)
	return cmp.Or(o.validateTrust(), badIgnore, badScope, badSelector)
}

// withSelectedNodes returns the nodes that are named, and those that the selector adds.
func withSelectedNodes(c *cluster.Cluster, opts CheckOptions) ([]string, error) {
	var nodes []*corev1.Node
	for _, n := range c.Nodes {
		// A node that is known only from its dumps or its pods has no labels to show.
		nodes = append(nodes, cmp.Or(n.Object, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}))
	}
	selected, err := objects.SelectNodes(nodes, opts.NodeSelector)
	selected = slices.DeleteFunc(selected, func(name string) bool { return slices.Contains(opts.Nodes, name) })
	return slices.Concat(opts.Nodes, selected), err
}

// newPlan plans a check of a cluster. The addresses that work in other, if that is not nil, are tried too.
func newPlan(c, other *cluster.Cluster, opts CheckOptions) (*plan.Plan, error) {
	scope, err := plan.ParseScope(opts.Scope)
	if err != nil {
		return nil, err
	}
	return plan.New(c, plan.Options{
		Services: opts.Services, Namespace: opts.Namespace, From: opts.From, Nodes: opts.Nodes, Scope: scope, Earlier: other,
	})
}

// earlier returns the cluster as it was in the older input, or else before the commands. It is nil if there are neither.
func (s *Snapshot) earlier(opts CheckOptions) (*cluster.Cluster, error) {
	switch {
	case opts.Since != nil:
		return opts.Since.cluster()
	case len(opts.WhatIf) > 0:
		return s.cluster()
	}
	return nil, nil
}

// Check simulates connections to everything that the cluster exposes, at every
// node and from each kind of client, and explains those that fail.
func Check(ctx context.Context, s *Snapshot, opts CheckOptions) (*report.Check, error) {
	ignore, err := parseIgnore(opts.Ignore)
	if err != nil {
		return nil, err
	}
	c, assumptions, err := s.after(ctx, opts.WhatIf)
	if err != nil {
		return nil, err
	}
	opts.Nodes, err = withSelectedNodes(c, opts)
	if err != nil {
		return nil, err
	}
	earlier, err := s.earlier(opts)
	if err != nil {
		return nil, err
	}
	p, err := newPlan(c, earlier, opts)
	if err != nil {
		return nil, err
	}
	m := matrix.Walk(ctx, p, opts.Progress)
	scope := scopeOf(p, opts)
	scope.Empty = m.Connections == 0
	scope.Plan = p
	result := &report.Check{
		SchemaVersion: report.SchemaVersion, Inputs: s.inputs, Notes: slices.Concat(c.Notes, p.Notes), WhatIf: opts.WhatIf,
		Connections: m.Connections, NodesApart: excludedNodes(scope),
		Platform: c.Platform(), Unseen: withoutMadeUpName(c, scope.Unseen),
	}
	toExplain := m.ToExplain
	if opts.Probe != nil {
		probed, err := runProbes(ctx, p, opts, result)
		if err != nil {
			return nil, err
		}
		scope.Probes = probed.Probes
		scope.TrustProbes = opts.TrustProbes
		toExplain = append(toExplain, probed.ToExplain...)
		addProbes(result, probed)
	}
	if len(opts.WhatIf) == 0 { // attempts tell of the cluster as it was
		toExplain = append(toExplain, addAttempts(ctx, s.saved.Attempts, scope, result)...)
	}
	diagnosis, err := analysis.Diagnose(ctx, analyzers.Suite, scope, toExplain, ignore)
	if err != nil {
		return nil, err
	}
	result.Reachability = m.Reachability(ctx, diagnosis)
	if opts.isOfWholeCluster() {
		addEssentials(ctx, p, diagnosis, ignore)
	}
	result.Findings = diagnosis.Findings
	if len(opts.WhatIf) > 0 && opts.Since == nil {
		result.Findings = append(result.Findings, withdrawnAddresses(earlier, c, opts, ignore)...)
	}
	if opts.TrustProbes {
		trustProbes(result, scope.Probes)
	}
	if opts.Since != nil {
		if err := compareWithOlder(ctx, result, p, diagnosis, opts, ignore); err != nil {
			return nil, err
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	walked := m.Assumptions
	if fromOutside := len(opts.From) == 0 || slices.Contains(opts.From, "external"); fromOutside && !scope.Empty {
		walked = append(walked, plan.ExternalClientAssumption)
	}
	result.Assumptions = withAssumptions(assumptions, walked...)
	return result, nil
}

// scopeOf tells the analyzers what a plan is about.
func scopeOf(p *plan.Plan, opts CheckOptions) *analysis.Scope {
	scope := &analysis.Scope{Cluster: p.Cluster, Namespace: opts.Namespace, Dangling: p.Dangling, ExpectNodes: opts.ExpectNodes}
	for _, e := range p.Entries {
		scope.Entries = append(scope.Entries, e.Node)
	}
	scope.MissingServices = p.MissingServices
	scope.AllServices = len(opts.Services) == 0
	scope.OwnClients = len(opts.From) > 0 && !slices.Contains(opts.From, "external")
	scope.Unseen = append(p.Cluster.Unseen(scope.Entries, p.Backends()), p.Unseen...)
	for _, t := range p.Targets {
		if t.Port != nil {
			scope.Ports = append(scope.Ports, t.Port)
		}
	}
	return scope
}

func excludedNodes(scope *analysis.Scope) (excluded []report.NodeApart) {
	for _, n := range scope.Cluster.Nodes {
		if n.ExcludedReason != "" && !slices.Contains(scope.Entries, n) {
			excluded = append(excluded, report.NodeApart{Node: n.Name, Reason: n.ExcludedReason})
		}
	}
	return excluded
}

func addProbes(result *report.Check, probed *probe.Result) {
	for _, p := range probed.Probes {
		result.Probes = append(result.Probes, p.Probe)
	}
	if probed.Skipped {
		result.Notes = append(slices.Clip(result.Notes), "UDP and SCTP ports were simulated, but not probed.")
	}
}

func parseIgnore(specs []string) (analysis.Ignored, error) {
	for _, spec := range specs {
		id, service, narrowed := strings.Cut(spec, ":")
		if !slices.ContainsFunc(Topics(), func(t report.Topic) bool { return t.ID == id }) {
			return nil, fmt.Errorf("--ignore %s: there is no finding %q; \"explain\" lists them", spec, id)
		}
		if narrowed && !strings.Contains(service, "/") {
			return nil, fmt.Errorf("--ignore %s: expected ID or ID:NAMESPACE/SERVICE", spec)
		}
	}
	return specs, nil
}
