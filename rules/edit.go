package rules

import (
	"maps"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file edits many rules at once, as a flush or the loading of a file does.

// WithoutChains returns the host without the chains for which remove is true, and
// without the rules that jump to them. A table that is left with no chain goes too.
func (h *Host) WithoutChains(remove func(packet.Place) bool) *Host {
	return h.editTables(func(t *ruleset.Table) *ruleset.Table {
		removed := map[string]bool{}
		for c := range t.Chains.All() {
			if remove(placeOf(t, c)) {
				removed[c.Name] = true
			}
		}
		if len(removed) == 0 {
			return t
		}
		if len(removed) == t.Chains.Len() {
			return nil
		}
		edited := withoutRules(t, func(c *ruleset.Chain) bool { return !removed[c.Name] }, func(c *ruleset.Chain, i int) bool {
			return slices.ContainsFunc(t.Targets(c.Rules[i].Rule), func(target string) bool { return removed[target] })
		})
		edited, _ = edited.Edit("")
		for name := range removed {
			edited.Chains.Delete(name)
		}
		return edited
	})
}

// WithoutRules returns the host without the rules for which remove is true. It looks only at the chains for which in is true.
func (h *Host) WithoutRules(in func(packet.Place) bool, remove func(packet.Step) bool) *Host {
	return h.editTables(func(t *ruleset.Table) *ruleset.Table {
		return withoutRules(t,
			func(c *ruleset.Chain) bool { return in(placeOf(t, c)) },
			func(c *ruleset.Chain, i int) bool { return remove(t.Describe(c, i+1)) })
	})
}

// WithRulesOf returns the host with the chains, policies and rules of another added, as after
// iptables-restore --noflush. In a chain that both have, the added rules follow the
// host's own, except those for which staysLast is true.
func (h *Host) WithRulesOf(other *Host, staysLast func(packet.Step) bool) *Host {
	tables := slices.Clone(h.tables)
	for _, added := range other.tables {
		i := slices.IndexFunc(tables, func(t *ruleset.Table) bool { return sameTable(t, added) })
		if i < 0 {
			tables = append(tables, added)
		} else {
			tables[i] = joinTables(tables[i], added, staysLast)
		}
	}
	return h.withOnly(tables)
}

func placeOf(t *ruleset.Table, c *ruleset.Chain) packet.Place {
	return packet.Place{Backend: t.Backend, Family: t.Family, Table: t.Name, Chain: c.Name, Assumed: t.Assumed}
}

// editTables replaces each table with what edit returns, which may be nil. If none changes, the host stays the same.
func (h *Host) editTables(edit func(*ruleset.Table) *ruleset.Table) *Host {
	var tables []*ruleset.Table
	for _, t := range h.tables {
		if edited := edit(t); edited != nil {
			tables = append(tables, edited)
		}
	}
	if slices.Equal(tables, h.tables) {
		return h
	}
	return h.withOnly(tables)
}

func withoutRules(t *ruleset.Table, in func(*ruleset.Chain) bool, remove func(c *ruleset.Chain, index int) bool) *ruleset.Table {
	edited := t
	for c := range t.Chains.All() {
		if !in(c) {
			continue
		}
		var removed []int
		for i := range c.Rules {
			if remove(c, i) {
				removed = append(removed, i)
			}
		}
		if removed == nil {
			continue
		}
		if edited == t {
			edited, _ = t.Edit("")
		}
		rest := &ruleset.Chain{Name: c.Name, Base: c.Base, Line: c.Line, Anonymous: c.Anonymous}
		for i := range c.Rules {
			if _, isRemoved := slices.BinarySearch(removed, i); !isRemoved {
				rest.Rules = append(rest.Rules, listedAt(t, c, i))
			}
		}
		edited.Chains.Put(rest)
	}
	return edited
}

// listedAt returns a rule with the line and handle that it has in this table, which may share its chain with others.
func listedAt(t *ruleset.Table, c *ruleset.Chain, index int) ruleset.Listed {
	step := t.Describe(c, index+1)
	return ruleset.Listed{Rule: c.Rules[index].Rule, Line: int32(step.Source.Line), Handle: int32(step.Place.Handle)}
}

// joinTables gives the added rules no line, because a table has only one file.
func joinTables(t, added *ruleset.Table, staysLast func(packet.Step) bool) *ruleset.Table {
	edited, _ := t.Edit("")
	edited.Sets = map[string]*ruleset.Set{}
	maps.Copy(edited.Sets, t.Sets)
	for name, set := range added.Sets {
		if old := t.Sets[name]; old != nil {
			elements := slices.Concat(old.Elements, set.Elements)
			set = &ruleset.Set{Elements: elements, Incomplete: old.Incomplete + set.Incomplete, Type: old.Type, Intervals: old.Intervals}
		}
		edited.Sets[name] = set
	}
	for c := range added.Chains.All() {
		joined := &ruleset.Chain{Name: c.Name, Base: c.Base, Anonymous: c.Anonymous}
		var last []ruleset.Listed
		if old := t.Chains.Get(c.Name); old != nil && !old.Anonymous {
			if c.Base == nil || c.Base.Policy == packet.Undecided {
				joined.Base = old.Base
				joined.Line = old.Line
			}
			for i := range old.Rules {
				if staysLast(t.Describe(old, i+1)) {
					last = append(last, listedAt(t, old, i))
				} else {
					joined.Rules = append(joined.Rules, listedAt(t, old, i))
				}
			}
		}
		for _, rule := range c.Rules {
			joined.Rules = append(joined.Rules, ruleset.Listed{Rule: rule.Rule})
		}
		joined.Rules = append(joined.Rules, last...)
		edited.Chains.Put(joined)
	}
	return edited
}
