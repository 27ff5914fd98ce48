package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var nestedNode = analysis.Analyzer{
	ID:           "nested-node",
	CheckCluster: checkNestedNode,
	Describe:     describeNestedNode,
}

// checkNestedNode reports nodes that run in a container or a virtual machine on the user's
// own computer. The variant is the tool that runs them.
func checkNestedNode(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	if scope.Empty {
		return nil
	}
	for _, n := range scope.Entries {
		tool := n.NestedIn()
		if tool == nil {
			continue
		}
		found = append(found, analysis.New(report.Info, n, quoteObject(scope.Cluster, n.Object, "Node "+n.Name)).As(tool.Name))
		for _, a := range scope.Attempts {
			if d := missedNestedNode(scope.Cluster, a, tool); d != nil {
				d.Node = n
				found = append(found, d.As(tool.Name))
			}
		}
	}
	return found
}

// missedNestedNode reports an attempt from the user's computer that cannot have got to the node, or returns nil.
func missedNestedNode(c *cluster.Cluster, a *analysis.Attempt, tool *platform.Component) *analysis.Diagnostic {
	if !a.Observed.Fails() || a.FromInside() {
		return nil
	}
	d := a.Diagnostic()
	nodePort := c.OnNodes(a.Port, packet.TCP)
	switch {
	case nodePort.Kind != cluster.NodePort:
		return nil
	case a.Host.IsLoopback() && !tool.ForwardsLocalhost:
		d.Port, d.Service = nodePort.Port, ""
		if a.Observed != report.Refused {
			d.AsSuspicion() // something on localhost took the connection
		}
		return d
	case a.Unexplained() && a.Observed != report.Refused:
		return d.AsSuspicion() // only on Linux has the computer a route to the node
	}
	return nil
}

func describeNestedNode(group *analysis.Group) (string, []string) {
	tool := group.Nodes[0].NestedIn()
	nodesRun := group.NodesDo("runs", "run")
	if group.NodeList() == tool.Name {
		nodesRun = "the node runs"
	}
	summary := fmt.Sprintf("%s inside %s, so node ports are not on this machine's own addresses", nodesRun, tool.Name)
	return summary, []string{tool.WayIn}
}
