package analyzers

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

func quoteSource(source packet.Source, text string) report.Evidence {
	return report.Evidence{File: source.File, Line: source.Line, Text: text}
}

// quoteObject points at an API object. Its text is a description, not a line of
// the file, so in a text file, where evidence is a quote, it has no line.
func quoteObject(c *cluster.Cluster, object any, text string) report.Evidence {
	return describeAt(c.Objects.Sources[object], text)
}

func describeAt(source packet.Source, text string) report.Evidence {
	if !strings.HasSuffix(source.File, ".json") && !strings.HasSuffix(source.File, ".yaml") {
		source.Line = 0
	}
	return quoteSource(source, text)
}

// proxyState says what the API shows of a node's kube-proxy pod.
func proxyState(group *analysis.Group) string {
	n := group.Nodes[0]
	switch pod := group.Cluster.Agent(n, platform.KubeProxy); {
	case pod != nil && !cluster.IsReady(pod.Object) && !group.Cluster.Objects.Partial[pod.Object]:
		return pod.String() + " is not ready."
	case pod != nil:
		return pod.String() + " is running, so its log should say why it does not sync."
	case group.Cluster.Agent(nil, platform.KubeProxy) != nil && group.Cluster.Objects.Listed["Pod"]:
		return "No kube-proxy pod runs on " + n.Name + ": see whether its DaemonSet's selector and tolerations fit that node."
	}
	return "Restart kube-proxy there; in k3s, k0s and MicroK8s it is part of the node's own service."
}
