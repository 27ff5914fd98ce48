package cluster

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// podNetworkStyle is how the cluster's network plugin connects pods.
type podNetworkStyle struct {
	// routed gives each pod a link and a route, instead of a bridge port.
	routed bool
	// tunnel is the name of the link between nodes, or "" for plain routes.
	tunnel, kind string
	setup        rules.Tunnel
}

func (s podNetworkStyle) String() string {
	pods, between := "pods on a bridge", "plain routes between nodes"
	if s.routed {
		pods = "a link for each pod"
	}
	if s.tunnel != "" {
		between = "the tunnel " + s.tunnel + " between nodes"
	}
	return pods + ", with " + between
}

// usualLinks says what the links of well-known names are, for listings that
// show no details. The first prefix that fits wins.
var usualLinks = []struct {
	prefix, kind string
	setup        rules.Tunnel
}{
	{prefix: "flannel-wg", kind: "wireguard"},
	{prefix: "flannel.ipip", kind: "ipip"},
	{"flannel", "vxlan", rules.Tunnel{VNI: 1, Port: 8472}},
	{"vxlan.calico", "vxlan", rules.Tunnel{VNI: 4096, Port: 4789}},
	{"vxlan-v6.calico", "vxlan", rules.Tunnel{VNI: 4096, Port: 4789}},
	{"cilium_vxlan", "vxlan", rules.Tunnel{Port: 8472, External: true}},
	{prefix: "tunl0", kind: "ipip"}, {prefix: "tun-", kind: "ipip"},
	{prefix: "wireguard.cali", kind: "wireguard"}, {prefix: "wg", kind: "wireguard"}, {prefix: "cilium_wg", kind: "wireguard"},
	{prefix: "tailscale", kind: "tun"}, {prefix: "tun", kind: "tun"},
	{prefix: "cni", kind: "bridge"}, {prefix: "cbr", kind: "bridge"}, {prefix: "kube-bridge", kind: "bridge"},
	{prefix: "docker", kind: "bridge"}, {prefix: "br-", kind: "bridge"}, {prefix: "virbr", kind: "bridge"},
	{prefix: "weave", kind: "bridge"}, {prefix: "podman", kind: "bridge"}, {prefix: "lxdbr", kind: "bridge"},
	{prefix: "kube-ipvs", kind: "dummy"}, {prefix: "nodelocaldns", kind: "dummy"},
	{prefix: "veth", kind: "veth"}, {prefix: "cali", kind: "veth"}, {prefix: "eni", kind: "veth"}, {prefix: "azv", kind: "veth"},
	{prefix: "lxc", kind: "veth"}, {prefix: "cilium_", kind: "veth"}, {prefix: "vlan", kind: "vlan"},
	{prefix: "lo", kind: "loopback"},
}

func usualLink(name string) (kind string, setup rules.Tunnel) {
	for _, usual := range usualLinks {
		if strings.HasPrefix(name, usual.prefix) {
			return usual.kind, usual.setup
		}
	}
	return "", rules.Tunnel{}
}

func isVirtual(name string) bool {
	kind, _ := usualLink(name)
	return kind != ""
}

// withLinkKinds fills in the kinds and tunnel settings that a listing omits.
func withLinkKinds(h *rules.Host) *rules.Host {
	var refined []rules.Link
	for _, shown := range h.Links() {
		l := *shown
		kind, setup := usualLink(l.Name)
		if l.Kind == "" && l.Name != "lo" {
			l.Kind = kind
		}
		if l.Kind == "vxlan" && l.Tunnel.Port == 0 {
			l.Tunnel = setup
		}
		if l.Kind != shown.Kind || l.Tunnel != shown.Tunnel {
			refined = append(refined, l)
		}
	}
	if refined == nil {
		return h
	}
	return h.WithNetwork(refined, nil)
}

