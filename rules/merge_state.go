package rules

import (
	"cmp"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iptables"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

// This file joins a host's listings of ipsets, links and routes.

// mergeIPSets returns the sets by name. The kernel keeps every set that a rule
// uses, so if one is not listed, the listing was cut off inside its last set.
func mergeIPSets(dumps []*Dump) map[string]*ruleset.IPSet {
	sets := map[string]*ruleset.IPSet{}
	for _, d := range dumps {
		for _, set := range d.ipsets {
			sets[set.Name] = set
		}
	}
	if !usesUnlistedIPSet(dumps, sets) {
		return sets
	}
	for _, d := range dumps {
		if !d.whole || len(d.ipsets) == 0 {
			continue
		}
		last := d.ipsets[len(d.ipsets)-1]
		if sets[last.Name] == last {
			sets[last.Name] = iptables.CutOff(last)
		}
	}
	return sets
}

func usesUnlistedIPSet(dumps []*Dump, listed map[string]*ruleset.IPSet) bool {
	for _, d := range dumps {
		for name := range d.ipsetsUsed {
			if listed[name] == nil {
				return true
			}
		}
	}
	return false
}

// mergeNetworks joins the listings of links, routes and neighbours.
func mergeNetworks(dumps []*Dump) (n iproute.Network) {
	for _, d := range dumps {
		n.Routes = joinRoutes(n.Routes, d)
		// Some of the routing rules would be taken for all of them.
		if len(d.network.Rules) > 0 && !d.cut {
			n.Rules = slices.DeleteFunc(n.Rules, func(r iproute.Rule) bool { return r.IPv6 == d.ipv6 })
			n.Rules = append(n.Rules, d.network.Rules...)
		}
		// An entry on a line that is lost would seem to be missing from the host.
		if len(d.Problems) == 0 {
			n.Neighbours = append(n.Neighbours, d.network.Neighbours...)
			n.FDB = append(n.FDB, d.network.FDB...)
		}
		for _, l := range d.network.Links {
			i := slices.IndexFunc(n.Links, func(old Link) bool { return old.Name == l.Name })
			if i < 0 {
				n.Links = append(n.Links, l)
				continue
			}
			hasMoreAddresses := d.whole || len(l.Addresses) > len(n.Links[i].Addresses)
			n.Links[i] = joinLink(n.Links[i], l, d.shows == linkAddresses && hasMoreAddresses)
		}
	}
	return n
}

// joinRoutes adds a dump's routes. A whole listing replaces the routing tables that it shows.
func joinRoutes(routes []iproute.Listed, d *Dump) []iproute.Listed {
	added := d.network.Routes
	if d.cut {
		added = partialRoutes(added)
	}
	if len(added) == 0 {
		return routes
	}
	if len(routes) == 0 {
		return slices.Clip(added) // a large cluster has millions in all, so they are not copied
	}
	type routingTable struct {
		name string
		ipv6 bool
	}
	tableOf := func(r iproute.Listed) routingTable { return routingTable{r.Table, r.Dst.Addr().Is6()} }
	replaced := map[routingTable]bool{}
	for _, r := range added {
		replaced[tableOf(r)] = d.whole
	}
	kept := slices.DeleteFunc(slices.Clone(routes), func(r iproute.Listed) bool { return replaced[tableOf(r)] })
	return slices.Concat(kept, added)
}

// partialRoutes returns what can be used of a listing that is cut off. Only in
// the main table can the usual routes stand in for those that are missing.
func partialRoutes(listed []iproute.Listed) (usable []iproute.Listed) {
	for _, r := range listed {
		if r.Table == iproute.MainTable {
			partial := r.Whole()
			partial.Partial = true
			usable = append(usable, iproute.NewListed(partial))
		}
	}
	return usable
}

// joinLink combines two listings of a link, each of which may lack details.
func joinLink(old, later Link, useLaterAddresses bool) Link {
	joined, other := old, later
	if useLaterAddresses {
		joined, other = later, old
	}
	joined.Kind = cmp.Or(joined.Kind, other.Kind)
	joined.MAC = cmp.Or(joined.MAC, other.MAC)
	joined.Master = cmp.Or(joined.Master, other.Master)
	joined.MTU = cmp.Or(joined.MTU, other.MTU)
	joined.Tunnel = cmp.Or(joined.Tunnel, other.Tunnel)
	if other.HairpinOff && !joined.HairpinOff {
		joined.HairpinOff = true
		joined.Source = other.Source
	}
	return joined
}
