package cluster

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// inferNetworks gives nodes whose links or routes are not shown the usual ones.
func (c *Cluster) inferNetworks() {
	style := c.podNetworkStyle()
	c.assignBlocks(style.routed())
	c.addMissingAddresses()
	c.PodsRoutedOutside = style.tunnel == "" && c.cloudRoutesPods()
	style.routedOutside = c.PodsRoutedOutside
	nodeAddrs := map[netip.Addr]bool{}
	for _, n := range c.Nodes {
		for _, addr := range n.Addrs {
			nodeAddrs[addr] = true
		}
	}
	parallel.Each(len(c.Nodes), func(i int) {
		n := c.Nodes[i]
		draft := networkDraft{Cluster: c, node: n, host: c.Host(n), style: style, nodeAddrs: nodeAddrs}
		for _, addr := range n.Addrs {
			if addr == n.Addr(addr) {
				draft.addFamily(addr)
			}
		}
		n.NetworkInferred = len(draft.links)+len(draft.routes) > 0
		if n.NetworkInferred {
			c.states[i] = bareState(draft.host.WithNetwork(draft.links, draft.routes))
		}
	})
	if slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.NetworkInferred }) {
		c.assume("Where links and routes are not in the input, a node has the usual ones: one network card, and " + style.String() + ".")
	}
	if slices.ContainsFunc(c.states, func(s *NodeState) bool { return !s.Host.Shows(false).Settings }) {
		c.assume("Where sysctls are not in the input, forwarding, bridge netfilter and route_localnet are on, and rp_filter is off.")
	}
	if c.PodsRoutedOutside {
		c.assume("No node has a route to another's pods, so the cloud's own routes carry pod traffic.")
	}
}

// cloudRoutesPods recognises kubenet and its like: nodes of a cloud provider that
// leave pod traffic to their default gateway. Nodes whose routes are not shown
// are taken to be like the others, or else like their distribution's.
func (c *Cluster) cloudRoutesPods() bool {
	if len(c.Nodes) < 2 || slices.ContainsFunc(c.PodNetworks, func(plugin *platform.Component) bool { return plugin.OwnRoutes }) {
		return false
	}
	routesShown := false
	for i, n := range c.Nodes {
		if n.Object == nil || !platform.InCloud(n.Object) {
			return false
		}
		if !c.Host(n).Shows(false).Routes {
			continue
		}
		routesShown = true
		for _, block := range c.Nodes[(i+1)%len(c.Nodes)].Blocks {
			if r := c.Host(n).RouteTo(block.Addr(), netip.Addr{}); r == nil || r.Dst.Bits() > 0 {
				return false
			}
		}
	}
	if routesShown {
		return true
	}
	return c.Distribution != nil && c.Distribution.CloudRoutes
}

var firstPlaceholders = [2]netip.Addr{netip.MustParseAddr("192.0.2.10"), netip.MustParseAddr("2001:db8::10")}

// addMissingAddresses gives an address to nodes that have no known one in a family
// that the Services use: one that it serves node ports on, or else a placeholder.
func (c *Cluster) addMissingAddresses() {
	for family, placeholder := range firstPlaceholders {
		inUse := slices.ContainsFunc(c.Services, func(s *Service) bool { return s.Serves(placeholder) })
		for _, n := range c.Nodes {
			hasNone := len(n.Addrs) == 0
			allKnown := !hasNone && (n.Object != nil || c.Host(n).Shows(false).Addresses)
			needsAny := hasNone && family == 0
			needed := inUse || needsAny
			if n.Addr(placeholder).IsValid() || allKnown || !needed {
				continue
			}
			if served := c.nodePortAddr(n, placeholder); served.IsValid() {
				n.Addrs = append(n.Addrs, served)
				continue
			}
			n.Addrs = append(n.Addrs, placeholder)
			n.AddrsArePlaceholders = true
			c.assume("A node whose address is not in the input has a placeholder, such as 192.0.2.10.")
			placeholder = placeholder.Next()
		}
	}
}

// nodePortAddr returns an address on which a node's IPVS table or Cilium serves
// node ports, or zero. It passes over those that look like a local bridge's.
func (c *Cluster) nodePortAddr(n *Node, like netip.Addr) netip.Addr {
	var served []netip.Addr
	if agent := n.Cilium(); agent != nil {
		served = agent.OwnAddresses()
	}
	if c.Host(n).Shows(false).IPVS {
		for m := range c.Host(n).EachMapping(0) {
			if m.Rule.Place.Table == "" && c.isNodePort(n, m) && !slices.Contains(served, m.Addr) {
				served = append(served, m.Addr)
			}
		}
	}
	served = slices.DeleteFunc(served, func(addr netip.Addr) bool { return !addr.IsGlobalUnicast() })
	onCard := func(addr netip.Addr) bool { return !c.amongPods(addr) && addr != usualBlock(addr, false).Addr().Next() }
	return sameFamily(moveToFront(served, onCard), like)
}
