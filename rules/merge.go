package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// mergeTables keeps one view of each table that the dumps show.
func mergeTables(dumps []*Dump) (tables []*ruleset.Table, notes []string) {
	format := map[*ruleset.Table]Format{}
	for _, d := range dumps {
		for _, t := range d.tables {
			format[t] = d.Format
			i := slices.IndexFunc(tables, func(old *ruleset.Table) bool { return sameTable(old, t) })
			if i < 0 {
				tables = append(tables, t)
				continue
			}
			switch old := tables[i]; {
			case t.Partial && old.Partial && t.Source.File == old.Source.File:
				tables[i] = joinFragments(old, t)
				format[tables[i]] = d.Format
			case hasGaps(t) && !hasGaps(old):
			case format[old] != d.Format && hasGaps(t) == hasGaps(old) && t.Backend == packet.NFTables:
				tables[i] = moreLegible(old, t, d.Format)
			default:
				tables[i] = t
				notes = append(notes, fmt.Sprintf("Table %s is in both %s and %s; the later is used.", t.Name, old.Source, t.Source))
			}
		}
	}
	return evaluateOnce(tables), notes
}

// Repeats counts, for each of a host's dumps, the rules in tables that are
// evaluated from another of them, and the opaque ones among those.
func Repeats(dumps []*Dump) (rules, opaque []int) {
	used, _ := mergeTables(dumps)
	rules, opaque = make([]int, len(dumps)), make([]int, len(dumps))
	for i, d := range dumps {
		for _, t := range d.tables {
			if !t.Partial && !slices.ContainsFunc(used, func(u *ruleset.Table) bool { return sameTable(u, t) && u.Source == t.Source }) {
				all, hidden := t.Count()
				rules[i], opaque[i] = rules[i]+all, opaque[i]+hidden
			}
		}
	}
	return rules, opaque
}

func sameTable(a, b *ruleset.Table) bool {
	unsaid := a.Backend == packet.IPTables && b.Backend != packet.NFTables || b.Backend == packet.IPTables && a.Backend != packet.NFTables
	// A dump that does not name its backend may be the other one of a pair.
	return a.Family == b.Family && a.Name == b.Name && (a.Backend == b.Backend || unsaid && (a.Partial || b.Partial))
}

// moreLegible chooses between nft's text and JSON of one table: the one that
// hides less, and otherwise the text, whose lines a reader can look up.
func moreLegible(old, later *ruleset.Table, laterFormat Format) *ruleset.Table {
	_, oldOpaque := old.Count()
	_, laterOpaque := later.Count()
	if laterOpaque < oldOpaque || laterOpaque == oldOpaque && laterFormat == "nft-text" {
		return later
	}
	return old
}

func joinFragments(old, later *ruleset.Table) *ruleset.Table {
	joined := *old
	joined.Chains, joined.Sets = old.Chains.Clone(), maps.Clone(old.Sets)
	maps.Copy(joined.Sets, later.Sets)
	for c := range later.Chains.All() {
		if have := joined.Chains.Get(c.Name); have == nil || hasGap(have) && (!hasGap(c) || len(c.Rules) >= len(have.Rules)) {
			joined.Chains.Put(c)
		}
	}
	return &joined
}

func hasGap(c *ruleset.Chain) bool {
	return slices.ContainsFunc(c.Rules, func(r ruleset.Listed) bool { return r.IsGap() })
}

func hasGaps(t *ruleset.Table) bool {
	for c := range t.Chains.All() {
		if t.Partial || hasGap(c) {
			return true
		}
	}
	return t.Partial
}

func translates(t *ruleset.Table) bool {
	for c := range t.Chains.All() {
		if c.Base != nil && c.Base.Type == ruleset.NATChain {
			return true
		}
	}
	return t.Name == "nat"
}

// evaluateOnce resolves the tables that both iptables-nft and nft list.
// iptables' view is used, because nft hides the parameters of its extensions,
// unless it is incomplete. Base chains that only nft shows are kept.
func evaluateOnce(tables []*ruleset.Table) []*ruleset.Table {
	for i, native := range tables {
		if native == nil || native.Backend != packet.NFTables {
			continue
		}
		j := slices.IndexFunc(tables, func(t *ruleset.Table) bool {
			return t != nil && t.Family == native.Family && t.Name == native.Name &&
				(t.Backend == packet.IPTablesNFT || t.Backend == packet.IPTables && sameChains(t, native))
		})
		if j < 0 {
			continue
		}
		if hasGaps(tables[j]) && !hasGaps(native) {
			tables[j] = nil
			continue
		}
		rest := *native
		rest.Chains, tables[i] = native.Chains.Clone(), nil
		for c := range native.Chains.All() {
			if c.Base != nil && tables[j].Chains.Get(c.Name) != nil {
				rest.Chains.Delete(c.Name)
			} else if c.Base != nil {
				tables[i] = &rest
			}
		}
	}
	return slices.DeleteFunc(tables, func(t *ruleset.Table) bool { return t == nil })
}

// sameChains reports whether an iptables dump that does not name its backend
// is a view of the nft table, and not a legacy table of the same name.
func sameChains(t, native *ruleset.Table) bool {
	for c := range native.Chains.All() {
		twin := t.Chains.Get(c.Name)
		if twin == nil && !t.Partial || twin != nil && !hasGap(twin) && len(twin.Rules) != len(c.Rules) {
			return false
		}
	}
	return true
}

// mergeNetworks joins the listings of links, routes and neighbours. A later
// listing of routes replaces the tables that it shows.
func mergeNetworks(dumps []*Dump) (n iproute.Network) {
	for _, d := range dumps {
		type view struct {
			table string
			ipv6  bool
		}
		replaced := map[view]bool{}
		for _, r := range d.network.Routes {
			replaced[view{r.Table, r.Dst.Addr().Is6()}] = d.whole
		}
		if len(n.Routes) == 0 { // a large cluster has millions in all, so they are not copied
			n.Routes = slices.Clip(d.network.Routes)
		} else if len(replaced) > 0 {
			kept := slices.DeleteFunc(slices.Clone(n.Routes), func(r Route) bool { return replaced[view{r.Table, r.Dst.Addr().Is6()}] })
			n.Routes = slices.Concat(kept, d.network.Routes)
		}
		if rules := d.network.Rules; len(rules) > 0 {
			n.Rules = append(slices.DeleteFunc(n.Rules, func(r iproute.Rule) bool { return r.IPv6 == rules[0].IPv6 }), rules...)
		}
		n.Neighbours, n.FDB = append(n.Neighbours, d.network.Neighbours...), append(n.FDB, d.network.FDB...)
		for _, l := range d.network.Links {
			if i := slices.IndexFunc(n.Links, func(old Link) bool { return old.Name == l.Name }); i >= 0 {
				n.Links[i] = joinLink(n.Links[i], l, d.shows == linkAddresses)
			} else {
				n.Links = append(n.Links, l)
			}
		}
	}
	return n
}

// joinLink combines two listings of a link, each of which may lack details.
func joinLink(old, later Link, laterHasAddresses bool) Link {
	joined, other := old, later
	if laterHasAddresses {
		joined, other = later, old
	}
	joined.Kind, joined.MAC, joined.Master = cmp.Or(joined.Kind, other.Kind), cmp.Or(joined.MAC, other.MAC), cmp.Or(joined.Master, other.Master)
	joined.MTU, joined.Tunnel = cmp.Or(joined.MTU, other.MTU), cmp.Or(joined.Tunnel, other.Tunnel)
	if other.HairpinOff && !joined.HairpinOff {
		joined.HairpinOff, joined.Source = true, other.Source
	}
	return joined
}
