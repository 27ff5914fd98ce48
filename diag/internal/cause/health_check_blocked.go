package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var healthCheckBlocked = Analyzer{
	ID: "health-check-blocked",

	CheckPath: func(pass *Pass) *Diagnostic {
		if pass.Conn.Frontend.Kind != cluster.HealthCheck || !pass.EndedByRule() && !pass.EndedBy(packet.PortClosed) {
			return nil
		}
		return pass.BlameStop().As(pass.StopOwner().String())
	},
	Describe: func(group *Group) (string, []string) {
		a := group.First()
		details := []string{Sentence(a.Pass.Path.Stop.String())}
		if a.Pass.EndedBy(packet.PortClosed) {
			details = append(details, "kube-proxy should listen there. "+proxyState(group))
		}
		if len(group.Services) > 1 {
			return fmt.Sprintf("the load balancers of %s cannot reach their health-check ports on %s", group.ServiceList(), group.NodeList()), details
		}
		return fmt.Sprintf("the load balancer of %s cannot reach health-check port %d on %s", group.ServiceList(), a.Pass.Conn.To.Port(), group.NodeList()), details
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		if !group.First().Pass.EndedByRule() {
			return restartProxy(group)
		}
		return suggestRuleFixes(group)
	},
}
