package analyzers

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file says what the input shows: as a finding's evidence, or as a sentence.

// quoteSource quotes a line of the input.
func quoteSource(source packet.Source, text string) report.Evidence {
	return report.Evidence{File: source.File, Line: source.Line, Text: text}
}

// paraphrase points at a place in the input, with a text that is not what stands there. It gives
// a line number only in JSON and YAML, because in other files a line number promises an exact quote.
func paraphrase(source packet.Source, text string) report.Evidence {
	if !strings.HasSuffix(source.File, ".json") && !strings.HasSuffix(source.File, ".yaml") {
		source.Line = 0
	}
	return quoteSource(source, text)
}

// quoteObject points at an API object, with a text that describes it.
func quoteObject(c *cluster.Cluster, object any, text string) report.Evidence {
	return paraphrase(c.Objects.Sources[object], text)
}

// describeProxyPod says what the API shows of the kube-proxy pod on the group's first node.
func describeProxyPod(group *analysis.Group) string {
	c := group.Cluster
	n := group.Nodes[0]
	pod := c.Agent(n, platform.KubeProxy)
	switch {
	case pod != nil && !cluster.IsReady(pod.Object) && !c.Objects.Partial[pod.Object]:
		return pod.String() + " is not ready."
	case pod != nil:
		return pod.String() + " is running, so its log should say why it does not sync."
	case c.Agent(nil, platform.KubeProxy) != nil && c.Objects.Listed["Pod"]:
		return "No kube-proxy pod runs on " + n.Name + ": see whether its DaemonSet's selector and tolerations fit that node."
	}
	return "Restart kube-proxy there; in k3s, k0s and MicroK8s it is part of the node's own service."
}
