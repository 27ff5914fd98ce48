package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
)

var overlayBlocked = Analyzer{
	ID:    "overlay-blocked",
	Title: "A rule stops the tunnel's outer packet",
	Explanation: `Between nodes, pod traffic travels inside another packet: UDP for VXLAN, IP protocol 4 for IP-in-IP. That packet leaves one node through OUTPUT and enters the other through INPUT like any other. If a rule stops it, each node reaches only its own pods.

The client sees a timeout even if the rule rejects, because the refusal goes to the other node. The fix accepts the tunnel from the nodes' network only: it has no authentication.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.endedByRule() || pass.Stop.Tunnel == "" {
			return nil
		}
		return pass.blameStop()
	},
	Describe: func(group *Group) (string, []string) {
		details := []string{"Pods on other nodes cannot be reached. The client sees a timeout."}
		if group.First().stopper() == platform.Calico {
			details = append(details, "Calico takes tunnel packets only from the addresses it knows as nodes': check its IP autodetection.")
		}
		return fmt.Sprintf("%s %s in %s", group.nodesDo("blocks", "block"), group.stoppedWhat(), sim.Where(group.First().Stop.Step)), details
	},
	SuggestFixes: suggestRuleFixes,
}
