package rules

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Chain is a chain's rules, to look at.
type Chain struct {
	// Policy has the chain's place, and the text and source of its declaration.
	Policy packet.Step
	// Hooked says that this is a base chain, attached to Policy.Hook.
	Hooked bool

	table *ruleset.Table
	chain *ruleset.Chain
}

// Tables returns the place of each table.
func (h *Host) Tables() (places []packet.Place) {
	for _, t := range h.tables {
		places = append(places, packet.Place{Backend: t.Backend, Family: t.Family, Table: t.Name})
	}
	return places
}

// Jumps reports whether a rule of one chain leads to another, in the table that a place is in.
func (h *Host) Jumps(at packet.Place, from, to string) bool {
	return slices.ContainsFunc(h.tablesAt(at), func(t *ruleset.Table) bool {
		chain := t.Chains.Get(from)
		return chain != nil && slices.ContainsFunc(chain.Rules, func(r ruleset.Listed) bool {
			return slices.Contains(t.Targets(r.Rule), to)
		})
	})
}

// Chains returns the chains for which keep is true, by table and then by name.
func (h *Host) Chains(keep func(packet.Place) bool) []Chain { return chainsOf(h.tables, keep) }

// ChainsBeside is Chains for the one table that a place is in.
func (h *Host) ChainsBeside(at packet.Place, keep func(packet.Place) bool) []Chain {
	return chainsOf(h.tablesAt(at), keep)
}

func (h *Host) tablesAt(at packet.Place) []*ruleset.Table {
	return slices.DeleteFunc(slices.Clone(h.tables), func(t *ruleset.Table) bool {
		return t.Backend != at.Backend || t.Family != at.Family || t.Name != at.Table
	})
}

func chainsOf(tables []*ruleset.Table, keep func(packet.Place) bool) (chains []Chain) {
	for _, t := range tables {
		start := len(chains)
		for c := range t.Chains.All() {
			if !keep(packet.Place{Backend: t.Backend, Family: t.Family, Table: t.Name, Chain: c.Name}) {
				continue
			}
			view := Chain{Policy: t.Describe(c, 0), Hooked: c.Base != nil, table: t, chain: c}
			if c.Base != nil {
				view.Policy.Hook, view.Policy.Action = c.Base.Hook, c.Base.Policy
			}
			chains = append(chains, view)
		}
		slices.SortFunc(chains[start:], func(a, b Chain) int { return strings.Compare(a.chain.Name, b.chain.Name) })
	}
	return chains
}

// Rules returns the place, source and text of each rule.
func (c Chain) Rules() []packet.Step {
	rules := make([]packet.Step, len(c.chain.Rules))
	for i := range rules {
		rules[i] = c.table.Describe(c.chain, i+1)
	}
	return rules
}

// LinkNamesInRules returns the names of links that rules compare with, sorted.
// A wildcard gives its prefix.
func (h *Host) LinkNamesInRules() []string {
	names := map[string]bool{}
	for _, t := range h.tables {
		t.Constants(nil, func(f ruleset.Field, r ruleset.Range) {
			if name := r.From.Name(); name != "" && (f == ruleset.InLink || f == ruleset.OutLink) {
				names[name] = true
			}
		})
	}
	return slices.Sorted(maps.Keys(names))
}

// NetworksInRules returns the networks, single addresses aside, that rules
// compare with or that ipsets hold.
func (h *Host) NetworksInRules() []netip.Prefix {
	networks := map[netip.Prefix]bool{}
	add := func(r ruleset.Range) {
		if p, ok := r.Prefix(); ok && !r.Single() {
			networks[p] = true
		}
	}
	for _, t := range h.tables {
		t.Constants(nil, func(f ruleset.Field, r ruleset.Range) {
			if f == ruleset.SrcAddr || f == ruleset.DstAddr {
				add(r)
			}
		})
	}
	for _, set := range h.ipsets {
		if set.Set == nil || !slices.Equal(set.Dimensions, []ruleset.Dimension{ruleset.AddressDimension}) {
			continue
		}
		for i := range set.Set.Elements {
			add(set.Set.Elements[i].Key[0])
		}
	}
	return slices.SortedFunc(maps.Keys(networks), netip.Prefix.Compare)
}

// SameRules reports whether two hosts have the same tables, chains and rules,
// in any order: kube-proxy lists Services in an order of its own on each node.
func (h *Host) SameRules(other *Host) bool {
	sameChain := func(a, b *ruleset.Chain) bool {
		return b != nil && (a.Base == nil) == (b.Base == nil) && (a.Base == nil || a.Base.Policy == b.Base.Policy) &&
			slices.Equal(sortedTexts(a), sortedTexts(b))
	}
	return len(h.tables) == len(other.tables) && !slices.ContainsFunc(h.tables, func(t *ruleset.Table) bool {
		return !slices.ContainsFunc(other.tables, func(u *ruleset.Table) bool {
			return sameTable(t, u) && t.Chains.Len() == u.Chains.Len() &&
				!slices.ContainsFunc(slices.Collect(t.Chains.All()), func(c *ruleset.Chain) bool { return !sameChain(c, u.Chains.Get(c.Name)) })
		})
	})
}

func sortedTexts(c *ruleset.Chain) (texts []string) {
	for _, r := range c.Rules {
		texts = append(texts, r.Text)
	}
	slices.Sort(texts)
	return texts
}

// RestoredMark is a rule that copies bits of the connection's mark to the packet.
type RestoredMark = ruleset.RestoredMark

// RestoredMarks returns the rules of one IP family that may steer replies by policy routing.
func (h *Host) RestoredMarks(ipv6 bool) []RestoredMark {
	family := [2]packet.Family{packet.IPv4, packet.IPv6}[familyIndex(ipv6)]
	return restoredMarks(slices.DeleteFunc(slices.Clone(h.tables), func(t *ruleset.Table) bool {
		return t.Family != family && t.Family != packet.Inet
	}))
}

func restoredMarks(tables []*ruleset.Table) (marks []RestoredMark) {
	for _, t := range tables {
		// iptables' nat table sees only a connection's first packet, and is by far the largest.
		if t.Name != "nat" || t.Backend == packet.NFTables {
			marks = append(marks, t.RestoredMarks()...)
		}
	}
	return marks
}
