package analysis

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

// finding puts a group into words, with the fix that works in the model.
func (d *driver) finding(ctx context.Context, g *Group) report.Finding {
	slices.SortFunc(g.Nodes, func(a, b *cluster.Node) int { return strings.Compare(a.Name, b.Name) })
	slices.Sort(g.Services)
	slices.SortStableFunc(g.Diagnostics, mostTellingFirst)
	f := report.Finding{
		ID: g.analyzer.ID, Severity: g.Severity, Undecided: g.undecided, Ignored: g.ignored,
		Nodes: g.nodeNames(), Services: append([]string{}, g.Services...), Evidence: g.evidence(),
	}
	f.Summary, f.Details = g.analyzer.Describe(g)
	first := g.First()
	if first.Pass != nil && g.analyzer != d.suite.IncompleteInput {
		path := first.Pass.Path
		f.Path = path.Summary(first.Pass.Conn)
		if path.Outcome == report.Unknown && path.Stop != nil && !first.Certain {
			f.Details = append(f.Details, Sentence(path.Reason()))
		}
	}
	if first.outdated == changedSince {
		// The analyzer's own advice would be about a fault that may not be there.
		f.Details = append(g.Notes(), changedSince)
		f.Next = []report.Command{{Run: "kubectl nodeport check"}}
		return f
	}
	if first.outdated != "" {
		f.Details = append(f.Details, first.outdated)
	}
	if g.analyzer.Next != nil {
		f.Next = g.analyzer.Next(g)
	}
	if g.analyzer.SuggestFixes != nil && !first.mayBeSound() {
		f.Fix = d.firstWorkingFix(ctx, g)
		if f.Fix == nil && first.Node != nil && g.Cluster.NoShell(first.Node) != "" {
			f.Details = append(f.Details, g.Cluster.NoShell(first.Node))
		}
	}
	return f
}

// mayBeSound reports whether better input could show that nothing is wrong. A fix
// for what may not be broken would do more harm than asking for that input.
func (d *Diagnostic) mayBeSound() bool {
	if d.outdated != "" {
		return true
	}
	if !d.Undecided || d.Pass == nil {
		return false
	}
	// No dump shows the order of two NAT chains, so no input could settle that.
	doubt := d.Pass.Path.Doubt
	return doubt != nil && doubt.Kind != packet.ChainOrder
}

func (g *Group) evidence() []report.Evidence {
	quotes := []report.Evidence{}
	for _, diagnostic := range g.Diagnostics {
		for _, e := range diagnostic.Evidence {
			if e.Text != "" && len(quotes) < MaxEvidence && !slices.Contains(quotes, e) {
				quotes = append(quotes, e)
			}
		}
	}
	return quotes
}

// gravestFirst orders findings. What the input lacks comes after all that it shows.
func (d *driver) gravestFirst(a, b *Group) int {
	return cmp.Or(
		TrueFirst(a.analyzer != d.suite.IncompleteInput, b.analyzer != d.suite.IncompleteInput),
		rank(b.Severity)-rank(a.Severity),
		TrueFirst(!a.undecided, !b.undecided),
	)
}

// telling is what makes a diagnostic a good example, the most important first.
type telling struct{ isCause, fromOutside, alone bool }

// telling prefers an outside client: that is the case people come with.
// Next, it prefers a path that no second fault cuts short.
func (d *Diagnostic) telling() telling {
	return telling{
		isCause:     !d.onlyForFix(),
		fromOutside: d.Pass != nil && d.Pass.Conn.From.IsOutside(),
		alone:       d.Pass == nil || !d.Pass.MetObstacle(),
	}
}

func mostTellingFirst(first, second *Diagnostic) int {
	a, b := first.telling(), second.telling()
	return cmp.Or(TrueFirst(a.isCause, b.isCause), TrueFirst(a.fromOutside, b.fromOutside), TrueFirst(a.alone, b.alone))
}

func rank(s report.Severity) int {
	return slices.Index([]report.Severity{report.Info, report.Warning, report.Error}, s)
}

// TrueFirst compares two values for a sort that puts true before false.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
