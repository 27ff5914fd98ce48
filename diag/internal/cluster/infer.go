package cluster

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// inferNetworks gives nodes whose links or routes are not shown the usual ones.
func (c *Cluster) inferNetworks() {
	style := c.podNetworkStyle()
	c.assignBlocks(style.routed())
	c.addPlaceholderAddresses()
	parallel.Each(len(c.Nodes), func(i int) {
		n := c.Nodes[i]
		draft := networkDraft{Cluster: c, node: n, host: c.Host(n), style: style}
		for _, addr := range n.Addrs {
			if addr == n.Addr(addr) {
				draft.addFamily(addr)
			}
		}
		if n.NetworkInferred = len(draft.links)+len(draft.routes) > 0; n.NetworkInferred {
			c.states[i] = bareState(draft.host.WithNetwork(draft.links, draft.routes))
		}
	})
	if slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.NetworkInferred }) {
		c.assume("Where links and routes are not in the input, a node has the usual ones: one network card, and " + style.String() + ".")
	}
	if slices.ContainsFunc(c.states, func(s *NodeState) bool { return !s.Host.Shows(false).Settings }) {
		c.assume("Where sysctls are not in the input, forwarding, bridge netfilter and route_localnet are on, and rp_filter is off.")
	}
	if c.PodsRoutedOutside = c.cloudRoutesPods(); c.PodsRoutedOutside {
		c.assume("No node has a route to another's pods, so the cloud's own routes carry pod traffic.")
	}
}

// cloudRoutesPods recognises kubenet and its like: nodes of a cloud provider
// that all leave pod traffic to their default gateway.
func (c *Cluster) cloudRoutesPods() bool {
	if len(c.Nodes) < 2 {
		return false
	}
	for i, n := range c.Nodes {
		if n.Object == nil || !platform.InCloud(n.Object) {
			return false
		}
		for _, block := range c.Nodes[(i+1)%len(c.Nodes)].Blocks {
			if r := c.Host(n).RouteTo(block.Addr(), netip.Addr{}); r == nil || r.Dst.Bits() > 0 {
				return false
			}
		}
	}
	return true
}

// addPlaceholderAddresses gives placeholders to nodes that have no known address in a
// family that the Services use.
func (c *Cluster) addPlaceholderAddresses() {
	for family, next := range []netip.Addr{netip.MustParseAddr("192.0.2.10"), netip.MustParseAddr("2001:db8::10")} {
		wanted := slices.ContainsFunc(c.Services, func(s *Service) bool { return s.Serves(next) })
		for _, n := range c.Nodes {
			hasNone := len(n.Addrs) == 0
			allKnown := !hasNone && (n.Object != nil || c.Host(n).Shows(false).Addresses)
			needed := wanted || hasNone && family == 0
			if n.Addr(next).IsValid() || allKnown || !needed {
				continue
			}
			n.Addrs, n.AddrsArePlaceholders = append(n.Addrs, next), true
			c.assume("A node whose address is not in the input has a placeholder, such as 192.0.2.10.")
			next = next.Next()
		}
	}
}

// networkDraft collects what one node's network lacks.
type networkDraft struct {
	*Cluster
	node   *Node
	host   *rules.Host
	style  podNetworkStyle
	links  []rules.Link
	routes []rules.Route
}

// link returns a link to edit, and adds it if it is new.
func (d *networkDraft) link(name, kind string) *rules.Link {
	if i := slices.IndexFunc(d.links, func(l rules.Link) bool { return l.Name == name }); i >= 0 {
		return &d.links[i]
	}
	l := rules.Link{Name: name, Kind: kind}
	if shown := d.host.Link(name); shown != nil {
		l = *shown
	}
	d.links = append(d.links, l)
	return &d.links[len(d.links)-1]
}

func (d *networkDraft) hold(name, kind string, address netip.Prefix) {
	// /proc/net shows that an address is the host's own, but not on which link.
	unplaced := !d.host.Shows(false).Addresses && !slices.ContainsFunc(d.host.Links(), func(l *rules.Link) bool {
		return slices.ContainsFunc(l.Addresses, func(a rules.Address) bool { return a.Addr() == address.Addr() })
	})
	if unplaced || !d.host.Holds(address.Addr()) {
		l := d.link(name, kind)
		l.Addresses = append(slices.Clone(l.Addresses), rules.Address{Prefix: address, Global: true})
	}
}

