package sim

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file is the world between hosts, which no dump shows. The nodes' network
// delivers between the addresses on it. The gateway reaches the nodes and the
// client, and knows no pod or Service address.

// cross takes a packet that has left a node to its next hop.
func (w *Walker) cross(s *session, fate *rules.Fate) (place, bool) {
	c, n, hop, link := w.Cluster, s.node, fate.NextHop, fate.Link
	pod := c.PodAt(hop)
	if pod != nil && pod.Node == n && pod.Link == link.Name {
		return place{party: party{Node: n, Pod: pod}}, true
	}
	// A local bridge whose network overlaps the nodes' leads to none of them.
	deadEnd := link.Kind == "bridge" && c.FacesPods(n, link)
	owner := c.AddrOwner(hop)
	isOtherNodes := owner.Node != nil && owner.Node != n
	onSecondNetwork := isOtherNodes && deadEnd && !w.onOwnNetwork(owner) && !c.PodRange(hop).IsValid()
	switch {
	case isOtherNodes && !deadEnd, onSecondNetwork:
		return w.atNode(owner, hop), true
	case w.entersVPN(fate):
		why := "what the far end of " + link.Name + " does with the packet is not known"
		return place{}, w.undecided(packet.Doubt{Kind: packet.Outside, Step: leaving(Lost, fate), Why: why})
	case hop != fate.Packet.Dst.Addr():
		return w.throughGateway(s, fate)
	case hop == w.conn.From.Addr && !deadEnd:
		return place{party: w.conn.From}, true
	case pod != nil && pod.Node != n && n.OnNetwork(link):
		return w.atNodeOf(pod, &fate.Packet), true
	}
	return w.atUnknownAddr(s, fate)
}

// entersVPN reports whether a packet for an outside client leaves by a VPN's link,
// other than the one on which the client's own packets arrive.
func (w *Walker) entersVPN(fate *rules.Fate) bool {
	client := w.conn.From.Addr
	if fate.Packet.Dst.Addr() != client || fate.Link.Name == w.arrival || fate.Route == nil {
		return false
	}
	return IsVPN(fate.Link, fate.Route) && !cluster.OnLinksNetwork(fate.Link, client)
}

// IsVPN reports whether a route leads into a VPN. One that runs in another network
// namespace is behind a veth, so the link's name counts too, and so does a default
// route without a gateway, which only a point-to-point link can have.
func IsVPN(l *rules.Link, r *rules.Route) bool {
	namedLikeOne := cluster.IsTunnel(&rules.Link{Kind: platform.UsualLink(l.Name).Kind})
	pointToPoint := r.Dst.Bits() <= 1 && len(r.Hops) == 1 && !r.Hops[0].Gateway.IsValid()
	return cluster.IsTunnel(l) || namedLikeOne || pointToPoint
}

// onOwnNetwork reports whether an address is on a card in its node's main
// network, and not on a second network or the pods'.
func (w *Walker) onOwnNetwork(owner cluster.AddrOwner) bool {
	return owner.Node.OnNetwork(w.Cluster.Host(owner.Node).Link(owner.Link))
}

// atNode returns the link on which a packet for one of a node's addresses arrives.
func (w *Walker) atNode(owner cluster.AddrOwner, addr netip.Addr) place {
	if l := w.Cluster.Host(owner.Node).Link(owner.Link); l.Kind == "dummy" || l.Name == "lo" {
		return w.atUplink(owner.Node, addr)
	}
	return place{party{Node: owner.Node}, owner.Link}
}

func (w *Walker) atUplink(n *cluster.Node, like netip.Addr) place {
	if l, _ := w.Cluster.Uplink(n, like); l != nil {
		return place{party{Node: n}, l.Name}
	}
	return place{party{Node: n}, "(uplink)"}
}

