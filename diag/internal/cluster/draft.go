package cluster

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// This file gives one node the links and routes that the input does not show.

// networkDraft collects what one node's network lacks.
type networkDraft struct {
	*Cluster
	node   *Node
	host   *rules.Host
	style  podNetworkStyle
	links  []rules.Link
	routes []rules.Route
	// nodeAddrs has the addresses of all nodes.
	nodeAddrs map[netip.Addr]bool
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

// freeAddr returns the usual address for a bridge or a tunnel or, if a pod has that, the next that none has.
func (d *networkDraft) freeAddr(usual netip.Addr) netip.Addr {
	for d.podAt[usual] != nil {
		usual = usual.Next()
	}
	return usual
}

// tunnelAddr returns the address of the tunnel on the node that has a block.
func (d *networkDraft) tunnelAddr(block netip.Prefix) netip.Addr {
	if block.IsSingleIP() {
		return block.Addr()
	}
	return d.freeAddr(block.Addr())
}

// hold gives a link an address, unless the host is shown to have it.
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

// addFamily adds what is missing in the family of one of the node's addresses.
func (d *networkDraft) addFamily(own netip.Addr) {
	shown := d.host.Shows(own.Is6())
	uplink := d.addUplink(own)
	if !shown.Addresses && d.State(d.node).Own.HasVirtualServers() {
		d.addIPVSLink(own)
	}
	if shown.Routes {
		// A plain list of routes does not show the tunnel's own address.
		if l := d.host.Link(d.style.tunnel); l != nil && !shown.Addresses && len(l.Addresses) == 0 {
			d.addTunnel(own)
		}
		return
	}
	d.routes = append(d.routes, rules.NewRoute(netip.PrefixFrom(own, 0).Masked(), d.usualGateway(own), uplink))
	d.addPodLinks(own)
	if d.style.tunnel != "" {
		d.addTunnel(own)
	}
	if !d.style.routedOutside {
		d.addPeerRoutes(own, uplink)
	}
}

// usualGateway returns the first address of a node's network that no node has. A node's would make that node the router.
func (d *networkDraft) usualGateway(own netip.Addr) netip.Addr {
	gateway := usualBlock(own, false).Addr().Next()
	for d.nodeAddrs[gateway] {
		gateway = gateway.Next()
	}
	return gateway
}

// addPeerRoutes adds a route to the pods of each other node.
func (d *networkDraft) addPeerRoutes(own netip.Addr, uplink string) {
	for _, peer := range d.Nodes {
		gateway := peer.Addr(own)
		for _, block := range peer.Blocks {
			switch {
			case peer == d.node || block.Addr().Is4() != own.Is4() || !gateway.IsValid():
			case d.style.tunnel == "":
				d.routes = append(d.routes, rules.NewRoute(block, gateway, uplink))
			case d.style.kind == "ipip":
				d.routes = append(d.routes, rules.NewRoute(block, gateway, d.style.tunnel))
			default:
				d.routes = append(d.routes, rules.NewRoute(block, d.tunnelAddr(block), d.style.tunnel))
			}
		}
	}
}

// addIPVSLink binds the Services' addresses as kube-proxy does. IPVS sees only packets for the host itself.
func (d *networkDraft) addIPVSLink(own netip.Addr) {
	var addresses []rules.Address
	for _, s := range d.Services {
		for _, addr := range slices.Concat(s.ClusterIPs, s.ExternalIPs, s.LoadBalancerIPs) {
			if addr.Is4() == own.Is4() && !d.host.Holds(addr) && !slices.Contains(d.node.Addrs, addr) {
				addresses = append(addresses, rules.Address{Prefix: netip.PrefixFrom(addr, addr.BitLen()), Global: true})
			}
		}
	}
	if len(addresses) > 0 {
		l := d.link(platform.IPVSLink, "dummy")
		l.Addresses = slices.Concat(l.Addresses, addresses)
	}
}

// withNetworkLength gives an address the length of the network that a route puts on its link, or else the usual one.
func (d *networkDraft) withNetworkLength(own netip.Addr, link string) netip.Prefix {
	for _, r := range d.host.Routes() {
		onLink := r.Uses(link) && !r.Hops[0].Gateway.IsValid()
		if onLink && r.Dst.Bits() > 0 && r.Dst.Contains(own) {
			return netip.PrefixFrom(own, r.Dst.Bits())
		}
	}
	return netip.PrefixFrom(own, usualBlock(own, false).Bits())
}

// addUplink makes sure that a link has the node's address, and returns its name.
func (d *networkDraft) addUplink(own netip.Addr) string {
	if l, _ := d.Uplink(d.node, own); l != nil {
		d.hold(l.Name, "", d.withNetworkLength(own, l.Name))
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
	if len(names) > 1 { // the card may be any of those that the rules name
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
		hasAddress := slices.ContainsFunc(l.Addresses, func(a rules.Address) bool { return a.Global && a.Addr().Is4() == own.Is4() })
		if block.Addr().Is4() == own.Is4() && !block.IsSingleIP() && !hasAddress {
			d.hold(l.Name, l.Kind, netip.PrefixFrom(d.tunnelAddr(block), own.BitLen()))
		}
	}
}

func (d *networkDraft) addPodLinks(own netip.Addr) {
	for _, block := range d.node.Blocks {
		if !d.style.routed() && !block.IsSingleIP() && block.Addr().Is4() == own.Is4() {
			d.hold("cni0", "bridge", netip.PrefixFrom(d.freeAddr(block.Addr().Next()), block.Bits()))
		}
	}
	for i, pod := range d.node.Pods {
		addr := pod.Addr(own)
		onBridge := !d.style.routed() && !containing(d.node.Blocks, addr).IsSingleIP()
		if pod.HostNetwork || !addr.IsValid() || onBridge {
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

// podLinkName follows Calico and the VPC CNI, whose rules tell pods apart by their links' names.
func (d *networkDraft) podLinkName(pod *Pod, i int) string {
	if !d.style.routed() {
		return fmt.Sprintf("veth%d", i)
	}
	sum := sha1.Sum([]byte(strings.Replace(pod.String(), "/", ".", 1)))
	return d.style.podLink + hex.EncodeToString(sum[:])[:11]
}