func (d *networkDraft) addFamily(own netip.Addr) {
	shown := d.host.Shows(own.Is6())
	uplink := d.addUplink(own)
	if shown.Routes {
		// A plain list of routes does not show the tunnel's own address.
		if l := d.host.Link(d.style.tunnel); l != nil && !shown.Addresses && len(l.Addresses) == 0 {
			d.addTunnel(own)
		}
		return
	}
	d.routes = append(d.routes, rules.NewRoute(netip.PrefixFrom(own, 0).Masked(), usualBlock(own, false).Addr().Next(), uplink))
	d.addPodLinks(own)
	if d.style.tunnel != "" {
		d.addTunnel(own)
	}
	for _, peer := range d.Nodes {
		for _, block := range peer.Blocks {
			switch gateway := peer.Addr(own); {
			case peer == d.node || block.Addr().Is4() != own.Is4() || !gateway.IsValid():
			case d.style.tunnel == "":
				d.routes = append(d.routes, rules.NewRoute(block, gateway, uplink))
			case d.style.kind == "ipip":
				d.routes = append(d.routes, rules.NewRoute(block, gateway, d.style.tunnel))
			default:
				d.routes = append(d.routes, rules.NewRoute(block, block.Addr(), d.style.tunnel))
			}
		}
	}
}

// addUplink makes sure that a link has the node's address, and returns its name.
func (d *networkDraft) addUplink(own netip.Addr) string {
	if l, _ := d.Uplink(d.node, own); l != nil {
		d.hold(l.Name, "", netip.PrefixFrom(own, usualBlock(own, false).Bits()))
		return l.Name
	}
	names := slices.DeleteFunc(d.host.LinkNamesInRules(), platform.IsVirtualLink)
	if saved := d.node.Saved; saved != nil && saved.Firewalld != nil {
		for _, zone := range saved.Firewalld.Zones {
			names = append(names, slices.DeleteFunc(slices.Clone(zone.Interfaces), platform.IsVirtualLink)...)
		}
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) == 0 {
		names = []string{"eth0"}
	}
	d.hold(names[0], "", netip.PrefixFrom(own, usualBlock(own, false).Bits()))
	if len(names) > 1 {
		d.link(names[0], "").Aliases = names
	}
	return names[0]
}

func (d *networkDraft) addTunnel(own netip.Addr) {
	l := d.link(d.style.tunnel, d.style.kind)
	if l.Tunnel.Port == 0 {
		l.Tunnel = d.style.setup
	}
	for _, block := range d.node.Blocks {
		if block.Addr().Is4() == own.Is4() && !block.IsSingleIP() && !slices.ContainsFunc(l.Addresses, func(a rules.Address) bool {
			return a.Global && a.Addr().Is4() == own.Is4()
		}) {
			d.hold(l.Name, l.Kind, netip.PrefixFrom(block.Addr(), own.BitLen()))
		}
	}
}

func (d *networkDraft) addPodLinks(own netip.Addr) {
	for _, block := range d.node.Blocks {
		if !d.style.routed() && !block.IsSingleIP() && block.Addr().Is4() == own.Is4() {
			d.hold("cni0", "bridge", netip.PrefixFrom(block.Addr().Next(), block.Bits()))
		}
	}
	for i, pod := range d.node.Pods {
		addr := pod.Addr(own)
		if pod.HostNetwork || !addr.IsValid() || !d.style.routed() && !containing(d.node.Blocks, addr).IsSingleIP() {
			continue
		}
		l := d.link(d.podLinkName(pod, i), "veth")
		if d.style.routed() && pod.Name == "" {
			l.Aliases = slices.DeleteFunc(d.host.LinkNamesInRules(), func(name string) bool {
				return !strings.HasPrefix(name, d.style.podLink) || len(name) < len(d.style.podLink)+11
			})
		}
		d.routes = append(d.routes, rules.NewRoute(netip.PrefixFrom(addr, addr.BitLen()), netip.Addr{}, l.Name))
	}
}

// podLinkName follows Calico, whose rules tell pods apart by their links' names.
func (d *networkDraft) podLinkName(pod *Pod, i int) string {
	if !d.style.routed() {
		return fmt.Sprintf("veth%d", i)
	}
	sum := sha1.Sum([]byte(strings.Replace(pod.String(), "/", ".", 1)))
	return d.style.podLink + hex.EncodeToString(sum[:])[:11]
}
