package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var healthCheckBlocked = analysis.Analyzer{
	ID: "health-check-blocked",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if pass.Conn.Frontend.Kind != cluster.HealthCheck || !pass.EndedByRule() && !pass.EndedBy(packet.PortClosed) {
			return nil
		}
		return pass.BlameStop().As(pass.StopOwner().String())
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a := group.First()
		details := []string{analysis.Sentence(a.Pass.Path.Stop.String())}
		if a.Pass.EndedBy(packet.PortClosed) {
			details = append(details, "kube-proxy should listen there. "+proxyState(group))
		}
		if len(group.Services) > 1 {
			return fmt.Sprintf("the load balancers of %s cannot reach their health-check ports on %s", group.ServiceList(), group.NodeList()), details
		}
		return fmt.Sprintf("the load balancer of %s cannot reach health-check port %d on %s", group.ServiceList(), a.Pass.Conn.To.Port(), group.NodeList()), details
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		if !group.First().Pass.EndedByRule() {
			return restartProxy(group)
		}
		return suggestRuleFixes(group)
	},
}
