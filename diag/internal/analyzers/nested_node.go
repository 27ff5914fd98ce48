package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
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
		if tool := n.NestedIn(); tool != nil {
			found = append(found, analysis.New(report.Info, n, quoteObject(scope.Cluster, n.Object, "Node "+n.Name)).As(tool.Name))
		}
	}
	return found
}

func describeNestedNode(group *analysis.Group) (string, []string) {
	tool := group.Nodes[0].NestedIn()
	summary := fmt.Sprintf("%s inside %s, so node ports are not on this machine's own addresses", group.NodesDo("runs", "run"), tool.Name)
	return summary, []string{tool.WayIn}
}
