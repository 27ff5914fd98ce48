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

// maxEvidence bounds a finding's quotes; one cause may be on every node.
const maxEvidence = 12

const changedMeanwhile = "The Service changed while the nodes were read, so this may only be a rollout. Check again."

// finding puts a case into words, with the fix that works in the model.
func (d *diagnosis) finding(ctx context.Context, c *Case) report.Finding {
	slices.SortFunc(c.Nodes, func(a, b *cluster.Node) int { return strings.Compare(a.Name, b.Name) })
	slices.Sort(c.Services)
	slices.SortStableFunc(c.Claims, mostTellingFirst)
	f := report.Finding{ID: c.cause.ID, Severity: c.Severity, Nodes: c.nodeNames(), Services: append([]string{}, c.Services...),
		Evidence: c.evidence(), Undecided: c.undecided, Ignored: c.ignored}
	f.Summary, f.Details = c.cause.Tell(c)
	first := c.First()
	if first.Attempt != nil && c.cause != &incompleteInput {
		f.Path = first.Summary(first.Conn)
		if first.Outcome == report.Unknown && first.Stop != nil && !first.Certain {
			f.Details = append(f.Details, sentence(first.Reason()))
		}
	}
	if first.changing {
		f.Details = append(f.Details, changedMeanwhile)
	}
	if c.cause.Next != nil {
		f.Next = c.cause.Next(c)
	}
	if c.cause.Mend != nil && !first.mayBeSound() {
		f.Fix = d.prove(ctx, c, c.cause.Mend(c))
	}
	return f
}

// mayBeSound reports whether better input could clear the suspect. A fix for
// what may not be broken would do more harm than asking for that input.
func (c *Claim) mayBeSound() bool {
	return c.changing || c.Undecided && c.Attempt != nil && c.Doubt != nil && c.Doubt.Kind != packet.ChainOrder
}

func (c *Case) evidence() []report.Evidence {
	quotes := []report.Evidence{}
	for _, found := range c.Claims {
		for _, e := range found.Evidence {
			if e.Text != "" && len(quotes) < maxEvidence && !slices.Contains(quotes, e) {
				quotes = append(quotes, e)
			}
		}
	}
	return quotes
}

func gravestFirst(a, b *Case) int {
	return cmp.Or(
		trueFirst(a.cause != &incompleteInput, b.cause != &incompleteInput),
		rank(b.Severity)-rank(a.Severity),
		trueFirst(!a.undecided, !b.undecided),
	)
}

// mostTellingFirst prefers an outside client: that is the case people come with.
// Next, it prefers a path that no second fault cuts short.
func mostTellingFirst(a, b *Claim) int {
	outside := func(c *Claim) bool { return c.Attempt != nil && c.Conn.From.IsOutside() }
	alone := func(c *Claim) bool { return c.Attempt == nil || !c.metObstacle() }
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
