package analysis

import (
	"context"
	"maps"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// firstWorkingFix returns the first suggested fix that works in the model, or nil.
// A fix that the model can neither bear out nor rule out is returned as not simulated.
func (d *driver) firstWorkingFix(ctx context.Context, g *Group) *report.Fix {
	for _, suggested := range g.analyzer.SuggestFixes(g) {
		fix := suggested.printable()
		nodes := suggested.nodes()
		if fix == nil || slices.ContainsFunc(nodes, func(n *cluster.Node) bool { return g.Cluster.NoShell(n) != "" }) {
			continue
		}
		// Package change knows which of kubectl's restarts it can predict.
		if suggested.Commands[0].Node == nil {
			if d.tryKubectlFix(ctx, g, fix) {
				return fix
			}
			continue
		}
		if suggested.NotSimulated {
			return fix
		}
		if d.verifyFix(ctx, g, fix.Commands) {
			// What a damaged listing lacks could undo the fix, so there the trial proves nothing.
			fix.Simulated = !slices.ContainsFunc(nodes, g.Cluster.IsCutOff)
			return fix
		}
	}
	return nil
}

// nodes returns the nodes on which the fix has commands.
func (s *SuggestedFix) nodes() []*cluster.Node {
	nodes := map[*cluster.Node]bool{}
	for _, command := range s.Commands {
		if command.Node != nil {
			nodes[command.Node] = true
		}
	}
	return slices.Collect(maps.Keys(nodes))
}

// printable returns the fix as reports have it, or nil if a command could not be written.
func (s *SuggestedFix) printable() *report.Fix {
	if len(s.Commands) == 0 {
		return nil
	}
	fix := &report.Fix{Persist: s.Persist, Opens: s.Opens}
	listed := map[Command]bool{}
	for _, command := range s.Commands {
		if command.Run == "" {
			return nil
		}
		printed := report.Command{Run: command.Run, Undo: command.Undo, Permanent: command.Permanent}
		if command.Node != nil {
			printed.Node = command.Node.Name
		}
		if !listed[command] {
			listed[command] = true
			fix.Commands = append(fix.Commands, printed)
		}
	}
	change.Order(fix.Commands)
	return fix
}

// verifyFix applies the very lines that will be printed to a copy of the model,
// and reports whether they remove the failure and undo no NetworkPolicy.
func (d *driver) verifyFix(ctx context.Context, g *Group, commands []report.Command) bool {
	fixed := d.scope.Cluster
	for _, command := range commands {
		var err error
		if fixed, err = change.Apply(fixed, fixed.Node(command.Node), command.Run); err != nil {
			return false
		}
	}
	return d.removesCause(ctx, g, fixed) && d.keepsPolicies(ctx, g, fixed)
}

// obstaclesExcept returns the obstacles of all groups but those that skip names.
func (d *driver) obstaclesExcept(skip func(*Group) bool) obstacles {
	all := obstacles{}
	for _, other := range d.groups {
		if !skip(other) {
			maps.Copy(all, other.obstacles)
		}
	}
	return all
}

// is reports whether the group is of that analyzer and variant.
func (g *Group) is(analyzer *Analyzer, variant string) bool {
	return g.analyzer == analyzer && g.Variant == variant
}

// removesCause reports whether the group's connections now work, apart from what other
// findings already say. Their obstacles are bypassed, to see the effect of this fix alone.
func (d *driver) removesCause(ctx context.Context, g *Group, fixed *cluster.Cluster) bool {
	gone := true
	bypass := d.obstaclesExcept(func(other *Group) bool { return other.is(g.analyzer, g.Variant) })
	isLeft := func(left *Diagnostic) bool { return g.is(left.analyzer, left.Variant) || d.isNewFault(left) }
	trial, stop := context.WithCancel(ctx)
	defer stop()
	d.judgeAll(trial, fixed, g.connections, bypass, func(_ int, j *judgement) {
		if j.has(isLeft) {
			gone = false
			stop()
		}
	})
	if !gone || g.analyzer.CheckCluster == nil {
		return gone
	}
	scope := *d.scope
	scope.Cluster = fixed
	return !slices.ContainsFunc(g.analyzer.CheckCluster(&scope), func(left *Diagnostic) bool { return left.Variant == g.Variant })
}

// isNewFault reports whether a diagnostic of the fixed cluster tells of a failure that no finding has.
func (d *driver) isNewFault(found *Diagnostic) bool {
	worksAsFarAsShown := found.analyzer == d.suite.IncompleteInput && found.Pass.Path.TentativeOutcome == report.OK
	if found.Severity == report.Info || worksAsFarAsShown {
		return false
	}
	return !slices.ContainsFunc(d.groups, func(known *Group) bool { return known.is(found.analyzer, found.Variant) })
}

// keepsPolicies reports whether all that a NetworkPolicy denies stays denied.
func (d *driver) keepsPolicies(ctx context.Context, g *Group, fixed *cluster.Cluster) bool {
	isPolicy := func(other *Group) bool { return other.analyzer == d.suite.NetworkPolicy }
	isPolicyOrFixed := func(other *Group) bool { return other == g || isPolicy(other) }
	for _, denied := range d.groups {
		if !isPolicy(denied) {
			continue
		}
		before := d.workingShare(ctx, d.scope.Cluster, denied.connections, d.obstaclesExcept(isPolicy))
		after := d.workingShare(ctx, fixed, denied.connections, d.obstaclesExcept(isPolicyOrFixed))
		if after > before+1e-6 {
			return false
		}
	}
	return true
}

// workingShare sums the shares of the connections' paths that get through.
func (d *driver) workingShare(ctx context.Context, c *cluster.Cluster, connections []int, bypass obstacles) (share float64) {
	d.judgeAll(ctx, c, connections, bypass, func(_ int, j *judgement) { share += j.workingShare })
	return share
}
