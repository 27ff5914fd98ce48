package rules

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// SameSet reports whether two hosts give the same members to a set that a rule at that place
// names: an ipset, or a set of the rule's nft table. It also does if either host lacks the set.
// The source is where h's set, or its table, starts.
func (h *Host) SameSet(other *Host, at packet.Place, name string) (packet.Source, bool) {
	own, source := h.namedSet(at, name)
	others, _ := other.namedSet(at, name)
	return source, own == nil || others == nil || slices.Equal(sortedMembers(own), sortedMembers(others))
}

// namedSet returns nil unless the set is shown whole.
func (h *Host) namedSet(at packet.Place, name string) (set *ruleset.Set, source packet.Source) {
	if ipset := h.ipsets[name]; ipset != nil && at.Backend != packet.NFTables {
		set = ipset.Set
		source = ipset.Source
	}
	for _, t := range h.tables {
		if t.Backend == at.Backend && t.Family == at.Family && t.Name == at.Table && t.Sets[name] != nil {
			set = t.Sets[name]
			source = t.Source
		}
	}
	if set == nil || set.Incomplete != "" {
		return nil, source
	}
	return set, source
}

func sortedMembers(set *ruleset.Set) (members []string) {
	for _, e := range set.Elements {
		members = append(members, fmt.Sprint(e.Key, e.Data, e.Verdict, e.Excluded))
	}
	slices.Sort(members)
	return members
}
