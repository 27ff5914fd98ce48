package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var healthCheckBlocked = analysis.Analyzer{
	ID:           "health-check-blocked",
	CheckPath:    checkHealthCheckBlocked,
	Describe:     describeHealthCheckBlocked,
	SuggestFixes: suggestHealthCheckFixes,
}

// checkHealthCheckBlocked reports a health-check node port that is filtered or closed.
// The variant is the rule's owner, because each owner needs other commands.
func checkHealthCheckBlocked(pass *analysis.Pass) *analysis.Diagnostic {
	blocked := pass.EndedByRule() || pass.EndedBy(packet.PortClosed)
	if pass.Conn.Frontend.Kind != cluster.HealthCheck || !blocked {
		return nil
	}
	return pass.BlameStop().As(pass.StopOwner().String())
}

func describeHealthCheckBlocked(group *analysis.Group) (string, []string) {
	pass := group.First().Pass
	details := []string{analysis.Sentence(pass.Path.Stop.String())}
	if pass.EndedBy(packet.PortClosed) {
		details = append(details, "kube-proxy should listen there. "+describeProxyPod(group))
	}
	services, nodes := group.ServiceList(), group.NodeList()
	if len(group.Services) > 1 {
		return fmt.Sprintf("the load balancers of %s cannot reach their health-check ports on %s", services, nodes), details
	}
	return fmt.Sprintf("the load balancer of %s cannot reach health-check port %d on %s", services, pass.Conn.To.Port(), nodes), details
}

// suggestHealthCheckFixes opens a filtered port, or restarts kube-proxy if it does not listen.
func suggestHealthCheckFixes(group *analysis.Group) []analysis.SuggestedFix {
	if group.First().Pass.EndedByRule() {
		return suggestRuleFixes(group)
	}
	return suggestProxyRestart(group)
}
