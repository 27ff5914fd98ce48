package rules

import (
	"cmp"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Shown says how much of a host the dumps show, for one IP family.
type Shown struct {
	// Filter and NAT say that those rules are shown whole, for some backend.
	Filter, NAT bool
	// AllBackends says that no rule, in any backend, can be missing.
	AllBackends bool
	// LegacyHint is where a dump warns of iptables-legacy tables that no dump shows.
	LegacyHint packet.Source
	// MarkHint is a rule that serves policy routing, though no policy rule is shown.
	MarkHint packet.Step

	// Addresses, Routes and IPVS say that a listing of those was read.
	Addresses, Routes, IPVS bool
	// Settings says that a listing of sysctls was read, and was not empty.
	Settings bool
	// PolicyRules says that the output of "ip rule" was read.
	PolicyRules bool
}

type shown struct {
	subjects [trackedFlows + 1]bool
	families [2]Shown
}

// Shows says how much of the host is known.
func (h *Host) Shows(ipv6 bool) Shown { return h.shown.families[familyIndex(ipv6)] }

func familyIndex(ipv6 bool) int {
	if ipv6 {
		return 1
	}
	return 0
}

func whatIsShown(dumps []*Dump, tables []*ruleset.Table, complete bool) (s shown) {
	for _, d := range dumps {
		s.subjects[d.shows] = s.subjects[d.shows] || d.whole
	}
	for i, family := range []packet.Family{packet.IPv4, packet.IPv6} {
		f := &s.families[i]
		f.Addresses, f.IPVS = s.subjects[linkAddresses], complete || s.subjects[ipvsServices]
		whole := map[packet.Backend]bool{packet.NFTables: s.subjects[nftRules]}
		for _, d := range dumps {
			f.Settings = f.Settings || d.Format == "sysctl" && len(d.settings) > 0
			f.PolicyRules = f.PolicyRules || d.shows == policyRules && d.whole && familyIndex(d.ipv6) == i
			f.Routes = f.Routes || slices.ContainsFunc(d.network.Routes, func(r Route) bool {
				return r.Table == iproute.MainTable && r.Dst.Addr().Is6() == (i == 1)
			})
			if d.shows == iptablesRules && familyIndex(d.ipv6) == i {
				whole[d.backend] = whole[d.backend] || d.whole
				f.LegacyHint = cmp.Or(f.LegacyHint, d.legacyHint)
			}
		}
		// A backend of which there are only fragments may have any other table too.
		onlyFragments := slices.ContainsFunc(dumps, func(d *Dump) bool {
			return (d.shows == nftRules || d.shows == iptablesRules && familyIndex(d.ipv6) == i) && !whole[d.backend] && d.backend != packet.IPTables
		})
		complete := complete && !onlyFragments
		f.showTables(tables, family, complete || whole[packet.NFTables] && !onlyFragments)
		if slices.ContainsFunc(dumps, func(d *Dump) bool { return familyIndex(d.ipv6) == i && !whole[d.backend] && d.startsInUnknownTable() }) {
			f.Filter = false
		}
		if whole[packet.IPTablesLegacy] || whole[packet.IPTables] && whole[packet.IPTablesNFT] {
			f.LegacyHint = packet.Source{}
		}
		f.AllBackends = f.Filter && f.NAT && f.LegacyHint.File == "" && (complete || whole[packet.NFTables] && whole[packet.IPTablesLegacy])
		for _, t := range tables {
			if t.Family != family && t.Family != packet.Inet || s.subjects[policyRules] || t.Name == "nat" && t.Backend != packet.NFTables {
				continue
			}
			if c, position := t.RestoresMarks(); c != nil {
				f.MarkHint = t.Describe(c, position)
			}
		}
	}
	return s
}

// startsInUnknownTable reports whether rules without a header were taken for a
// table that follows whole, and so belong to some other.
func (d *Dump) startsInUnknownTable() bool {
	return len(d.tables) > 1 && d.tables[0].Partial && slices.ContainsFunc(d.tables[1:], func(t *ruleset.Table) bool { return sameTable(d.tables[0], t) })
}

// showTables decides on Filter and NAT. A lone iptables-save without one of
// the two tables may have been run with -t, so it proves nothing of that table.
func (f *Shown) showTables(tables []*ruleset.Table, family packet.Family, absentIsEmpty bool) {
	f.Filter, f.NAT = absentIsEmpty, absentIsEmpty
	var filterCut, natCut bool
	for _, t := range tables {
		if t.Family != family && t.Family != packet.Inet {
			continue
		}
		nat, filter := translates(t), t.Name != "nat"
		if hasGaps(t) {
			// In nft only a chain's first line tells that it is for NAT, and that may be lost.
			natCut, filterCut = natCut || nat || t.Partial && t.Backend == packet.NFTables, filterCut || filter
		} else if t.Backend != packet.NFTables {
			f.NAT, f.Filter = f.NAT || nat, f.Filter || t.Name == "filter"
		}
	}
	f.Filter, f.NAT = f.Filter && !filterCut, f.NAT && !natCut
}
