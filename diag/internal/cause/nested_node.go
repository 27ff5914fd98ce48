package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var nestedNode = Analyzer{
	ID: "nested-node",

	CheckCluster: func(scope *Scope) (claims []*Diagnostic) {
		for _, n := range scope.Entries {
			if tool := n.NestedIn(); tool != nil && !scope.Empty {
				claims = append(claims, New(report.Info, n, quoteObject(scope.Cluster, n.Object, "Node "+n.Name)).As(tool.Name))
			}
		}
		return claims
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("%s inside %s, so node ports are not on this machine's own addresses", group.NodesDo("runs", "run"), group.Variant),
			[]string{group.Nodes[0].NestedIn().WayIn}
	},
}