// atNodeOf returns where the network delivers a pod's packets: on the card by
// which the pod's own leave, as in a cloud that gives pods addresses of its own.
func (w *Walker) atNodeOf(pod *cluster.Pod, p *packet.Packet) place {
	h := w.Cluster.Host(pod.Node)
	if r := h.RouteTo(cluster.ExternalAddrs[cluster.Family(p.Dst.Addr())], p.Dst.Addr()); r != nil {
		return place{party{Node: pod.Node}, r.Hops[0].Link}
	}
	return w.atUplink(pod.Node, p.Dst.Addr())
}

// throughGateway takes a packet that a node has sent to a router.
func (w *Walker) throughGateway(s *session, fate *rules.Fate) (place, bool) {
	c, dst := w.Cluster, fate.Packet.Dst.Addr()
	if w.routesToFormerNode(s.node, fate) {
		w.answerFrom(s, true)
		return place{}, w.stop(leaving(packet.NoNeighbour, fate))
	}
	lost := leaving(Lost, fate)
	if owner := c.AddrOwner(dst); owner.Node != nil && !c.PodRange(dst).IsValid() {
		// Only within the nodes' main network is the gateway known to reach every node.
		if !w.onOwnNetwork(owner) || !s.node.OnNetwork(fate.Link) {
			why := "it is not known whether gateway " + fate.NextHop.String() + " can reach " + dst.String()
			if (*guide)(w).Guess(2, packet.Doubt{Kind: packet.Outside, Step: lost, Why: why}) == 0 {
				return place{}, w.stop(lost)
			}
		}
	}
	return w.route(&fate.Packet, lost)
}

// routesToFormerNode reports whether a route sends pod traffic to an address that
// is no node's, no known neighbour's and not the default gateway's.
func (w *Walker) routesToFormerNode(n *cluster.Node, fate *rules.Fate) bool {
	c, h, dst := w.Cluster, w.Cluster.Host(n), fate.Packet.Dst.Addr()
	isPodRoute := fate.Route.Dst.Bits() > 0 && c.PodRange(dst).IsValid()
	if !isPodRoute || !c.Objects.Listed["Node"] || c.PodsRoutedOutside || h.HasNeighbour(fate.NextHop) {
		return false
	}
	defaultRoute := h.RouteTo(cluster.ExternalAddrs[cluster.Family(dst)], netip.Addr{})
	return defaultRoute == nil || defaultRoute.Hops[0].Gateway != fate.NextHop
}

// gatewayKnows reports whether the gateway reaches an address of a node that is not on its main card.
func (w *Walker) gatewayKnows(n *cluster.Node, addr netip.Addr) bool {
	c := w.Cluster
	_, mainNetwork := c.Uplink(n, addr)
	return c.PodsRoutedOutside || !c.PodRange(addr).IsValid() || mainNetwork.Contains(addr)
}

// route is what the gateway does with a packet. lost is the step if it has no route.
func (w *Walker) route(p *packet.Packet, lost packet.Step) (place, bool) {
	c, dst := w.Cluster, p.Dst.Addr()
	owner, pod, service := c.AddrOwner(dst), c.PodAt(dst), c.ServiceAt(dst)
	isServiceAddr := service.Port != nil && !slices.Contains(service.Port.Service.ProxiedIPs, dst)
	switch {
	case dst == w.conn.From.Addr:
		return place{party: w.conn.From}, true
	case owner.Node != nil && (w.onOwnNetwork(owner) || w.gatewayKnows(owner.Node, dst)):
		return w.atNode(owner, dst), true
	case pod != nil && c.RoutedOutside(pod, dst):
		return w.atNodeOf(pod, p), true
	case pod != nil || c.PodRange(dst).IsValid() || isServiceAddr:
		w.assume("The default gateway knows no pod or Service address, and drops such packets silently.")
		return place{}, w.stop(lost)
	case c.IsEndpoint(p.Dst):
		return place{party: party{Addr: dst}}, true
	}
	return place{}, w.undecided(packet.Doubt{Kind: packet.Outside, Step: lost, Why: dst.String() + " is outside the cluster"})
}

