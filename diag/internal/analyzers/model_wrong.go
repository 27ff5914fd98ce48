package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var modelWrong = analysis.Analyzer{
	ID:           "model-wrong",
	CheckCluster: checkModelWrong,
	Describe:     describeModelWrong,
}

// checkModelWrong reports real connections that worked where the simulation says that none can.
func checkModelWrong(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, probe := range scope.Probes {
		if probe.Observed.OK > 0 && !probe.MayConnect {
			found = append(found, probeDiagnostic(probe, report.Warning).AsSuspicion())
		}
	}
	for _, a := range scope.Attempts {
		sureToFail := a.ClientKnown && a.Frontend.Proxied() && a.Predicted.Failing() == 1
		if a.Observed == report.OK && sureToFail {
			found = append(found, a.Diagnostic().AsSuspicion())
		}
	}
	return found
}

func describeModelWrong(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("the model is wrong: real connections to %s work where they fail in simulation", group.ServiceList())
	return summary, []string{"Do not trust the other findings about these addresses. " +
		"Unless the rules have just changed, or a NAT or proxy lies on the way, " +
		"this is a bug: please report it, with the bundle from `collect --mask`."}
}
