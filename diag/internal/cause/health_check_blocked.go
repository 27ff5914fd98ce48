package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var healthCheckBlocked = Cause{
	ID:    "health-check-blocked",
	Title: "A load balancer cannot reach the healthCheckNodePort of a node that has a backend",
	Explanation: `With ´externalTrafficPolicy: Local´, a load balancer asks each node on ´healthCheckNodePort´ whether it runs a backend. Unlike a node port, this is a real socket of kube-proxy's, reached through INPUT, so a host firewall must allow it. If the check fails, the load balancer takes the node out, though the node port itself works.

Load balancers that announce an address from the nodes, such as MetalLB, do not use this port; ignore the finding there.`,

	Claim: func(a *Attempt) *Claim {
		if a.Conn.Offer.Kind != cluster.HealthCheck || !a.endedByRule() && !a.endedBy(packet.PortClosed) {
			return nil
		}
		return a.blameStop().as(a.stopper().String())
	},
	Tell: func(c *Case) (string, []string) {
		a := c.First()
		details := []string{sentence(a.Stop.String())}
		if a.endedBy(packet.PortClosed) {
			details = append(details, "kube-proxy should listen there. "+c.proxyState())
		}
		if len(c.Services) > 1 {
			return fmt.Sprintf("the load balancers of %s cannot reach their health-check ports on %s", c.services(), c.nodes()), details
		}
		return fmt.Sprintf("the load balancer of %s cannot reach health-check port %d on %s", c.services(), a.Conn.To.Port(), c.nodes()), details
	},
	Mend: func(c *Case) []Remedy {
		if !c.First().endedByRule() {
			return restartProxy(c)
		}
		return mendRules(c)
	},
}