const unusedAddrIsSilent = "Nothing answers at an address on the nodes' network that belongs to nothing in the input."

// atUnknownAddr takes a packet for an address on a link at which no known node or pod is.
func (w *Walker) atUnknownAddr(s *session, fate *rules.Fate) (place, bool) {
	c, n, addr := w.Cluster, s.node, fate.NextHop
	step := leaving(packet.NoNeighbour, fate)
	onPodLink, inNeighbourTable := c.FacesPods(n, fate.Link), c.Host(n).HasNeighbour(addr)
	inPodRange, allPodsListed := c.PodRange(addr).IsValid(), c.Objects.Listed["Pod"]
	isEndpoint := c.IsEndpoint(fate.Packet.Dst)
	mayBeUnlistedPod := inPodRange && !allPodsListed
	isOtherContainer := !inPodRange && inNeighbourTable
	switch {
	case c.PodAt(addr) != nil: // the pod is somewhere else
	case onPodLink && (mayBeUnlistedPod || isOtherContainer || isEndpoint):
		w.assume("A pod or container that the input does not list answers at the address that a node's rules send to.")
		return place{party: party{Node: n, Pod: &cluster.Pod{Node: n, Addrs: []netip.Addr{addr}, Link: fate.Link.Name}}}, true
	case isEndpoint:
		return place{party: party{Addr: addr}}, true
	case inPodRange && allPodsListed: // the pod is gone
	case onPodLink || inNeighbourTable || c.ServiceAt(addr).Port != nil || !c.Objects.Listed["Node"]:
		return place{}, w.undecided(packet.Doubt{Kind: packet.Outside, Step: step, Why: addr.String() + " is outside the cluster"})
	default:
		w.assume(unusedAddrIsSilent)
	}
	w.answerFrom(s, true)
	return place{}, w.stop(step)
}

// fromOutside takes a packet from a host outside to the node at which it arrives.
func (w *Walker) fromOutside(p *packet.Packet) (place, bool) {
	c, dst := w.Cluster, p.Dst.Addr()
	w.at = nil
	if w.conn.Entry != nil && p.Dst == w.conn.To && c.AddrOwner(dst).Node == nil {
		return w.atUplink(w.conn.Entry, dst), true
	}
	if w.isUnusedNeighbour(p) {
		w.assume(unusedAddrIsSilent)
		w.stop(packet.Step{Action: packet.NoNeighbour, Packet: *p})
		w.path.Outcome = report.Unreachable
		return place{}, false
	}
	return w.route(p, packet.Step{Action: Lost, Packet: *p})
}

// isUnusedNeighbour reports whether an outside host on the nodes' network sends to
// an address there that nothing in the input has.
func (w *Walker) isUnusedNeighbour(p *packet.Packet) bool {
	c, dst := w.Cluster, p.Dst.Addr()
	inUse := c.AddrOwner(dst).Node != nil || c.PodAt(dst) != nil || c.ServiceAt(dst).Port != nil || c.IsEndpoint(p.Dst)
	if inUse || !c.Objects.Listed["Node"] {
		return false
	}
	hasBothOnLink := func(n *cluster.Node) bool {
		_, network := c.Uplink(n, dst)
		return network.Contains(dst) && network.Contains(p.Src.Addr()) && !n.NetworkInferred
	}
	hasSeenIt := func(n *cluster.Node) bool { return c.Host(n).HasNeighbour(dst) }
	return slices.ContainsFunc(c.Nodes, hasBothOnLink) && !slices.ContainsFunc(c.Nodes, hasSeenIt)
}

// leaving describes a failure of a packet that has left its node.
func leaving(action packet.Action, fate *rules.Fate) packet.Step {
	step := packet.Step{Action: action, Hook: packet.Postrouting, Packet: fate.Packet, Out: fate.Link.Name}
	if fate.Route != nil {
		step.Source, step.Text = fate.Route.Source, fate.Route.Text
	}
	return step
}
