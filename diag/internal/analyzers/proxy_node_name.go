package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

var proxyNodeName = analysis.Analyzer{
	ID:        "proxy-node-name",
	CheckPath: checkProxyNodeName,
	Describe:  describeProxyNodeName,
	Next:      showProxyLogs,
}

// checkProxyNodeName reports a kube-proxy that knows an endpoint on its own node, and yet drops connections for want of one.
func checkProxyNodeName(pass *analysis.Pass) *analysis.Diagnostic {
	if !pass.RefusedByProxy() || !pass.HasLocalPolicy() {
		return nil
	}
	if !knowsLocalEndpoint(pass.Cluster, pass.ProxyNode(), pass.Conn.Frontend.Port) {
		return nil
	}
	return pass.BlameStop()
}

func describeProxyNodeName(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("kube-proxy on %s does not take the node's own pods of %s for local", group.NodeList(), group.ServiceList())
	return summary, []string{"Its rules have those pods, so it is up to date; it goes by another node name. " +
		"Restart it with --hostname-override=" + group.Nodes[0].Name + "."}
}

// knowsLocalEndpoint reports whether the node's rules send anything to one of
// the port's endpoints on that node.
func knowsLocalEndpoint(c *cluster.Cluster, n *cluster.Node, port *cluster.Port) bool {
	return port.RunsOn(n) && slices.ContainsFunc(c.State(n).MappingsOf(port.Port), func(m rules.Mapping) bool {
		endpoint := port.Endpoint(m.To)
		if endpoint == nil || endpoint.Node != n || !endpoint.Ready {
			return false
		}
		return endpoint.Pod == nil || !endpoint.Pod.NodeGuessed
	})
}
