package platform

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// LostProxyTables finds a table that a host's dumps must have lost. kube-proxy always
// writes both filter and nat, so its rules in one prove that the other exists.
// If the host shows both in any backend, a lone table is only a leftover.
func LostProxyTables(h *rules.Host, family packet.Family) (filterLost, natLost bool) {
	tables := slices.DeleteFunc(h.Tables(), func(t packet.Place) bool { return t.Family != family && t.Family != packet.Inet })
	var proxyFilter, proxyNAT *packet.Place
	for _, t := range tables {
		switch {
		case t.Table == ProxyTable:
			return false, false // in nftables mode, one table has it all
		case t.Table == "filter" && h.Jumps(t, "FORWARD", ForwardChain):
			proxyFilter = &t
		case t.Table == "nat" && h.Jumps(t, "PREROUTING", ServicesChain):
			proxyNAT = &t
		}
	}
	switch {
	case proxyFilter == nil && proxyNAT == nil:
		return false, false
	case proxyFilter == nil:
		return !hasTableBeside(*proxyNAT, "filter", tables), false
	case proxyNAT == nil:
		return false, !hasTableBeside(*proxyFilter, "nat", tables)
	}
	// If only nft shows one of the two, iptables-nft's dump has lost it, and may have lost more.
	backends := []packet.Backend{proxyFilter.Backend, proxyNAT.Backend}
	return slices.Contains(backends, packet.NFTables) && slices.Contains(backends, packet.IPTablesNFT), false
}

// hasTableBeside reports whether a table of that name may be in the same backend as another.
func hasTableBeside(other packet.Place, name string, tables []packet.Place) bool {
	return slices.ContainsFunc(tables, func(t packet.Place) bool {
		eitherUnnamed := t.Backend == packet.IPTables || other.Backend == packet.IPTables
		bothLegacyOrNeither := (t.Backend == packet.IPTablesLegacy) == (other.Backend == packet.IPTablesLegacy)
		return t.Table == name && t.Family == other.Family && (eitherUnnamed || bothLegacyOrNeither)
	})
}
