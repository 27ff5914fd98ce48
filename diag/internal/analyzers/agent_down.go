package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var agentDown = analysis.Analyzer{
	ID:           "agent-down",
	CheckCluster: checkAgentDown,
	Describe:     describeAgentDown,
	Next:         showAgentLog,
}

// checkAgentDown reports a node whose data plane has no ready agent. The variant is the plugin's name.
// What the agent has programmed stays in the kernel, so no connection is known to fail.
func checkAgentDown(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, n := range scope.Entries {
		dataplane := c.State(n).Dataplane
		if dataplane == nil {
			continue
		}
		var evidence report.Evidence
		agent := dataplane.Agent
		switch {
		case agent != nil && isUnready(agent.Object):
			evidence = quoteObject(c, agent.Object, "Pod "+agent.String()+": not ready")
		case agent == nil && lacksAgent(c, n, dataplane.Plugin):
			evidence = paraphrase(dataplane.Source, n.Name+": "+dataplane.Sign+", and no running agent")
		default:
			continue
		}
		found = append(found, analysis.New(report.Warning, n, evidence).As(dataplane.Plugin.Name).AsSuspicion())
	}
	return found
}

// lacksAgent reports whether the list of pods has a plugin's agents, but would have shown one on this node.
func lacksAgent(c *cluster.Cluster, n *cluster.Node, plugin *platform.Component) bool {
	elsewhere := c.Agent(nil, plugin)
	return elsewhere != nil && n.Object != nil && c.Lists("Pod", elsewhere.Namespace)
}

func describeAgentDown(group *analysis.Group) (string, []string) {
	return fmt.Sprintf("%s's agent is down on %s", group.Variant, group.NodeList()),
		[]string{"What it has programmed may go on working, but no change of Services, endpoints or policies reaches that node."}
}
