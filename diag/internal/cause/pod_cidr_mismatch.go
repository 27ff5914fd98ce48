package cause

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var podCIDRMismatch = Cause{
	ID:    "pod-cidr-mismatch",
	Title: "A node's pods have addresses outside the block that other nodes route to it",
	Explanation: `Other nodes route a node's ´spec.podCIDR´ to it. If its pods take their addresses from somewhere else, nobody can reach them but that node. Two things cause this: a ´cni0´ bridge that kept its address from before the node joined again, and a leftover file in /etc/cni/net.d, such as podman's or containerd's sample, that sorts before the network plugin's.

Remove the wrong file or delete the bridge, then recreate the node's pods. Calico and Cilium hand out blocks of their own, so pods outside ´podCIDR´ are reported only when connections to them fail.`,

	Claim: func(a *Attempt) *Claim {
		if a.Stop == nil || a.Stop.Node == nil || a.endedBy(packet.PortClosed) {
			return nil
		}
		if a.metObstacle() && !a.failedReversePath() {
			return nil
		}
		suspects := []*cluster.Pod{a.PodAt(a.Target.Addr()), a.Conn.From.Pod}
		// A bridge with another node's block swallows what is meant for that node.
		if i := slices.IndexFunc(a.Stop.Node.Pods, func(p *cluster.Pod) bool { return p.Link == a.Stop.Out }); i >= 0 && a.Stop.Out != "" {
			suspects = append(suspects, a.Stop.Node.Pods[i])
		}
		for _, pod := range suspects {
			if found := a.outsideItsBlock(pod); found != nil {
				return found
			}
		}
		return nil
	},
	Tell: func(c *Case) (string, []string) {
		return fmt.Sprintf("the pods on %s have addresses outside the node's podCIDR", c.nodes()), append(c.notes(),
			"Look for a leftover file in /etc/cni/net.d, or a cni0 bridge with an old address; then recreate the pods.")
	},
	Next: func(c *Case) []report.Command {
		return []report.Command{{Node: c.Nodes[0].Name, Run: "ls /etc/cni/net.d; ip -brief address"}}
	},
}

// outsideItsBlock claims a pod for which another node has no route, though it
// has one for the podCIDR of the pod's node.
func (a *Attempt) outsideItsBlock(pod *cluster.Pod) *Claim {
	if pod == nil {
		return nil
	}
	addr := pod.Addr(a.Conn.To.Addr())
	var peers []*cluster.Node
	for _, hop := range a.Hops {
		peers = append(peers, hop.Node)
	}
	if backend := a.PodAt(a.Target.Addr()); backend != nil {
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
			h := a.Host(peer)
			intended, taken := h.RouteTo(block.Addr().Next(), netip.Addr{}), h.RouteTo(addr, netip.Addr{})
			if intended != nil && intended.Dst == block && (taken == nil || !slices.Equal(taken.Hops, intended.Hops)) {
				found := claim(report.Error, pod.Node, quoteObject(a.Cluster, pod.Node.Object, "Node "+pod.Node.Name+": podCIDR "+block.String()))
				found.Note = fmt.Sprintf("%s has %s, but other nodes route only %s to %s.", pod, addr, block, pod.Node.Name)
				return found
			}
		}
	}
	return nil
}
