package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var podCIDRMismatch = analysis.Analyzer{
	ID: "pod-cidr-mismatch",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if pass.Path.Stop == nil || pass.Path.Stop.Node == nil || pass.EndedBy(packet.PortClosed) {
			return nil
		}
		if pass.MetObstacle() && !failedReversePath(pass) {
			return nil
		}
		suspects := []*cluster.Pod{pass.Cluster.PodAt(pass.Path.Target.Addr()), pass.Conn.From.Pod}
		// A bridge with another node's block swallows what is meant for that node.
		if i := slices.IndexFunc(pass.Path.Stop.Node.Pods, func(p *cluster.Pod) bool { return p.Link == pass.Path.Stop.Out }); i >= 0 && pass.Path.Stop.Out != "" {
			suspects = append(suspects, pass.Path.Stop.Node.Pods[i])
		}
		for _, pod := range suspects {
			if diagnostic := outsideItsBlock(pass, pod); diagnostic != nil {
				return diagnostic
			}
		}
		return nil
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("the pods on %s have addresses outside the node's podCIDR", group.NodeList()), append(group.Notes(),
			"Look for a leftover file in /etc/cni/net.d, or a cni0 bridge with an old address; then recreate the pods.")
	},
	Next: func(group *analysis.Group) []report.Command {
		return []report.Command{{Node: group.Nodes[0].Name, Run: "ls /etc/cni/net.d; ip -brief address"}}
	},
}

// outsideItsBlock claims a pod for which another node has no route, though it
// has one for the podCIDR of the pod's node.
func outsideItsBlock(pass *analysis.Pass, pod *cluster.Pod) *analysis.Diagnostic {
	if pod == nil {
		return nil
	}
	addr := pod.Addr(pass.Conn.To.Addr())
	var peers []*cluster.Node
	for _, hop := range pass.Path.Hops {
		peers = append(peers, hop.Node)
	}
	if backend := pass.Cluster.PodAt(pass.Path.Target.Addr()); backend != nil {
		peers = append(peers, backend.Node)
	}
	for _, block := range pod.Node.PodCIDRs() {
		if block.Addr().Is4() != addr.Is4() || block.Contains(addr) {
			continue
		}
		for _, peer := range peers {
			if peer == pod.Node {
				continue
			}
			h := pass.Cluster.Host(peer)
			intended, taken := h.RouteTo(block.Addr().Next(), netip.Addr{}), h.RouteTo(addr, netip.Addr{})
			if intended != nil && intended.Dst == block && (taken == nil || !slices.Equal(taken.Hops, intended.Hops)) {
				diagnostic := analysis.New(report.Error, pod.Node, quoteObject(pass.Cluster, pod.Node.Object, "Node "+pod.Node.Name+": podCIDR "+block.String()))
				diagnostic.Note = fmt.Sprintf("%s has %s, but other nodes route only %s to %s.", pod, addr, block, pod.Node.Name)
				return diagnostic
			}
		}
	}
	return nil
}