// podNetworkStyle takes the best evidence there is: a node's links, the Nodes'
// annotations, and last the names of chains and pods.
func (c *Cluster) podNetworkStyle() (style podNetworkStyle) {
	annotated := func(key string) string {
		for _, n := range c.Nodes {
			if value := n.Annotation(key); value != "" {
				return value
			}
		}
		return ""
	}
	first := c.hosts[:min(len(c.hosts), 3)]
	runs := func(o platform.Owner, podPrefixes ...string) bool {
		return c.RunsPod(nil, podPrefixes...) != nil || slices.ContainsFunc(first, func(h *rules.Host) bool { return platform.OnHost(h, o) })
	}
	style.routed = annotated("projectcalico.org/IPv4Address") != "" || runs(platform.Calico, "calico-node", "canal")
	routesShown := false
	for _, h := range c.hosts {
		routesShown = routesShown || h.Shows(false).Routes
		for _, name := range []string{"flannel.1", "vxlan.calico", "flannel-wg", "tunl0"} {
			if l := h.Link(name); l != nil && !l.Down && style.tunnel == "" {
				style.tunnel, style.kind, style.setup = name, l.Kind, rules.Tunnel{VNI: l.Tunnel.VNI, Port: l.Tunnel.Port}
			}
		}
	}
	switch backend := annotated("flannel.alpha.coreos.com/backend-type"); {
	case style.tunnel != "" || routesShown:
		return style
	case annotated("projectcalico.org/IPv4VXLANTunnelAddr") != "":
		style.tunnel = "vxlan.calico"
	case annotated("projectcalico.org/IPv4IPIPTunnelAddr") != "":
		style.tunnel = "tunl0"
	case backend == "wireguard":
		style.tunnel = "flannel-wg"
	case backend == "vxlan" || backend == "" && runs(platform.Flannel, "kube-flannel", "canal"):
		style.tunnel = "flannel.1"
	}
	style.kind, style.setup = usualLink(style.tunnel)
	return style
}

// RunsPod returns a pod whose name has one of the prefixes, on a node or, if
// that is nil, anywhere.
func (m *Model) RunsPod(on *Node, prefixes ...string) *Pod {
	pods := m.Pods
	if on != nil {
		pods = on.Pods
	}
	for _, p := range pods {
		if p.HostNetwork && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(p.Name, prefix) }) {
			return p
		}
	}
	return nil
}

// assignBlocks works out each node's pod networks: the API's where its pods are
// in them, else the usual blocks around its pods, else their single addresses.
func (c *Cluster) assignBlocks(routed bool) {
	claimants := map[netip.Prefix]*Node{}
	shared := map[netip.Prefix]bool{}
	for addr, pod := range c.podAt {
		block := usualBlock(addr, routed)
		shared[block] = shared[block] || claimants[block] != nil && claimants[block] != pod.Node
		claimants[block] = pod.Node
	}
	for _, n := range c.Nodes {
		for _, a := range n.Addrs {
			shared[usualBlock(a, routed)] = true
		}
	}
	for _, n := range c.Nodes {
		blocks, assigned := map[netip.Prefix]bool{}, n.PodCIDRs()
		for _, pod := range n.Pods {
			for _, addr := range pod.Addrs {
				switch block := usualBlock(addr, routed); {
				case pod.HostNetwork:
				case containing(assigned, addr).IsValid():
					blocks[containing(assigned, addr)] = true
				case shared[block]:
					blocks[netip.PrefixFrom(addr, addr.BitLen())] = true
				default:
					blocks[block] = true
				}
			}
		}
		if n.Blocks = sortedPrefixes(blocks); len(n.Blocks) == 0 && !routed {
			n.Blocks = assigned
		}
	}
}

// findPodRanges returns, for each family, the network that all pods are in: the
// narrowest one that a rule names, as kube-proxy's and the plugin's do, or else
// the narrowest there is.
func (c *Cluster) findPodRanges() (ranges []netip.Prefix) {
	var named []netip.Prefix
	for _, n := range c.Nodes {
		if n.Saved != nil && len(named) == 0 {
			named = c.Host(n).NetworksInRules()
		}
	}
	for _, like := range FarAway {
		var all netip.Prefix
		for _, n := range c.Nodes {
			for _, pod := range n.Pods {
				if addr := pod.Addr(like); addr.IsValid() && !pod.HostNetwork {
					all = Covering(all, usualBlock(addr, true))
				}
			}
			for _, block := range n.Blocks {
				if block.Addr().Is4() == like.Is4() {
					all = Covering(all, block)
				}
			}
		}
		best := netip.Prefix{}
		for _, p := range named {
			// A node's own block is named too; the whole range is wider.
			if all.IsValid() && p.Contains(all.Addr()) && p.Bits() <= min(all.Bits(), usualBlock(like, false).Bits()-1) && p.Bits() >= 8 && p.Bits() > best.Bits() {
				best = p
			}
		}
		if best.IsValid() {
			all = best
		}
		if all.IsValid() {
			ranges = append(ranges, all)
		}
	}
	return ranges
}

// Covering returns the narrowest network that contains both. a may be zero.
func Covering(a, b netip.Prefix) netip.Prefix {
	if !a.IsValid() {
		return b.Masked()
	}
	for bits := min(a.Bits(), b.Bits()); ; bits-- {
		if p := netip.PrefixFrom(a.Addr(), bits).Masked(); p.Contains(b.Addr()) || bits <= 0 {
			return p
		}
	}
}
