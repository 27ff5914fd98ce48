package since

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// markFindings returns the newer findings, each marked as new or old.
func markFindings(before, now *analysis.Diagnosis, nodes []*nodePair) []report.Finding {
	marked := slices.Clone(now.Findings)
	for i := range marked {
		f := &marked[i]
		var knownNodes, knownServices []string
		known := false
		for _, old := range sameCause(before, f.ID, now.Variants[i]) {
			// What was only a note or a suspicion does not excuse an error.
			if gravity(old) >= gravity(*f) {
				known = true
				knownNodes = append(knownNodes, currentNames(old.Nodes, nodes)...)
				knownServices = append(knownServices, old.Services...)
			}
		}
		f.Change = report.New
		if known && len(without(f.Nodes, knownNodes)) == 0 && len(without(f.Services, knownServices)) == 0 {
			f.Change = report.Old
		}
	}
	return marked
}

// goneFindings returns the older findings of which nothing is left. Those that
// the newer input could not show are unsettled, and not resolved.
func (c *comparer) goneFindings(before, now *analysis.Diagnosis, nodes []*nodePair) (resolved, unsettled []report.Finding) {
	resolved = []report.Finding{}
	for i, old := range before.Findings {
		oldNodes := currentNames(old.Nodes, nodes)
		remains := slices.ContainsFunc(sameCause(now, old.ID, before.Variants[i]), func(f report.Finding) bool {
			return mayOverlap(oldNodes, f.Nodes) && mayOverlap(old.Services, f.Services)
		})
		switch {
		case remains:
		case c.mayBeHidden(old, oldNodes, now.Findings):
			unsettled = append(unsettled, old)
		default:
			resolved = append(resolved, asResolved(old))
		}
	}
	return resolved, unsettled
}

// mayBeHidden reports whether an older finding may be gone only because the newer input shows less.
func (c *comparer) mayBeHidden(old report.Finding, oldNodes []string, current []report.Finding) bool {
	for _, name := range oldNodes {
		n := c.now.Node(name)
		hasLeft := n == nil && c.now.Objects.Listed["Node"]
		notRead := n == nil || n.Saved == nil
		if was := c.before.Node(name); was != nil && was.Saved != nil && notRead && !hasLeft {
			return true
		}
	}
	return !old.Undecided && slices.ContainsFunc(current, func(f report.Finding) bool {
		return f.Undecided && mayOverlap(oldNodes, f.Nodes) && mayOverlap(old.Services, f.Services)
	})
}

// asResolved drops the advice, which is of no use any more.
func asResolved(f report.Finding) report.Finding {
	f.Fix = nil
	f.Next = nil
	f.Evidence = slices.Clone(f.Evidence)
	for i, e := range f.Evidence {
		f.Evidence[i] = older(e)
	}
	return f
}

func sameCause(d *analysis.Diagnosis, id, variant string) (found []report.Finding) {
	for i, f := range d.Findings {
		if f.ID == id && d.Variants[i] == variant {
			found = append(found, f)
		}
	}
	return found
}

// gravity orders findings by severity, and within one puts what is certain above what is suspected.
func gravity(f report.Finding) int {
	level := 2 * slices.Index([]report.Severity{report.Info, report.Warning, report.Error}, f.Severity)
	if !f.Undecided {
		level++
	}
	return level
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(item string) bool { return slices.Contains(b, item) })
}

// mayOverlap takes an empty list to stand for any node or Service.
func mayOverlap(a, b []string) bool { return len(a) == 0 || len(b) == 0 || overlap(a, b) }
