package rules

import (
	"cmp"
	"slices"
	"strings"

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

	// Addresses, Routes and IPVS say that a listing of those was read, and is not cut off.
	Addresses, Routes, IPVS bool
	// Settings says that a listing of sysctls was read, and says whether the host forwards.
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

// WithLostTables returns the host as one whose dumps are known to lack its filter or its NAT rules, in one IP family.
func (h *Host) WithLostTables(ipv6, filter, nat bool) *Host {
	edited := *h
	f := &edited.shown.families[familyIndex(ipv6)]
	f.Filter = f.Filter && !filter
	f.NAT = f.NAT && !nat
	f.AllBackends = f.AllBackends && f.Filter && f.NAT
	return &edited
}

func familyIndex(ipv6 bool) int {
	if ipv6 {
		return 1
	}
	return 0
}

// whatIsShown takes complete from NewHost.
func whatIsShown(dumps []*Dump, tables []*ruleset.Table, complete bool) (s shown) {
	for _, d := range dumps {
		if d.whole {
			s.subjects[d.shows] = true
		}
	}
	for i, family := range []packet.Family{packet.IPv4, packet.IPv6} {
		ipv6 := family == packet.IPv6
		familyTables := slices.DeleteFunc(slices.Clone(tables), func(t *ruleset.Table) bool {
			return t.Family != family && t.Family != packet.Inet
		})
		f := &s.families[i]
		f.showRules(ruleDumpsOf(dumps, ipv6), familyTables, complete)
		f.Addresses = s.subjects[linkAddresses]
		f.IPVS = complete || s.subjects[ipvsServices]
		for _, d := range dumps {
			f.Settings = f.Settings || d.showsForwarding()
			f.Routes = f.Routes || d.showsMainRoutes(ipv6)
			if d.shows == policyRules && d.whole && d.ipv6 == ipv6 {
				f.PolicyRules = true
			}
			// IPVS translates addresses too, so its missing rows are missing NAT rules.
			if d.shows == ipvsServices && d.cut && !s.subjects[ipvsServices] {
				f.IPVS, f.NAT, f.AllBackends = false, false, false
			}
		}
		if !s.subjects[policyRules] {
			if marks := restoredMarks(familyTables); len(marks) > 0 {
				f.MarkHint = marks[0].Rule
			}
		}
	}
	return s
}

// showsForwarding tells a listing of the network's sysctls from an empty one, or from a look at some other setting.
func (d *Dump) showsForwarding() bool {
	return slices.ContainsFunc(d.settings, func(s Setting) bool {
		return s.Name == "net.ipv4.ip_forward" || strings.HasSuffix(s.Name, ".forwarding")
	})
}

func (d *Dump) showsMainRoutes(ipv6 bool) bool {
	return !d.cut && slices.ContainsFunc(d.network.Routes, func(r iproute.Listed) bool {
		return r.Table == iproute.MainTable && r.Dst.Addr().Is6() == ipv6
	})
}

// ruleDumpsOf returns the dumps that can hold rules for one IP family.
func ruleDumpsOf(dumps []*Dump, ipv6 bool) []*Dump {
	return slices.DeleteFunc(slices.Clone(dumps), func(d *Dump) bool {
		if d.shows == iptablesRules {
			return d.ipv6 != ipv6
		}
		return d.shows != nftRules
	})
}

// showRules sets Filter, NAT, AllBackends and LegacyHint, from one family's dumps and tables.
func (f *Shown) showRules(dumps []*Dump, tables []*ruleset.Table, complete bool) {
	whole := map[packet.Backend]bool{}
	for _, d := range dumps {
		whole[d.backend] = whole[d.backend] || d.whole
		f.LegacyHint = cmp.Or(f.LegacyHint, d.legacyHint)
	}
	// A backend of which there are only fragments may have any other table too.
	onlyFragments := slices.ContainsFunc(dumps, func(d *Dump) bool { return !whole[d.backend] && d.backend != packet.IPTables })
	absentIsEmpty := !onlyFragments && (complete || whole[packet.NFTables])
	f.showTables(tables, absentIsEmpty)
	for _, d := range dumps {
		if d.lostTable && !whole[d.backend] {
			f.Filter = false
		}
	}

	// Beside a dump of iptables-nft, one that names no backend is taken for the legacy one.
	legacyByElimination := whole[packet.IPTables] && whole[packet.IPTablesNFT]
	if whole[packet.IPTablesLegacy] || legacyByElimination {
		f.LegacyHint = packet.Source{}
	}
	bothBackends := whole[packet.NFTables] && whole[packet.IPTablesLegacy]
	noOtherRules := bothBackends || (complete && !onlyFragments)
	f.AllBackends = f.Filter && f.NAT && f.LegacyHint.File == "" && noOtherRules
}

// showTables decides on Filter and NAT. A lone iptables-save without one of
// the two tables may have been run with -t, so it proves nothing of that table.
func (f *Shown) showTables(tables []*ruleset.Table, absentIsEmpty bool) {
	filterShown, natShown := absentIsEmpty, absentIsEmpty
	var filterCut, natCut bool
	for _, t := range tables {
		isNFT := t.Backend == packet.NFTables
		switch {
		case hasGaps(t):
			// In nft only a chain's first line tells that it is for NAT, and that line may be lost.
			mayTranslate := isNFT && t.Partial
			natCut = natCut || mayTranslate || translates(t)
			filterCut = filterCut || t.Name != "nat"
		case !isNFT:
			natShown = natShown || translates(t)
			filterShown = filterShown || t.Name == "filter"
		}
	}
	f.Filter = filterShown && !filterCut
	f.NAT = natShown && !natCut
}
