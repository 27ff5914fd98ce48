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

// prove returns the first remedy that works in the model, by running its
// printed commands. One that cannot be applied, or does not help, is not shown.
// A remedy of kubectl commands cannot be tried, and is shown as untried.
func (d *diagnosis) prove(ctx context.Context, c *Case, remedies []Remedy) *report.Fix {
	for _, r := range remedies {
		if len(r.Commands) == 0 || slices.ContainsFunc(r.Commands, func(command Command) bool { return command.Run == "" }) {
			continue
		}
		fix := &report.Fix{Persist: r.Persist, Opens: r.Opens}
		for _, command := range r.Commands {
			printed := report.Command{Run: command.Run, Undo: command.Undo, Permanent: command.Permanent}
			if command.Node != nil {
				printed.Node = command.Node.Name
			}
			if !slices.Contains(fix.Commands, printed) {
				fix.Commands = append(fix.Commands, printed)
			}
		}
		change.Order(fix.Commands)
		if r.Commands[0].Node == nil {
			return fix
		}
		if mended := d.apply(fix.Commands); mended != nil && d.removes(ctx, c, mended) && d.keepsPolicies(ctx, c, mended) {
			fix.Simulated = true
			return fix
		}
	}
	return nil
}

func (d *diagnosis) apply(commands []report.Command) *cluster.Cluster {
	mended := d.Cluster
	for _, command := range commands {
		var err error
		if mended, err = change.Apply(mended, d.Node(command.Node), command.Run); err != nil {
			return nil
		}
	}
	return mended
}

// obstacles returns those of all cases but the ones that skip names.
func (d *diagnosis) obstacles(skip func(*Case) bool) map[sim.Obstacle]bool {
	lifted := map[sim.Obstacle]bool{}
	for _, other := range d.cases {
		if !skip(other) {
			maps.Copy(lifted, other.obstacles)
		}
	}
	return lifted
}

// removes reports whether the case's connections now work, apart from what
// other findings already say. Their obstacles are lifted, to see this fix alone.
func (d *diagnosis) removes(ctx context.Context, c *Case, mended *cluster.Cluster) bool {
	gone := true
	same := func(cause *Cause, found *Claim) bool { return cause == c.cause && found.Variant == c.Variant }
	lifted := d.obstacles(func(other *Case) bool { return other.cause == c.cause && other.Variant == c.Variant })
	d.judgeAll(ctx, mended, c.connections, lifted, func(_ int, _ []Attempt, verdicts []verdict) {
		for _, v := range verdicts {
			known := slices.ContainsFunc(d.cases, func(other *Case) bool { return other.cause == v.cause && other.Variant == v.Variant })
			harmless := v.Severity == report.Info || v.cause == &incompleteInput && v.Reading == report.OK
			if same(v.cause, v.Claim) || !known && !harmless {
				gone = false
			}
		}
	})
	if c.cause.Inspect != nil {
		scope := *d.Scope
		scope.Cluster = mended
		gone = gone && !slices.ContainsFunc(c.cause.Inspect(&scope), func(found *Claim) bool { return same(c.cause, found) })
	}
	return gone
}

// keepsPolicies reports whether all that a NetworkPolicy denies stays denied.
func (d *diagnosis) keepsPolicies(ctx context.Context, c *Case, mended *cluster.Cluster) bool {
	working := func(in *cluster.Cluster, connections []int, lifted map[sim.Obstacle]bool) (share float64) {
		d.judgeAll(ctx, in, connections, lifted, func(_ int, attempts []Attempt, _ []verdict) {
			for _, a := range attempts {
				if a.Reading == report.OK {
					share += a.Share
				}
			}
		})
		return share
	}
	isPolicy := func(other *Case) bool { return other.cause == &networkPolicyBlocks }
	for _, denied := range d.cases {
		if !isPolicy(denied) {
			continue
		}
		before := working(d.Cluster, denied.connections, d.obstacles(isPolicy))
		after := working(mended, denied.connections, d.obstacles(func(other *Case) bool { return other == c || isPolicy(other) }))
		if after > before+1e-6 {
			return false
		}
	}
	return true
}
