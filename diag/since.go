package diag

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analyzers"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/matrix"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/since"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// compareWithOlder makes the same check of opts.Since, and adds to the result how the two differ.
func compareWithOlder(
	ctx context.Context, result *report.Check, now *plan.Plan, diagnosis *analysis.Diagnosis, opts CheckOptions, ignore analysis.Ignored,
) error {
	older, err := opts.Since.cluster()
	if err != nil {
		return fmt.Errorf("--since: %w", err)
	}
	before := since.Checked{Cluster: older, Diagnosis: &analysis.Diagnosis{}}
	if asked, found := narrowedToInput(older, opts); found {
		before.Diagnosis, err = diagnoseOlder(ctx, older, now.Cluster, asked, ignore)
		if err != nil {
			return fmt.Errorf("--since: %w", err)
		}
	} else {
		result.Notes = append(result.Notes, "The older input lacks what was asked about, so every finding counts as new.")
	}
	comparison := since.Compare(before, since.Checked{Cluster: now.Cluster, Diagnosis: diagnosis}, focusOf(now, opts))
	result.Findings = comparison.Findings
	result.Resolved = comparison.Resolved
	result.Changes = comparison.Changes
	result.Notes = slices.Concat(comparison.Notes, result.Notes)
	return nil
}

// diagnoseOlder checks the older cluster, also at the addresses that work only in the newer.
func diagnoseOlder(
	ctx context.Context, older, newer *cluster.Cluster, opts CheckOptions, ignore analysis.Ignored,
) (*analysis.Diagnosis, error) {
	p, err := newPlan(older, newer, opts)
	if err != nil {
		return nil, err
	}
	m := matrix.Walk(ctx, p, nil)
	scope := scopeOf(p, opts)
	scope.Empty = m.Connections == 0
	scope.Plan = p
	diagnosis, err := analysis.Diagnose(ctx, analyzers.Suite, scope, m.ToExplain, ignore)
	if err == nil && opts.isOfWholeCluster() {
		addEssentials(ctx, p, diagnosis, ignore)
	}
	return diagnosis, err
}

// narrowedToInput drops the Services, nodes and clients that a cluster lacks, as an older one may.
// It reports false if that empties a list, because an empty list would ask about everything.
func narrowedToInput(c *cluster.Cluster, opts CheckOptions) (narrowed CheckOptions, found bool) {
	found = true
	present := func(names []string, only func(name []string) plan.Options) []string {
		kept := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			_, err := plan.New(c, only([]string{name}))
			return errors.Is(err, plan.ErrNotInInput)
		})
		if len(names) > 0 && len(kept) == 0 {
			found = false
		}
		return kept
	}
	opts.Services = present(opts.Services, func(name []string) plan.Options {
		return plan.Options{Services: name, Namespace: opts.Namespace}
	})
	opts.Nodes = present(opts.Nodes, func(name []string) plan.Options { return plan.Options{Nodes: name} })
	opts.From = present(opts.From, func(name []string) plan.Options { return plan.Options{From: name} })
	return opts, found
}

// focusOf says which API objects a check is about.
func focusOf(p *plan.Plan, opts CheckOptions) since.Focus {
	focus := since.Focus{Namespace: opts.Namespace, OnlyChecked: len(opts.Services) > 0}
	for _, target := range p.Targets {
		focus.Checked = append(focus.Checked, target.Describe().Service)
	}
	return focus
}
