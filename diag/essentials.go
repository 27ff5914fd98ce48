package diag

import (
	"context"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analyzers"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/matrix"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file looks at DNS and the API Service when the scope leaves them out.
// Their faults are worth a word, and never change the exit status.

// isOfWholeCluster reports whether no option narrows the check to some Services or clients.
func (o CheckOptions) isOfWholeCluster() bool {
	return len(o.Services) == 0 && len(o.From) == 0 && o.Namespace == ""
}

// addEssentials adds to a plan's findings what certainly fails of DNS and the API Service.
func addEssentials(ctx context.Context, p *plan.Plan, to *analysis.Diagnosis, ignore analysis.Ignored) {
	essentials := p.Essentials()
	if len(essentials.Targets) == 0 {
		return
	}
	// With no entry nodes in the scope, the analyzers do not repeat what they have said of the nodes.
	scope := &analysis.Scope{Cluster: p.Cluster}
	for _, t := range essentials.Targets {
		scope.Ports = append(scope.Ports, t.Port)
	}
	diagnosis, err := analysis.Diagnose(ctx, analyzers.Suite, scope, matrix.Walk(ctx, essentials, nil).ToExplain, ignore)
	if err != nil {
		return // it was interrupted, which the caller sees too
	}
	inScope := len(to.Findings)
	for index, fault := range diagnosis.Findings {
		if fault.Severity != report.Error || fault.Ignored {
			continue
		}
		broken := nameEssentials(fault.Services)
		if i := slices.IndexFunc(to.Findings[:inScope], func(f report.Finding) bool { return sameCause(&f, &fault) }); i >= 0 {
			to.Findings[i].Details = append(to.Findings[i].Details, "The same cause breaks "+broken+" for pods.")
			continue
		}
		fault.Severity, fault.OutOfScope = report.Warning, true
		fault.Details = append(fault.Details, "This breaks "+broken+" for pods. It sets no exit status here; with --scope cluster it does.")
		to.Findings = append(to.Findings, fault)
		to.Variants = append(to.Variants, diagnosis.Variants[index])
	}
}

// sameCause reports whether two findings are of one kind, and on a common node.
func sameCause(a, b *report.Finding) bool {
	return a.ID == b.ID && slices.ContainsFunc(a.Nodes, func(node string) bool { return slices.Contains(b.Nodes, node) })
}

func nameEssentials(services []string) string {
	var names []string
	const apiService = "default/kubernetes"
	if slices.ContainsFunc(services, func(service string) bool { return service != apiService }) {
		names = append(names, "DNS")
	}
	if slices.Contains(services, apiService) {
		names = append(names, "the API Service")
	}
	return english.List(names, len(names))
}
