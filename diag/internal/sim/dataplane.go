package sim

import (
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file follows a connection into a node with another data plane, such as
// Cilium, for as long as kube-proxy's rules decide.

// entersByProxyRules reports whether the packet in hand is an outside client's first, on
// a node where kube-proxy serves it. Clients inside may be balanced at their socket.
func (w *Walker) entersByProxyRules(dataplane *cluster.Dataplane, link string) bool {
	isFirstPacket := w.kind == packet.Request && len(w.sessions) == 1 && link != ""
	frontend := w.conn.Frontend
	return dataplane.BesideProxy && isFirstPacket && w.conn.From.IsOutside() && frontend.Proxied() && frontend.Kind != cluster.ClusterIP
}

// passesToDataplane reports whether netfilter has had its say on a request, and has not stopped it.
func (w *Walker) passesToDataplane(n *cluster.Node, fate *rules.Fate) bool {
	if fate.Packet.Dst == w.conn.To {
		return false // without a DNAT, the data plane has no part in it
	}
	// Rules name the data plane's links, so their verdict counts only if the real routes are shown.
	byRule := fate.Stop.Action == packet.Dropped || fate.Stop.Action == packet.Rejected
	return fate.End != rules.Stopped || !byRule || n.NetworkInferred
}
