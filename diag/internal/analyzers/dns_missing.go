package analyzers

import (
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// dnsMissing is the part of no-endpoints that is about a cluster with no Service for DNS.
// It is only a suspicion, as the kubelets may give pods a name server elsewhere.
var dnsMissing = analysis.Analyzer{
	ID: "no-endpoints",
	CheckCluster: func(scope *analysis.Scope) []*analysis.Diagnostic {
		if scope.Plan == nil || !scope.Plan.LacksDNS {
			return nil
		}
		return []*analysis.Diagnostic{analysis.New(report.Warning, nil).As("dns").AsSuspicion()}
	},
	Describe: func(*analysis.Group) (string, []string) {
		return "the input has no Service for cluster DNS, so DNS was not checked",
			[]string{"Unless the kubelets give pods a name server elsewhere, pods cannot look up any name."}
	},
	Next: func(*analysis.Group) []report.Command {
		return onKubectl(shellLine("kubectl", "get", "services", "-n", "kube-system", "-o", "wide"))
	},
}
