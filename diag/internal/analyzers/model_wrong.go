package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var modelWrong = analysis.Analyzer{
	ID: "model-wrong",

	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, p := range scope.Probes {
			if p.Observed.OK > 0 && !p.MayConnect {
				claims = append(claims, probeDiagnostic(p, report.Warning).AsSuspicion())
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("the model is wrong: real connections to %s work where they fail in simulation", group.ServiceList()),
			[]string{"Do not trust the other findings about these addresses. Unless the rules have just changed, or a NAT or proxy lies on the way, " +
				"this is a bug: please report it, with the bundle from `collect --mask`."}
	},
}
