package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var nestedNode = Analyzer{
	ID:    "nested-node",
	Title: "The node is a container or a NATed virtual machine",
	Explanation: `In kind, k3d, minikube and Docker Desktop, the node is not the machine you sit at. Its node ports are open on its own address, which is on a private network: not on localhost, and on macOS and Windows not reachable from the host at all. The same goes for a VirtualBox machine behind NAT, at 10.0.2.15.

Everything inside the node may be sound. Publish the port as that tool provides, or use ´kubectl port-forward´.`,

	CheckCluster: func(s *Scope) (claims []*Diagnostic) {
		for _, n := range s.Entries {
			if tool := n.NestedIn(); tool != nil && !s.Empty {
				claims = append(claims, newDiagnostic(report.Info, n, quoteObject(s.Cluster, n.Object, "Node "+n.Name)).as(tool.Name))
			}
		}
		return claims
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("%s inside %s, so node ports are not on this machine's own addresses", group.nodesDo("runs", "run"), group.Variant),
			[]string{group.Nodes[0].NestedIn().WayIn}
	},
}
