package platform

import (
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file tells which component wrote a rule. The owner is nil for the
// administrator's own rules, and for those of programs that we do not know.

// NetworkPolicy is the owner of the rules that enforce NetworkPolicies, whichever engine wrote them.
var NetworkPolicy = &Component{Name: "the network policy engine"}

type chainOwner struct {
	prefix string
	owner  *Component
}

var tableOwners, chainOwners = indexOwners()

// indexOwners files the chain prefixes under their first byte, the longest first,
// because every chain of a large ruleset is looked up.
func indexOwners() (tables map[string]*Component, chains [256][]chainOwner) {
	tables = map[string]*Component{}
	add := func(owner *Component, names, prefixes []string) {
		for _, name := range names {
			tables[name] = owner
		}
		for _, prefix := range prefixes {
			chains[prefix[0]] = append(chains[prefix[0]], chainOwner{prefix, owner})
		}
	}
	for _, c := range All {
		add(c, c.Tables, c.Chains)
		add(NetworkPolicy, c.PolicyTables, c.PolicyChains)
	}
	for _, alike := range chains {
		slices.SortStableFunc(alike, func(a, b chainOwner) int { return len(b.prefix) - len(a.prefix) })
	}
	return tables, chains
}

// OwnerOfChain returns the owner of a chain, by its name and its table's.
func OwnerOfChain(p packet.Place) *Component {
	if owner := tableOwners[p.Table]; owner != nil {
		return owner
	}
	name := chainName(p)
	if name == "" {
		return nil
	}
	for _, known := range chainOwners[name[0]] {
		if strings.HasPrefix(name, known.prefix) {
			return known.owner
		}
	}
	return nil
}

// OwnerOfRule returns the owner of a rule or policy. A firewall also owns the
// closing rule and the policy of the built-in chains that it manages.
func OwnerOfRule(h *rules.Host, s packet.Step) *Component {
	if s.Action == packet.DNAT && s.Place.Table == "" {
		return KubeProxy // IPVS
	}
	owner := OwnerOfChain(s.Place)
	endsBuiltInChain := s.CatchAll && s.Place == s.Entered && s.Place.Table == "filter"
	switch {
	case owner != nil || !endsBuiltInChain:
		return owner
	case s.Place.Position == 0 && UFW.InTable(h, s.Place):
		return UFW
	case s.Action == packet.Rejected && Firewalld.InTable(h, s.Place):
		return Firewalld
	}
	return nil
}

// OwnerOfMapping returns the owner of a mapping.
func OwnerOfMapping(m *rules.Mapping) *Component {
	if m.Rule.Place.Table == "" {
		return KubeProxy // IPVS
	}
	return OwnerOfChain(m.Rule.Place)
}

// InTable reports whether the component has chains in the table of that place.
func (c *Component) InTable(h *rules.Host, at packet.Place) bool {
	return len(h.ChainsBeside(at, c.ownsChain)) > 0
}

// OnHost reports whether the component has chains anywhere on the host.
func (c *Component) OnHost(h *rules.Host) bool { return len(h.Chains(c.ownsChain)) > 0 }

func (c *Component) ownsChain(p packet.Place) bool { return OwnerOfChain(p) == c }

// OwnersOfChains returns the components that have chains on any of the hosts.
func OwnersOfChains(hosts ...*rules.Host) (owners []*Component) {
	for _, h := range hosts {
		h.Chains(func(p packet.Place) bool {
			if owner := OwnerOfChain(p); owner != nil && !slices.Contains(owners, owner) {
				owners = append(owners, owner)
			}
			return false
		})
	}
	return owners
}

// SameTable reports whether two places are in one table.
func SameTable(a, b packet.Place) bool {
	return a.Backend == b.Backend && a.Family == b.Family && a.Table == b.Table
}

// RouterOfMark returns the network plugin for whose routing rules a rule restores a mark, or nil.
func RouterOfMark(rule packet.Step) *Component {
	for _, c := range PodNetworks {
		if containsAny(rule.Place.Chain+" "+rule.Text, c.RoutesByMark) {
			return c
		}
	}
	return nil
}

// HasPolicyRules reports whether the component's chains for NetworkPolicies are on the host.
func (c *Component) HasPolicyRules(h *rules.Host) bool {
	if len(c.PolicyTables)+len(c.PolicyChains) == 0 {
		return false
	}
	return len(h.Chains(func(p packet.Place) bool {
		return slices.Contains(c.PolicyTables, p.Table) || hasAnyPrefix(chainName(p), c.PolicyChains)
	})) > 0
}

// chainName returns a chain's name as its owner spells it in iptables.
func chainName(p packet.Place) string {
	if p.Table == calicoTable {
		_, name, _ := strings.Cut(p.Chain, "-")
		return name
	}
	return p.Chain
}
