package cause

import (
	"context"
	"maps"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// verifyFix returns the first remedy that works in the model, by running its
// printed commands. One that cannot be applied, or does not help, is not shown.
// A remedy of kubectl commands cannot be tried, and is shown as untried.
func (d *diagnosis) verifyFix(ctx context.Context, group *Group, remedies []SuggestedFix) *report.Fix {
	for _, suggested := range remedies {
		if len(suggested.Commands) == 0 || slices.ContainsFunc(suggested.Commands, func(command Command) bool { return command.Run == "" }) {
			continue
		}
		fix := &report.Fix{Persist: suggested.Persist, Opens: suggested.Opens}
		for _, command := range suggested.Commands {
			printed := report.Command{Run: command.Run, Undo: command.Undo, Permanent: command.Permanent}
			if command.Node != nil {
				printed.Node = command.Node.Name
			}
			if !slices.Contains(fix.Commands, printed) {
				fix.Commands = append(fix.Commands, printed)
			}
		}
		change.Order(fix.Commands)
		if suggested.Commands[0].Node == nil {
			return fix
		}
		if mended := d.apply(fix.Commands); mended != nil && d.removes(ctx, group, mended) && d.keepsPolicies(ctx, group, mended) {
			fix.Simulated = true
			return fix
		}
	}
	return nil
}

func (d *diagnosis) apply(commands []report.Command) *cluster.Cluster {
	mended := d.Scope.Cluster
	for _, command := range commands {
		var err error
		if mended, err = change.Apply(mended, d.Scope.Cluster.Node(command.Node), command.Run); err != nil {
			return nil
		}
	}
	return mended
}

// obstacles returns those of all cases but the ones that skip names.
func (d *diagnosis) obstacles(skip func(*Group) bool) map[sim.Obstacle]bool {
	lifted := map[sim.Obstacle]bool{}
	for _, other := range d.groups {
		if !skip(other) {
			maps.Copy(lifted, other.obstacles)
		}
	}
	return lifted
}

// removes reports whether the case's connections now work, apart from what
// other findings already say. Their obstacles are lifted, to see this fix alone.
func (d *diagnosis) removes(ctx context.Context, group *Group, mended *cluster.Cluster) bool {
	gone := true
	same := func(analyzer *Analyzer, diagnostic *Diagnostic) bool {
		return analyzer == group.analyzer && diagnostic.Variant == group.Variant
	}
	lifted := d.obstacles(func(other *Group) bool { return other.analyzer == group.analyzer && other.Variant == group.Variant })
	d.judgeAll(ctx, mended, group.connections, lifted, func(_ int, _ []Pass, verdicts []verdict) {
		for _, v := range verdicts {
			known := slices.ContainsFunc(d.groups, func(other *Group) bool { return other.analyzer == v.cause && other.Variant == v.Variant })
			harmless := v.Severity == report.Info || v.cause == &incompleteInput && v.Pass.Path.TentativeOutcome == report.OK
			if same(v.cause, v.Diagnostic) || !known && !harmless {
				gone = false
			}
		}
	})
	if group.analyzer.CheckCluster != nil {
		scope := *d.Scope
		scope.Cluster = mended
		gone = gone && !slices.ContainsFunc(group.analyzer.CheckCluster(&scope), func(diagnostic *Diagnostic) bool { return same(group.analyzer, diagnostic) })
	}
	return gone
}

// keepsPolicies reports whether all that a NetworkPolicy denies stays denied.
func (d *diagnosis) keepsPolicies(ctx context.Context, group *Group, mended *cluster.Cluster) bool {
	working := func(in *cluster.Cluster, connections []int, lifted map[sim.Obstacle]bool) (share float64) {
		d.judgeAll(ctx, in, connections, lifted, func(_ int, attempts []Pass, _ []verdict) {
			for _, pass := range attempts {
				if pass.Path.TentativeOutcome == report.OK {
					share += pass.Path.Share
				}
			}
		})
		return share
	}
	isPolicy := func(other *Group) bool { return other.analyzer == &networkPolicyBlocks }
	for _, denied := range d.groups {
		if !isPolicy(denied) {
			continue
		}
		before := working(d.Scope.Cluster, denied.connections, d.obstacles(isPolicy))
		after := working(mended, denied.connections, d.obstacles(func(other *Group) bool { return other == group || isPolicy(other) }))
		if after > before+1e-6 {
			return false
		}
	}
	return true
}
