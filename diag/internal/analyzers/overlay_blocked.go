package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
)

var overlayBlocked = analysis.Analyzer{
	ID: "overlay-blocked",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if !pass.EndedByRule() || pass.Path.Stop.Tunnel == "" {
			return nil
		}
		return pass.BlameStop()
	},
	Describe: func(group *analysis.Group) (string, []string) {
		details := []string{"Pods on other nodes cannot be reached. The client sees a timeout."}
		if group.First().Pass.StopOwner() == platform.Calico {
			details = append(details, "Calico takes tunnel packets only from the addresses it knows as nodes': check its IP autodetection.")
		}
		return fmt.Sprintf("%s %s in %s", group.NodesDo("blocks", "block"), stoppedWhat(group), sim.Where(group.First().Pass.Path.Stop.Step)), details
	},
	SuggestFixes: suggestRuleFixes,
}
