package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var podCIDRMismatch = analysis.Analyzer{
	ID:        "pod-cidr-mismatch",
	CheckPath: checkPodCIDRMismatch,
	Describe:  describePodCIDRMismatch,
	Next:      showCNIConfig,
}

// checkPodCIDRMismatch reports a packet that was lost because a pod's address is outside its node's podCIDR.
func checkPodCIDRMismatch(pass *analysis.Pass) *analysis.Diagnostic {
	stop := pass.Path.Stop
	if stop == nil || stop.Node == nil || pass.EndedBy(packet.PortClosed) {
		return nil
	}
	if pass.MetObstacle() && !failedReversePath(pass) {
		return nil
	}
	suspects := []*cluster.Pod{pass.Cluster.PodAt(pass.Path.Target.Addr()), pass.Conn.From.Pod}
	// A bridge that has another node's range takes the packets for that node, so suspect a pod on it too.
	onOutLink := slices.IndexFunc(stop.Node.Pods, func(pod *cluster.Pod) bool { return pod.Link == stop.Out })
	if onOutLink >= 0 && stop.Out != "" {
		suspects = append(suspects, stop.Node.Pods[onOutLink])
	}
	for _, pod := range suspects {
		if pod == nil {
			continue
		}
		if d := checkPodAddress(pass, pod); d != nil {
			return d
		}
	}
	return nil
}

func describePodCIDRMismatch(group *analysis.Group) (string, []string) {
	const advice = "Look for a leftover file in /etc/cni/net.d, or a cni0 bridge with an old address; then recreate the pods."
	return fmt.Sprintf("the pods on %s have addresses outside the node's podCIDR", group.NodeList()), append(group.Notes(), advice)
}

// showCNIConfig proposes a look at where the pods' addresses come from.
func showCNIConfig(group *analysis.Group) []report.Command {
	return []report.Command{{Node: group.Nodes[0].Name, Run: "ls /etc/cni/net.d; ip -brief address"}}
}

// checkPodAddress reports a pod for which another node has no route, though it
// has one for the podCIDR of the pod's node.
func checkPodAddress(pass *analysis.Pass, pod *cluster.Pod) *analysis.Diagnostic {
	c := pass.Cluster
	n := pod.Node
	addr := pod.Addr(pass.Conn.To.Addr())
	peers := nodesInvolved(pass)
	for _, podCIDR := range n.PodCIDRs() {
		if podCIDR.Addr().Is4() != addr.Is4() || podCIDR.Contains(addr) {
			continue
		}
		missesPod := func(peer *cluster.Node) bool { return peer != n && routesRangeButNotAddr(c.Host(peer), podCIDR, addr) }
		if slices.ContainsFunc(peers, missesPod) {
			d := analysis.New(report.Error, n, quoteObject(c, n.Object, "Node "+n.Name+": podCIDR "+podCIDR.String()))
			d.Note = fmt.Sprintf("%s has %s, but other nodes route only %s to %s.", pod, addr, podCIDR, n.Name)
			return d
		}
	}
	return nil
}

// nodesInvolved returns the nodes that the path crossed, and the backend's node.
func nodesInvolved(pass *analysis.Pass) (nodes []*cluster.Node) {
	for _, hop := range pass.Path.Hops {
		nodes = append(nodes, hop.Node)
	}
	if backend := pass.Cluster.PodAt(pass.Path.Target.Addr()); backend != nil {
		nodes = append(nodes, backend.Node)
	}
	return nodes
}

// routesRangeButNotAddr reports whether a host has a route for a range, and does not send an address the same way.
func routesRangeButNotAddr(host *rules.Host, podCIDR netip.Prefix, addr netip.Addr) bool {
	toRange := host.RouteTo(podCIDR.Addr().Next(), netip.Addr{})
	if toRange == nil || toRange.Dst != podCIDR {
		return false
	}
	toAddr := host.RouteTo(addr, netip.Addr{})
	return toAddr == nil || !slices.Equal(toAddr.Hops, toRange.Hops)
}
