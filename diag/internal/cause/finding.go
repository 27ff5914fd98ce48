package cause

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// MaxEvidence bounds a finding's quotes; one cause may be on every node.
const MaxEvidence = 12

const changedMeanwhile = "The Service changed while the nodes were read, so this may only be a rollout. Check again."

// finding puts a case into words, with the fix that works in the model.
func (d *diagnosis) finding(ctx context.Context, group *Group) report.Finding {
	slices.SortFunc(group.Nodes, func(a, b *cluster.Node) int { return strings.Compare(a.Name, b.Name) })
	slices.Sort(group.Services)
	slices.SortStableFunc(group.Diagnostics, mostTellingFirst)
	f := report.Finding{ID: group.analyzer.ID, Severity: group.Severity, Nodes: group.nodeNames(), Services: append([]string{}, group.Services...),
		Evidence: group.evidence(), Undecided: group.undecided, Ignored: group.ignored}
	f.Summary, f.Details = group.analyzer.Describe(group)
	first := group.First()
	if first.Pass != nil && group.analyzer != &incompleteInput {
		f.Path = first.Pass.Path.Summary(first.Pass.Conn)
		if first.Pass.Path.Outcome == report.Unknown && first.Pass.Path.Stop != nil && !first.Certain {
			f.Details = append(f.Details, Sentence(first.Pass.Path.Reason()))
		}
	}
	if first.changing {
		f.Details = append(f.Details, changedMeanwhile)
	}
	if group.analyzer.Next != nil {
		f.Next = group.analyzer.Next(group)
	}
	if group.analyzer.SuggestFixes != nil && !first.mayBeSound() {
		f.Fix = d.verifyFix(ctx, group, group.analyzer.SuggestFixes(group))
	}
	return f
}

// mayBeSound reports whether better input could clear the suspect. A fix for
// what may not be broken would do more harm than asking for that input.
func (c *Diagnostic) mayBeSound() bool {
	return c.changing || c.Undecided && c.Pass != nil && c.Pass.Path.Doubt != nil && c.Pass.Path.Doubt.Kind != packet.ChainOrder
}

func (group *Group) evidence() []report.Evidence {
	quotes := []report.Evidence{}
	for _, diagnostic := range group.Diagnostics {
		for _, e := range diagnostic.Evidence {
			if e.Text != "" && len(quotes) < MaxEvidence && !slices.Contains(quotes, e) {
				quotes = append(quotes, e)
			}
		}
	}
	return quotes
}

func gravestFirst(a, b *Group) int {
	return cmp.Or(
		trueFirst(a.analyzer != &incompleteInput, b.analyzer != &incompleteInput),
		rank(b.Severity)-rank(a.Severity),
		trueFirst(!a.undecided, !b.undecided),
	)
}

// mostTellingFirst prefers an outside client: that is the case people come with.
// Next, it prefers a path that no second fault cuts short.
func mostTellingFirst(a, b *Diagnostic) int {
	outside := func(c *Diagnostic) bool { return c.Pass != nil && c.Pass.Conn.From.IsOutside() }
	alone := func(c *Diagnostic) bool { return c.Pass == nil || !c.Pass.MetObstacle() }
	return cmp.Or(trueFirst(!a.onlyForFix(), !b.onlyForFix()), trueFirst(outside(a), outside(b)), trueFirst(alone(a), alone(b)))
}

func rank(s report.Severity) int {
	return slices.Index([]report.Severity{report.Info, report.Warning, report.Error}, s)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
