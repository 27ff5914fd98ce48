package analysis

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Group is all the diagnostics that make one finding.
type Group struct {
	Cluster  *cluster.Cluster
	Scope    *Scope
	Variant  string
	Severity report.Severity
	// Nodes are where the cause is, and Services what it breaks.
	Nodes    []*cluster.Node
	Services []string
	// Diagnostics has one example of each way in which the cause shows, the most telling first.
	Diagnostics []*Diagnostic
	// Related are all the groups of its analyzer, itself included, in the order of the report.
	Related []*Group

	analyzer  *Analyzer
	ignored   bool
	undecided bool
	// connections are the indexes of those that it explains.
	connections []int
	obstacles   obstacles
	// seen has the nodes, Services and kinds of diagnostic that are already in it.
	seen map[any]bool
}

// groupKey is equal for the diagnostics of one group.
type groupKey struct {
	analyzer *Analyzer
	variant  string
	outdated string
	ignored  bool
}

// First returns the most telling diagnostic.
func (g *Group) First() *Diagnostic { return g.Diagnostics[0] }

// add puts a diagnostic in its group, and returns the group.
func (d *driver) add(diagnostic *Diagnostic) *Group {
	analyzer, service := diagnostic.analyzer, diagnostic.service()
	if analyzer.Transient && diagnostic.Severity != report.Info {
		diagnostic.outdated = d.whyOutdated(diagnostic)
	}
	if diagnostic.outdated != "" {
		diagnostic.AsSuspicion()
	}
	ignored := d.ignore != nil && d.ignore(analyzer.ID, service)
	key := groupKey{analyzer, diagnostic.Variant, diagnostic.outdated, ignored}
	group := d.byKey[key]
	if group == nil {
		group = &Group{
			Cluster: d.scope.Cluster, Scope: d.scope, Variant: key.variant,
			analyzer: analyzer, ignored: ignored, obstacles: obstacles{},
		}
		d.byKey[key] = group
		d.groups = append(d.groups, group)
	}
	group.add(diagnostic, service)
	return group
}

// Rules and API objects that were read at different moments may disagree in a sound cluster.
const (
	changedMeanwhile = "The Service changed while the nodes were read, so this may only be a rollout. Check again."
	changedSince     = "The Service has changed since these rules were listed, so the node may be up to date by now. Collect again."
)

// whyOutdated says why a disagreement between rules and API objects may be no fault, or returns "".
func (d *driver) whyOutdated(diagnostic *Diagnostic) string {
	c := d.scope.Cluster
	if c.Objects.Changing[diagnostic.service()] {
		return changedMeanwhile
	}
	if port := diagnostic.port(); port != nil && diagnostic.Node != nil && c.DumpsPredate(diagnostic.Node, port.Service) {
		return changedSince
	}
	return ""
}

// add ignores a diagnostic that is milder than the group.
func (g *Group) add(diagnostic *Diagnostic, service string) {
	if rank(diagnostic.Severity) > rank(g.Severity) {
		g.raiseTo(diagnostic.Severity)
	}
	if diagnostic.Severity != g.Severity {
		return
	}
	g.undecided = g.undecided || diagnostic.Undecided
	if diagnostic.Node != nil && g.isNew(diagnostic.Node) {
		g.Nodes = append(g.Nodes, diagnostic.Node)
	}
	if service != "" && g.isNew(service) {
		g.Services = append(g.Services, service)
	}
	g.keep(diagnostic)
}

// raiseTo starts the group anew at a higher severity. Of the milder diagnostics
// it keeps the stopped packets, which the fix must still let through.
func (g *Group) raiseTo(severity report.Severity) {
	g.Severity, g.undecided = severity, false
	g.Nodes, g.Services = nil, nil
	g.seen = map[any]bool{}
	g.Diagnostics = slices.DeleteFunc(g.Diagnostics, func(old *Diagnostic) bool { return old.Pass == nil || old.Pass.Path.Stop == nil })
	for _, milder := range g.Diagnostics {
		milder.Severity, milder.Evidence = "", nil
	}
}

func (g *Group) isNew(key any) bool {
	known := g.seen[key]
	g.seen[key] = true
	return !known
}

// diagnosticKey is equal for two diagnostics that tell the same and need the same fix.
type diagnosticKey struct {
	node       *cluster.Node
	evidence   report.Evidence
	note       string
	command    Command
	onlyForFix bool

	outside, fromPod bool
	frontend         cluster.FrontendKind
	traffic          change.Traffic
	place            packet.Place
}

// keep holds on to a diagnostic, unless one that shows the same is kept already.
func (g *Group) keep(diagnostic *Diagnostic) {
	key := diagnosticKey{node: diagnostic.Node, note: diagnostic.Note, onlyForFix: diagnostic.onlyForFix()}
	if len(diagnostic.Commands) > 0 {
		key.command = diagnostic.Commands[0]
	}
	if len(diagnostic.Evidence) > 0 {
		key.evidence = diagnostic.Evidence[0]
	}
	if pass := diagnostic.Pass; pass != nil {
		key.outside = pass.Conn.From.IsOutside()
		key.frontend = pass.Conn.Frontend.Kind
		if pass.MetObstacle() {
			key.traffic = pass.StoppedTraffic()
			key.place = pass.Path.Stop.Place
			key.fromPod = pass.StoppedFromPod()
		}
	}
	if g.isNew(key) {
		g.Diagnostics = append(g.Diagnostics, diagnostic)
	}
}
