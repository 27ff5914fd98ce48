package analyzers

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file restarts kube-proxy and network plugins, each in the way that its distribution runs it.

// suggestProxyRestart makes kube-proxy write its rules again.
func suggestProxyRestart(group *analysis.Group) []analysis.SuggestedFix {
	c := group.Cluster
	fix := analysis.SuggestedFix{NotSimulated: true}
	for _, n := range group.Nodes {
		pod := c.Agent(n, platform.KubeProxy)
		switch {
		case pod == nil:
			fix.Commands = append(fix.Commands, restartUnit(c, n)...)
		case platform.IsMirror(pod.Object):
			fix.Commands = append(fix.Commands, stopContainer(c, n, platform.KubeProxy.Name))
		default:
			fix.Commands = append(fix.Commands, deletePod(pod))
		}
	}
	return []analysis.SuggestedFix{fix}
}

// fixByRestartingPlugin makes the network plugin set up its links and routes again.
func fixByRestartingPlugin(group *analysis.Group) analysis.SuggestedFix {
	c := group.Cluster
	plugins := platform.Select(func(plugin *platform.Component) bool { return plugin.SetsUpRoutes })
	inUnit := c.Distribution != nil && c.Distribution.UnitsPlugin != nil && c.Agent(nil, platform.PodNetworks...) == nil
	fix := analysis.SuggestedFix{NotSimulated: true}
	for _, n := range group.Nodes {
		if pod := c.Agent(n, plugins...); pod != nil {
			fix.Commands = append(fix.Commands, deletePod(pod))
		} else if inUnit {
			fix.Commands = append(fix.Commands, restartUnit(c, n)...)
		}
	}
	return fix
}

// restartUnit restarts the service that kube-proxy is a part of. It returns nil if none is known.
func restartUnit(c *cluster.Cluster, n *cluster.Node) []analysis.Command {
	unit := c.Distribution.ProxyUnitOn(n.Object)
	if unit == "" {
		return nil
	}
	return []analysis.Command{{Node: n, Run: shellLine("systemctl", "restart", unit)}}
}

// stopContainer stops a static pod's container, which the kubelet then starts again.
func stopContainer(c *cluster.Cluster, n *cluster.Node, name string) analysis.Command {
	crictl := "crictl"
	if c.Distribution != nil && c.Distribution.Crictl != nil {
		crictl = shellLine(c.Distribution.Crictl...)
	}
	return analysis.Command{Node: n, Run: fmt.Sprintf("%[1]s ps -q --name %[2]s | xargs -r %[1]s stop", crictl, shellLine(name))}
}

// showProxyLogs proposes a look at kube-proxy's log on the first node, or a search for its pod.
func showProxyLogs(group *analysis.Group) []report.Command {
	c := group.Cluster
	n := group.Nodes[0]
	if pod := c.Agent(n, platform.KubeProxy); pod != nil {
		return showLog(pod.Object)
	}
	if unit := c.Distribution.ProxyUnitOn(n.Object); unit != "" {
		return []report.Command{{Node: n.Name, Run: shellLine("journalctl", "-u", unit, "-n", "50")}}
	}
	if c.EmbedsProxy() {
		return nil
	}
	return onKubectl("kubectl -n kube-system get pods -o wide")
}

// showLog proposes a look at the end of a pod's log.
func showLog(pod *corev1.Pod) []report.Command {
	return onKubectl(kubectl(pod.Namespace, "logs", "", pod.Name, "--tail=50"))
}

// describeProxyPod says what the API shows of kube-proxy on the group's first node.
func describeProxyPod(group *analysis.Group) string {
	c := group.Cluster
	n := group.Nodes[0]
	pod := c.Agent(n, platform.KubeProxy)
	switch {
	case pod != nil:
		return describeProxyState(c, pod)
	case c.EmbedsProxy() && c.Distribution.WayIn != "":
		return fmt.Sprintf("In %s, kube-proxy is part of the node's own process: restart the node's container.", c.Distribution)
	case c.EmbedsProxy():
		unit := cmp.Or(c.Distribution.ProxyUnitOn(n.Object), strings.Join(c.Distribution.ProxyUnits, " or "))
		return fmt.Sprintf("In %s, kube-proxy has no pod: it is part of the service %s.", c.Distribution, unit)
	case c.Agent(nil, platform.KubeProxy) != nil && c.Objects.Listed["Pod"]:
		return "No kube-proxy pod runs on " + n.Name + ": see whether its DaemonSet's selector and tolerations fit that node."
	}
	return "Restart kube-proxy there; in k3s and MicroK8s it is part of the node's own service."
}

func describeProxyState(c *cluster.Cluster, pod *cluster.Pod) string {
	state := pod.String() + " is running, so its log should say why it does not sync."
	if !cluster.IsReady(pod.Object) && !c.Objects.Partial[pod.Object] {
		state = pod.String() + " is not ready."
	}
	if platform.IsMirror(pod.Object) {
		state += " It is a static pod, so deleting it with kubectl restarts nothing."
	}
	return state
}
