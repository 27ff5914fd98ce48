// Package since compares two checks of one cluster. It says which findings are new, old
// or resolved, and what has changed, in a person's words.
//
// Each file compares one subject, such as routes or Services, and adds changes. Changes
// with the same words are merged, and rank.go puts the likeliest cause of a new finding
// first. A subject is compared only where both inputs show it: what is not shown is not gone.
package since

import (
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Checked is a cluster, and what a check found in it.
type Checked struct {
	Cluster   *cluster.Cluster
	Diagnosis *analysis.Diagnosis
}

// Focus says which API objects a check is about. Changes to others are left out.
type Focus struct {
	// Namespace is "" for all.
	Namespace string
	// Checked are the Services that the check dials, as NAMESPACE/NAME.
	Checked []string
	// OnlyChecked says that Services were named, so that no others matter.
	OnlyChecked bool
}

func (f *Focus) hasService(s *cluster.Service) bool {
	inNamespace := f.Namespace == "" || f.Namespace == s.Namespace
	if inNamespace && !f.OnlyChecked {
		return true
	}
	return slices.Contains(f.Checked, s.String())
}

func (f *Focus) hasNamespace(namespace string) bool {
	if f.Namespace == namespace || (f.Namespace == "" && !f.OnlyChecked) {
		return true
	}
	return slices.ContainsFunc(f.Checked, func(name string) bool { return strings.HasPrefix(name, namespace+"/") })
}

// Comparison is the result. Its lists of findings and changes are never nil.
type Comparison struct {
	// Findings are those of the newer check, in their order, each marked as new or old.
	Findings, Resolved []report.Finding
	Changes            []report.Change
	// Notes say what could not be compared.
	Notes []string
}

// comparer holds the two clusters.
type comparer struct {
	before, now *cluster.Cluster
	focus       Focus
	// services are those in focus that both clusters have.
	services []servicePair
}

// Compare compares an older check with a newer one.
func Compare(before, now Checked, focus Focus) Comparison {
	c := &comparer{before: before.Cluster, now: now.Cluster, focus: focus}
	c.pairServices()
	nodes := c.pairNodes()
	parallel.Each(len(nodes), func(i int) { nodes[i].compare() })

	var result Comparison
	var unsettled []report.Finding
	result.Findings = markFindings(before.Diagnosis, now.Diagnosis, nodes)
	result.Resolved, unsettled = c.goneFindings(before.Diagnosis, now.Diagnosis, nodes)

	changes := slices.Concat(c.nodeChanges(nodes), c.serviceChanges(), c.policyChanges(), c.ingressChanges(), c.gatewayChanges())
	for _, pair := range nodes {
		changes = append(changes, pair.changes...)
	}
	result.Changes = []report.Change{}
	changes = rank(merge(changes), result.Findings, result.Resolved)
	for _, change := range changes {
		result.Changes = append(result.Changes, change.report())
	}
	result.Notes = c.notes(nodes, unsettled)
	for _, f := range result.Findings {
		if f.Change == report.New && f.Severity == report.Error && bestExplanation(changes, f) == nil {
			result.Notes = append(result.Notes, "No change was found on the nodes or Services of this new failure: "+f.Summary+".")
		}
	}
	return result
}

func (c *comparer) notes(nodes []*nodePair, unsettled []report.Finding) (notes []string) {
	if len(nodes) == 0 {
		notes = append(notes, "The two inputs name no node in common. They may be of different clusters, or one may be masked.")
	}
	var partly []string
	for _, pair := range nodes {
		if pair.partly {
			partly = append(partly, pair.now.Name)
		}
	}
	if len(partly) > 0 {
		notes = append(notes, "The two inputs do not show the rules of "+analysis.List(partly)+" alike, so a change there may be missed.")
	}
	for _, f := range unsettled {
		notes = append(notes, "The newer input does not show whether this is resolved: "+f.Summary+".")
	}
	return notes
}
