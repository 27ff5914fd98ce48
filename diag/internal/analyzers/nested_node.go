package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var nestedNode = analysis.Analyzer{
	ID: "nested-node",

	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, n := range scope.Entries {
			if tool := n.NestedIn(); tool != nil && !scope.Empty {
				claims = append(claims, analysis.New(report.Info, n, quoteObject(scope.Cluster, n.Object, "Node "+n.Name)).As(tool.Name))
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("%s inside %s, so node ports are not on this machine's own addresses", group.NodesDo("runs", "run"), group.Variant),
			[]string{group.Nodes[0].NestedIn().WayIn}
	},
}
