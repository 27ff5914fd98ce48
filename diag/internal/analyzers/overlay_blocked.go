package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
)

var overlayBlocked = analysis.Analyzer{
	ID:           "overlay-blocked",
	CheckPath:    checkOverlayBlocked,
	HoldsFor:     analysis.SameClass,
	CheckCluster: findBlockedTunnels,
	Describe:     describeOverlayBlocked,
	SuggestFixes: suggestRuleFixes,
}

// checkOverlayBlocked reports a tunnel's outer packet that a rule stopped.
func checkOverlayBlocked(pass *analysis.Pass) *analysis.Diagnostic {
	if !pass.EndedByRule() || pass.Path.Stop.Tunnel == "" {
		return nil
	}
	return pass.BlameStop()
}

func describeOverlayBlocked(group *analysis.Group) (string, []string) {
	pass := group.First().Pass
	details := []string{"Pods on other nodes cannot be reached. The client sees a timeout."}
	if pass.StopOwner() == platform.Calico {
		details = append(details, "Calico takes tunnel packets only from the addresses it knows as nodes': check its IP autodetection.")
	}
	if owner := pass.StopOwner(); owner != nil && owner.RulesAdvice != "" {
		details = append(details, owner.RulesAdvice)
	}
	return fmt.Sprintf("%s %s in %s", group.NodesDo("blocks", "block"), stoppedWhat(group), sim.Where(pass.Path.Stop.Step)), details
}
