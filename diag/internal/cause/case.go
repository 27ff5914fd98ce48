package cause

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Group is all the claims that make one finding.
type Group struct {
	*cluster.Cluster
	Variant  string
	Severity report.Severity
	Nodes    []*cluster.Node
	Services []string
	// Diagnostics has one example of each way in which the cause shows, the most
	// telling first.
	Diagnostics []*Diagnostic

	analyzer    *Analyzer
	ignored     bool
	undecided   bool
	connections []int
	obstacles   map[sim.Obstacle]bool
	seen        map[any]bool
}

// First returns the most telling claim.
func (group *Group) First() *Diagnostic { return group.Diagnostics[0] }

// file adds a claim to its case. Claims milder than the case add only their connection.
func (d *diagnosis) file(v verdict, conn int) *Group {
	v.allowForChange(d.Scope.Cluster)
	service := v.service()
	key := groupKey{v.cause, v.Variant, v.changing, d.ignore != nil && d.ignore(v.cause.ID, service)}
	group := d.byKey[key]
	if group == nil {
		group = &Group{Cluster: d.Scope.Cluster, Variant: v.Variant, analyzer: v.cause, ignored: key.ignored, obstacles: map[sim.Obstacle]bool{}}
		d.byKey[key], d.groups = group, append(d.groups, group)
	}
	if rank(v.Severity) > rank(group.Severity) {
		group.Severity, group.undecided, group.Nodes, group.Services, group.seen = v.Severity, false, nil, nil, map[any]bool{}
		group.Diagnostics = slices.DeleteFunc(group.Diagnostics, func(old *Diagnostic) bool { return old.Pass == nil || old.Pass.Path.Stop == nil })
		for _, milder := range group.Diagnostics {
			milder.Severity, milder.Evidence = "", nil
		}
	}
	if conn >= 0 {
		group.connections = append(group.connections, conn)
	}
	if v.Severity != group.Severity {
		return group
	}
	group.undecided = group.undecided || v.Undecided
	if v.Node != nil && group.isNew(v.Node) {
		group.Nodes = append(group.Nodes, v.Node)
	}
	if service != "" && group.isNew(service) {
		group.Services = append(group.Services, service)
	}
	group.keep(v.Diagnostic)
	return group
}

func (group *Group) isNew(key any) bool {
	known := group.seen[key]
	group.seen[key] = true
	return !known
}

// keep holds on to a claim unless one that shows the same is kept already.
func (group *Group) keep(diagnostic *Diagnostic) {
	type likeness struct {
		node     *cluster.Node
		evidence report.Evidence
		outside  bool
		fromPod  bool
		offer    cluster.FrontendKind
		traffic  change.Traffic
		place    packet.Place
		note     string
		remedy   Command
		telling  bool
	}
	like := likeness{node: diagnostic.Node, note: diagnostic.Note, telling: !diagnostic.onlyForFix()}
	if len(diagnostic.Commands) > 0 {
		like.remedy = diagnostic.Commands[0]
	}
	if len(diagnostic.Evidence) > 0 {
		like.evidence = diagnostic.Evidence[0]
	}
	if pass := diagnostic.Pass; pass != nil {
		like.outside, like.offer = pass.Conn.From.IsOutside(), pass.Conn.Frontend.Kind
		if pass.MetObstacle() {
			like.traffic, like.place, like.fromPod = pass.StoppedTraffic(), pass.Path.Stop.Place, pass.StoppedFromPod()
		}
	}
	if group.isNew(like) {
		group.Diagnostics = append(group.Diagnostics, diagnostic)
	}
}
