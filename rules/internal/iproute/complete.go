package iproute

import (
	"net/netip"
	"slices"
)

// Loopback is the name of the loopback link.
const Loopback = "lo"

// Complete returns the network with what the kernel derives by itself, so that
// a listing of only addresses or only routes is enough: the links and addresses
// that routes name, and the local and connected routes of each address.
func (n Network) Complete() Network {
	n = n.WithLinksOfRoutes()
	n.Routes = slices.Concat(n.Routes, n.impliedRoutes())
	return n
}

// WithLinksOfRoutes is Complete for the links and their addresses alone.
func (n Network) WithLinksOfRoutes() Network {
	n.Links = slices.Clone(n.Links)
	n.addLinksOfRoutes()
	return n
}

// impliedRoutes returns the local and connected routes of the addresses, where no listing shows their table.
func (n Network) impliedRoutes() (implied []Listed) {
	type view struct {
		table string
		ipv6  bool
	}
	listed := map[view]bool{}
	var last view
	for _, r := range n.Routes {
		if v := (view{r.Table, r.Dst.Addr().Is6()}); v != last && r.Source.File != "" && !r.Partial {
			listed[v] = true
			last = v
		}
	}
	have := map[netip.Prefix]bool{} // from an earlier call
	for _, r := range n.Routes {
		if r.Source.File == "" && r.Src.IsValid() {
			have[r.Dst] = true
		}
	}
	for _, link := range n.Links {
		for _, a := range link.Addresses {
			addr, hops := a.Addr(), []Hop{{Link: link.Name, Weight: 1}}
			own := netip.PrefixFrom(addr, addr.BitLen())
			if link.Name == Loopback && addr.IsLoopback() {
				own = a.Masked()
			}
			if !listed[view{LocalTable, addr.Is6()}] && !have[own] {
				implied = append(implied, NewListed(Route{Dst: own, Type: Local, Table: LocalTable, Hops: hops, Src: addr}))
			}
			if !listed[view{MainTable, addr.Is6()}] && a.Global && !a.IsSingleIP() && !a.Secondary && !have[a.Masked()] {
				implied = append(implied, NewListed(Route{Dst: a.Masked(), Type: Unicast, Table: MainTable, Hops: hops, Src: addr}))
			}
		}
	}
	return implied
}

func (n *Network) addLinksOfRoutes() {
	position, held := map[string]int{}, map[netip.Addr]bool{}
	for i, link := range n.Links {
		position[link.Name] = i
		for _, a := range link.Addresses {
			held[a.Addr()] = true
		}
	}
	link := func(name string) *Link {
		if _, ok := position[name]; !ok {
			position[name] = len(n.Links)
			n.Links = append(n.Links, Link{Name: name})
		}
		return &n.Links[position[name]]
	}
	hold := func(l *Link, p netip.Prefix, global bool) {
		if !held[p.Addr()] {
			held[p.Addr()] = true
			l.Addresses = append(slices.Clone(l.Addresses), Address{Prefix: p, Global: global})
		}
	}
	hold(link(Loopback), netip.MustParsePrefix("127.0.0.1/8"), false)
	hold(link(Loopback), netip.MustParsePrefix("::1/128"), false)
	for _, r := range n.Routes {
		for _, hop := range r.Hops {
			l := link(hop.Link)
			if r.Type == Unicast && !hop.Gateway.IsValid() && r.Dst.Bits() > 0 && r.Dst.Contains(r.Src) {
				hold(l, netip.PrefixFrom(r.Src, r.Dst.Bits()), true)
			}
		}
	}
	// An address with no network, such as a tunnel's, shows only in the local table.
	for _, r := range n.Routes {
		if r.Type == Local && r.Dst.IsSingleIP() && len(r.Hops) == 1 && r.Hops[0].Link != Loopback {
			hold(link(r.Hops[0].Link), r.Dst, !r.Dst.Addr().IsLinkLocalUnicast())
		}
	}
}
