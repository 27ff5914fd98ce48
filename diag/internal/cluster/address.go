package cluster

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// This file says who has which address, and on which link.

// indexAddresses notes who has which address, and how each pod is reached.
func (c *Cluster) indexAddresses() {
	c.blockOwners = map[netip.Prefix]*Node{}
	c.natedTo = map[netip.Addr]*Node{}
	for _, n := range c.Nodes {
		for _, addr := range n.Public {
			c.natedTo[addr] = n
		}
		for _, block := range n.Blocks {
			c.blockOwners[block] = n
			if !slices.Contains(c.blockLengths, block.Bits()) {
				c.blockLengths = append(c.blockLengths, block.Bits())
			}
		}
		for _, l := range c.Host(n).Links() {
			c.indexLink(n, l)
		}
		for _, p := range n.Pods {
			if !p.HostNetwork {
				p.Link = c.podLink(n, p.Addrs[0])
			}
		}
	}
}

func (c *Cluster) indexLink(n *Node, l *rules.Link) {
	for _, a := range l.Addresses {
		other, taken := c.addrOwners[a.Addr()]
		if taken && other.Node != n {
			c.addrOwners[a.Addr()] = AddrOwner{} // it tells no node from another
		} else if a.Global && !taken && l.Name != platform.IPVSLink {
			c.addrOwners[a.Addr()] = AddrOwner{n, l.Name}
		}
	}
}

// podLink returns the link behind which the node has a pod address, or "".
func (c *Cluster) podLink(n *Node, addr netip.Addr) string {
	h := c.Host(n)
	leadsToPods := func(r *rules.Route) bool {
		return len(r.Hops) > 0 && !r.Hops[0].Gateway.IsValid() && c.FacesPods(n, h.Link(r.Hops[0].Link))
	}
	if r := h.RouteTo(addr, netip.Addr{}); r != nil && leadsToPods(r) {
		return r.Hops[0].Link
	}
	// A routing rule may keep the node's own packets from using the pod's route.
	for _, r := range h.Routes() {
		if r.Dst.IsSingleIP() && r.Dst.Addr() == addr && leadsToPods(&r) {
			return r.Hops[0].Link
		}
	}
	// The route itself may be what is broken.
	for _, l := range h.Links() {
		if l.Kind == "bridge" && c.FacesPods(n, l) && OnLinksNetwork(l, addr) {
			return l.Name
		}
	}
	return ""
}

// FacesPods reports whether a link could lead to the node's own pods: it is no
// tunnel, and it is not on the nodes' network.
func (c *Cluster) FacesPods(n *Node, l *rules.Link) bool {
	return (l.Kind == "bridge" || l.Kind == "veth" || l.Kind == "") && !n.OnNetwork(l)
}

// OnNetwork reports whether a link is on a network that has one of the node's addresses.
func (n *Node) OnNetwork(l *rules.Link) bool {
	for _, a := range l.Addresses {
		if slices.ContainsFunc(n.Addrs, a.Contains) {
			return true
		}
	}
	return false
}

// Uplink returns the link on which the node has its address of that family,
// and that address's network.
func (c *Cluster) Uplink(n *Node, like netip.Addr) (*rules.Link, netip.Prefix) {
	h, own := c.Host(n), n.Addr(like)
	for _, l := range h.Links() {
		for _, a := range l.Addresses {
			if a.Addr() == own && l.Kind != "dummy" && l.Name != "lo" {
				return l, a.Masked()
			}
		}
	}
	if r := h.RouteTo(ExternalAddrs[Family(like)], netip.Addr{}); r != nil {
		return h.Link(r.Hops[0].Link), netip.PrefixFrom(own, own.BitLen())
	}
	return nil, netip.Prefix{}
}

// ExternalClientIP returns an address for a client outside the cluster: an unused one
// on the node's network, or a distant one if that network has no room. If like is
// on one of the node's other cards, that card's network counts.
func (c *Cluster) ExternalClientIP(n *Node, like netip.Addr) netip.Addr {
	_, network := c.Uplink(n, like)
	addr := n.Addr(like)
	if card := c.CardNetwork(n, like); card.IsValid() && !network.Contains(like) {
		network, addr = card, like
	}
	for range 100 { // well past the nodes, which tend to be numbered in a row
		if next := addr.Next(); network.Contains(next.Next()) {
			addr = next
		}
	}
	usualGateway := network.Addr().Next()
	for tries := 0; network.Contains(addr.Prev()) && tries < 1<<16; tries++ {
		_, onNode := c.addrOwners[addr]
		inUse := onNode || c.podAt[addr] != nil || c.isServiceAddress(addr) || c.Host(n).HasNeighbour(addr)
		if !inUse && addr != usualGateway {
			return addr
		}
		addr = addr.Prev()
	}
	return ExternalAddrs[Family(like)]
}

// OnLinksNetwork reports whether an address is in one of a link's networks.
func OnLinksNetwork(l *rules.Link, addr netip.Addr) bool {
	return slices.ContainsFunc(l.Addresses, func(a rules.Address) bool { return a.Contains(addr) })
}

// IsOnCard reports whether the node has an address on a network card, and not on a bridge, tunnel or the like.
func (c *Cluster) IsOnCard(n *Node, addr netip.Addr) bool {
	owner := c.addrOwners[addr]
	return owner.Node == n && !platform.IsVirtualLink(owner.Link) && slices.Contains(cardKinds, c.Host(n).Link(owner.Link).Kind)
}

// CardNetwork returns the network of an address that the node has on a network card, or zero.
func (c *Cluster) CardNetwork(n *Node, addr netip.Addr) netip.Prefix {
	if !c.IsOnCard(n, addr) {
		return netip.Prefix{}
	}
	for _, a := range c.Host(n).Link(c.addrOwners[addr].Link).Addresses {
		if a.Addr() == addr && !a.IsSingleIP() {
			return a.Masked()
		}
	}
	return netip.Prefix{}
}

// cardKinds are the kinds of link that lead to a network. A node that is itself a container has a veth.
var cardKinds = []string{"", "veth", "bond", "team", "vlan", "macvlan", "ipvlan"}

// RoutedOutside reports whether the network outside the nodes knows a pod's address: a
// cloud routes it, or it is on the network of one of its node's cards.
func (c *Cluster) RoutedOutside(pod *Pod, addr netip.Addr) bool {
	if c.PodsRoutedOutside || c.isOnCardsNetwork(pod, addr) {
		return true
	}
	if c.Host(pod.Node).Shows(false).Routes {
		return false
	}
	// A node whose cards are not shown is taken to be like the first whose cards are.
	for _, n := range c.Nodes {
		if !c.Host(n).Shows(false).Routes {
			continue
		}
		for _, other := range n.Pods {
			if !other.HostNetwork && len(other.Addrs) > 0 {
				return c.isOnCardsNetwork(other, other.Addrs[0])
			}
		}
	}
	return false
}

func (c *Cluster) isOnCardsNetwork(pod *Pod, addr netip.Addr) bool {
	return slices.ContainsFunc(c.Host(pod.Node).Links(), func(l *rules.Link) bool {
		return l.Name != pod.Link && !IsTunnel(l) && OnLinksNetwork(l, addr)
	})
}

// IsTunnel reports whether a link wraps packets, in a way that is modelled or not.
func IsTunnel(l *rules.Link) bool {
	switch l.Kind {
	case "vxlan", "ipip", "wireguard", "geneve", "gre", "gretap", "ip6gre", "ip6gretap",
		"ip6tnl", "sit", "tun", "vti", "vti6", "xfrm", "openvswitch":
		return true
	}
	return false
}
