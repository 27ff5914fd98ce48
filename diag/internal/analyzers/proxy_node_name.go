package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

var proxyNodeName = analysis.Analyzer{
	ID: "proxy-node-name",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if n := pass.ProxyNode(); !pass.RefusedByProxy() || !pass.HasLocalPolicy() || !knowsLocalEndpoint(pass.Cluster, n, pass.Conn.Frontend.Port) {
			return nil
		}
		return pass.BlameStop()
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("kube-proxy on %s does not take the node's own pods of %s for local", group.NodeList(), group.ServiceList()),
			[]string{"Its rules have those pods, so it is up to date; it goes by another node name. Restart it with --hostname-override=" + group.Nodes[0].Name + "."}
	},
	Next: proxyLogs,
}

// knowsLocalEndpoint reports whether the node's rules send anything to one of
// the port's endpoints on that node.
func knowsLocalEndpoint(c *cluster.Cluster, n *cluster.Node, p *cluster.Port) bool {
	return p.RunsOn(n) && slices.ContainsFunc(c.State(n).MappingsOf(p.Port), func(m rules.Mapping) bool {
		e := p.Endpoint(m.To)
		return e != nil && e.Node == n && e.Ready && (e.Pod == nil || !e.Pod.NodeGuessed)
	})
}
