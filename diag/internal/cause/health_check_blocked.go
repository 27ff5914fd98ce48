package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var healthCheckBlocked = Analyzer{
	ID:    "health-check-blocked",
	Title: "A load balancer cannot reach the healthCheckNodePort of a node that has a backend",
	Explanation: `With ´externalTrafficPolicy: Local´, a load balancer asks each node on ´healthCheckNodePort´ whether it runs a backend. Unlike a node port, this is a real socket of kube-proxy's, reached through INPUT, so a host firewall must allow it. If the check fails, the load balancer takes the node out, though the node port itself works.

Load balancers that announce an address from the nodes, such as MetalLB, do not use this port; ignore the finding there.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if pass.Conn.Frontend.Kind != cluster.HealthCheck || !pass.endedByRule() && !pass.endedBy(packet.PortClosed) {
			return nil
		}
		return pass.blameStop().as(pass.stopper().String())
	},
	Describe: func(group *Group) (string, []string) {
		a := group.First()
		details := []string{sentence(a.Stop.String())}
		if a.endedBy(packet.PortClosed) {
			details = append(details, "kube-proxy should listen there. "+group.proxyState())
		}
		if len(group.Services) > 1 {
			return fmt.Sprintf("the load balancers of %s cannot reach their health-check ports on %s", group.services(), group.nodes()), details
		}
		return fmt.Sprintf("the load balancer of %s cannot reach health-check port %d on %s", group.services(), a.Conn.To.Port(), group.nodes()), details
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		if !group.First().endedByRule() {
			return restartProxy(group)
		}
		return suggestRuleFixes(group)
	},
}
