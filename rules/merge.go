package rules

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file decides which copy of a table counts, where a host's dumps have several.

// tableCopy is a table as one dump shows it.
type tableCopy struct {
	*ruleset.Table
	dump *Dump
	// date is zero if the dump does not tell.
	date time.Time
	// doubted says that it was merged from copies that differ.
	doubted bool
}

// mergeTables keeps one copy of each table that the dumps show. The notes say
// which copy was preferred, where they differ.
func mergeTables(dumps []*Dump) (tables []*ruleset.Table, notes []string) {
	var kept []tableCopy
	for _, d := range dumps {
		for _, t := range d.tables {
			if isDeletedSince(t, d, dumps) {
				notes = append(notes, fmt.Sprintf("Table %s in %s is not used, because a newer dump has no such table.", t.Name, t.Source))
				continue
			}
			next := tableCopy{Table: t, dump: d, date: d.dateOf(t)}
			i := slices.IndexFunc(kept, func(c tableCopy) bool { return sameTable(c.Table, t) })
			if i < 0 {
				kept = append(kept, next)
				continue
			}
			merged, note := mergeCopies(kept[i], next)
			kept[i] = merged
			if note != "" {
				notes = append(notes, note)
			}
		}
	}
	for _, c := range kept {
		tables = append(tables, c.Table)
	}
	return evaluateOnce(tables), notes
}

func (d *Dump) dateOf(t *ruleset.Table) time.Time {
	if date, found := d.dates[t]; found {
		return date
	}
	return d.Date
}

// isDeletedSince reports whether a newer, whole dump of the same backend lacks one of d's tables.
func isDeletedSince(t *ruleset.Table, d *Dump, dumps []*Dump) bool {
	// A dump of one table may have been made with -t, and without the name of
	// its backend a dump may be of the other one.
	return slices.ContainsFunc(dumps, func(other *Dump) bool {
		isNewer := !d.Date.IsZero() && other.Date.After(d.Date)
		sameBackend := other.backend == d.backend && d.backend != packet.IPTables && other.ipv6 == d.ipv6
		return isNewer && sameBackend && other.whole && len(other.tables) > 1 && !other.hasTable(t.Name)
	})
}

func (d *Dump) hasTable(name string) bool {
	return slices.ContainsFunc(d.tables, func(t *ruleset.Table) bool { return t.Name == name })
}

// mergeCopies makes one table of two copies, given in the order of the input.
func mergeCopies(first, second tableCopy) (merged tableCopy, note string) {
	bothDated := !first.date.IsZero() && !second.date.IsZero()
	textAndJSON := first.Backend == packet.NFTables && first.dump.Format != second.dump.Format
	switch {
	case bothDated && second.date.After(first.date):
		return second, newerNote(second, first)
	case bothDated && first.date.After(second.date):
		return first, newerNote(first, second)
	case first.Partial && second.Partial && first.Source.File == second.Source.File:
		second.Table = joinFragments(first.Table, second.Table)
		return second, ""
	case textAndJSON && !first.doubted && hasGaps(first.Table) == hasGaps(second.Table):
		return moreLegible(first, second), ""
	}
	merged, other := second, first
	if first.doubted || showsMore(first, second) {
		merged, other = first, second
	}
	if other.Partial {
		return merged, "" // even the name of its table may be a guess
	}
	doubted := doubtDifferences(merged, other)
	if doubted == nil {
		if merged.date.IsZero() && !merged.doubted {
			merged.date = other.date
		}
		return merged, ""
	}
	merged = tableCopy{Table: doubted, dump: merged.dump, doubted: true}
	return merged, fmt.Sprintf("Table %s differs between %s and %s, and no date tells which is newer. The rules that differ are unknown.",
		first.Name, first.Source, second.Source)
}

// newerNote is empty if the two copies agree.
func newerNote(newer, older tableCopy) string {
	if !hasGaps(newer.Table) && doubtDifferences(newer, older) == nil {
		return ""
	}
	return fmt.Sprintf("Table %s is in both %s and %s. The first is newer by its date, and is used.",
		newer.Name, newer.Source, older.Source)
}

