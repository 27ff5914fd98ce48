package analysis

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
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
	// kinds counts those kinds.
	kinds int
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
	group := d.groupOf(diagnostic)
	if group.count(diagnostic) {
		group.keep(diagnostic)
	}
	return group
}

// groupOf returns the group of a diagnostic, which it makes a suspicion if it may be outdated.
func (d *driver) groupOf(diagnostic *Diagnostic) *Group {
	analyzer, service := diagnostic.analyzer, diagnostic.service()
	if analyzer.Transient && diagnostic.Severity != report.Info {
		diagnostic.outdated = d.whyOutdated(diagnostic)
	}
	if diagnostic.outdated != "" {
		diagnostic.AsSuspicion()
	}
	ignored := d.ignore.Has(analyzer.ID, service)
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

func (g *Group) explains(conn int) {
	if last := len(g.connections) - 1; last < 0 || g.connections[last] != conn {
		g.connections = append(g.connections, conn)
	}
}

// count adds a diagnostic's node and Service. It reports false, and adds nothing, if the group is graver.
func (g *Group) count(diagnostic *Diagnostic) bool {
	if rank(diagnostic.Severity) > rank(g.Severity) {
		g.raiseTo(diagnostic.Severity)
	}
	if diagnostic.Severity != g.Severity {
		return false
	}
	g.undecided = g.undecided || diagnostic.Undecided
	if diagnostic.Node != nil && g.isNew(diagnostic.Node) {
		g.Nodes = append(g.Nodes, diagnostic.Node)
	}
	if service := diagnostic.service(); service != "" && g.isNew(service) {
		g.Services = append(g.Services, service)
	}
	return true
}

// raiseTo starts the group anew at a higher severity. Of the milder diagnostics
// it keeps the stopped packets, which the fix must still let through.
func (g *Group) raiseTo(severity report.Severity) {
	g.Severity, g.undecided = severity, false
	g.Nodes, g.Services = nil, nil
	g.seen, g.kinds = map[any]bool{}, 0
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
	stoppedKind
}

// enoughKinds is how many kinds of diagnostic give a finding all the evidence that it can show.
const enoughKinds = 4 * MaxEvidence

// keep holds on to a diagnostic, unless one that shows the same, and as tellingly, is kept already.
func (g *Group) keep(diagnostic *Diagnostic) {
	key := diagnostic.key()
	if g.analyzer.HoldsFor == SameDNAT && g.kinds >= enoughKinds {
		key = diagnosticKey{note: diagnostic.Note} // the fix needs only the nodes
	}
	isNewKind := g.isNew(key)
	if isNewKind {
		g.kinds++
	}
	mayComeFirst := g.isNew(diagnostic.telling())
	if !isNewKind && !mayComeFirst {
		return
	}
	if pass := diagnostic.Pass; !mayComeFirst && g.analyzer.HoldsFor != OwnPath && pass != nil && !pass.MetObstacle() {
		// The hops are most of its memory, and there may be a diagnostic for each pair of nodes.
		diagnostic.Pass = &Pass{Cluster: pass.Cluster, Conn: pass.Conn, Path: new(*pass.Path)}
		diagnostic.Pass.Path.Hops = nil
	}
	g.Diagnostics = append(g.Diagnostics, diagnostic)
}

func (d *Diagnostic) key() diagnosticKey {
	key := diagnosticKey{node: d.Node, note: d.Note, onlyForFix: d.onlyForFix()}
	if len(d.Commands) > 0 {
		key.command = d.Commands[0]
	}
	if len(d.Evidence) > 0 {
		key.evidence = d.Evidence[0]
	}
	if pass := d.Pass; pass != nil && pass.MetObstacle() {
		key.stoppedKind = pass.stoppedKind()
	}
	return key
}