// showsMore prefers a whole table to a part, and any other form to iptables -L, which hides details.
func showsMore(a, b tableCopy) bool {
	if hasGaps(a.Table) != hasGaps(b.Table) {
		return hasGaps(b.Table)
	}
	return a.dump.Format != iptablesList && b.dump.Format == iptablesList
}

// Repeats counts, for each of a host's dumps, the rules in tables that are
// evaluated from another of them, and the opaque ones among those.
func Repeats(dumps []*Dump) (rules, opaque []int) {
	used, _ := mergeTables(dumps)
	rules = make([]int, len(dumps))
	opaque = make([]int, len(dumps))
	for i, d := range dumps {
		for _, t := range d.tables {
			isUsed := slices.ContainsFunc(used, func(u *ruleset.Table) bool { return sameTable(u, t) && u.Source == t.Source })
			if !t.Partial && !isUsed {
				all, hidden := t.Count()
				rules[i] += all
				opaque[i] += hidden
			}
		}
	}
	return rules, opaque
}

func sameTable(a, b *ruleset.Table) bool {
	switch {
	case a.Family != b.Family || a.Name != b.Name:
		return false
	case a.Backend == b.Backend:
		return true
	case a.Backend == packet.NFTables || b.Backend == packet.NFTables:
		return false
	}
	// A whole table of an unnamed backend may be the legacy one beside nft's, or the reverse.
	backendUnnamed := a.Backend == packet.IPTables || b.Backend == packet.IPTables
	return backendUnnamed && (a.Partial || b.Partial)
}

// moreLegible chooses between nft's text and JSON of one table: the one that
// hides less, and otherwise the text, whose lines a reader can look up.
func moreLegible(first, second tableCopy) tableCopy {
	_, firstOpaque := first.Count()
	_, secondOpaque := second.Count()
	textWinsTie := secondOpaque == firstOpaque && second.dump.Format == nftText
	if secondOpaque < firstOpaque || textWinsTie {
		return second
	}
	return first
}

// joinFragments keeps, of each chain, the copy that shows more.
func joinFragments(first, second *ruleset.Table) *ruleset.Table {
	joined := *first
	joined.Chains = first.Chains.Clone()
	joined.Sets = maps.Clone(first.Sets)
	maps.Copy(joined.Sets, second.Sets)
	for c := range second.Chains.All() {
		have := joined.Chains.Get(c.Name)
		if have != nil && !hasGap(have) {
			continue
		}
		if have == nil || !hasGap(c) || len(c.Rules) >= len(have.Rules) {
			joined.Chains.PutFrom(&second.Chains, c)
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
		j := slices.IndexFunc(tables, func(t *ruleset.Table) bool { return t != nil && isViewOf(t, native) })
		switch {
		case j < 0:
		case hasGaps(tables[j]) && !hasGaps(native):
			tables[j] = nil
		default:
			tables[i] = notShownBy(tables[j], native)
		}
	}
	return slices.DeleteFunc(tables, func(t *ruleset.Table) bool { return t == nil })
}

// isViewOf reports whether t is how iptables shows one of nft's tables.
func isViewOf(t, native *ruleset.Table) bool {
	if t.Family != native.Family || t.Name != native.Name {
		return false
	}
	if t.Backend == packet.IPTables {
		return sameChains(t, native)
	}
	return t.Backend == packet.IPTablesNFT
}

// notShownBy returns the nft table without the base chains that iptables' view has, or nil if none is left.
func notShownBy(view, native *ruleset.Table) *ruleset.Table {
	rest := *native
	rest.Chains = native.Chains.Clone()
	hasBaseChain := false
	for c := range native.Chains.All() {
		switch {
		case c.Base == nil:
		case view.Chains.Get(c.Name) != nil:
			rest.Chains.Delete(c.Name)
		default:
			hasBaseChain = true
		}
	}
	if !hasBaseChain {
		return nil
	}
	return &rest
}

// sameChains reports whether an iptables dump that does not name its backend
// is a view of the nft table, and not a legacy table of the same name.
func sameChains(t, native *ruleset.Table) bool {
	for c := range native.Chains.All() {
		twin := t.Chains.Get(c.Name)
		if twin == nil && !t.Partial {
			return false
		}
		if twin != nil && !hasGap(twin) && len(twin.Rules) != len(c.Rules) {
			return false
		}
	}
	return true
}
