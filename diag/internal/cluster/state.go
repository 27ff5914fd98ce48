package cluster

import (
	"errors"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// NodeState is a node's host, and all that follows from its rules. It never
// changes: WithHost builds a new one.
type NodeState struct {
	// Host is what connections are simulated on. It has generated rules in place
	// of kube-proxy's if those are not in the input.
	Host *rules.Host
	// Own is the host without them. Commands are applied to this one.
	Own *rules.Host
	// RuleGaps says, for IPv4 and IPv6, which of the rules are not known.
	RuleGaps [2]RuleGaps
	// Dataplane is set if something other than netfilter handles the node's packets.
	Dataplane *Dataplane
	// Boot has what the node would load at boot or at a reload, by the path in its folder. It is not in force.
	Boot map[string]string
	// Unpredictable says why the rules are unknown after a command, if they are.
	Unpredictable string
	// HiddenPolicy says that an agent may enforce NetworkPolicies there, in eBPF or in a table that is not shown.
	HiddenPolicy bool
	// ForeignMarks has, for IPv4 and IPv6, the rules behind the gap RoutingRulesUnknown.
	ForeignMarks [2][]rules.RestoredMark

	mappings, detached func() []rules.Mapping
	proxyBackends      func() int
}

// RuleGaps is a set of things that the input does not show of a node's rules.
type RuleGaps uint8

// The gaps.
const (
	// FilterUnknown: what the node filters is unknown, or known only from a firewall's summary.
	FilterUnknown RuleGaps = 1 << iota
	// NATUnknown: kube-proxy's rules are generated from the API objects.
	NATUnknown
	// LegacyUnknown: a dump warns of iptables-legacy rules, and none shows them.
	LegacyUnknown
	// RoutingRulesUnknown: the node restores marks, as for policy routing, and no "ip rule" is shown.
	// This matters only to connections that get such a mark.
	RoutingRulesUnknown
)

// State returns a node's state.
func (c *Cluster) State(n *Node) *NodeState { return c.states[n.index] }

// Host returns the host on which a node's connections are simulated.
func (c *Cluster) Host(n *Node) *rules.Host { return c.states[n.index].Host }

// RuleGaps returns what is not known of a node's rules, in the family of like.
func (c *Cluster) RuleGaps(n *Node, like netip.Addr) RuleGaps {
	return c.states[n.index].RuleGaps[Family(like)]
}

// bareState has only the host. It serves while the model, on which the rest depends, is being built.
func bareState(own *rules.Host) *NodeState {
	s := &NodeState{Host: own, Own: own, mappings: sync.OnceValue(own.Mappings)}
	s.detached = sync.OnceValue(s.findDetached)
	s.proxyBackends = sync.OnceValue(s.countProxyBackends)
	return s
}

// emptyState is that of a node of which nothing is known.
func emptyState() *NodeState {
	host, _ := rules.NewHost(nil, false)
	return bareState(host)
}

// buildState works out all that follows from a node's rules.
func (c *Cluster) buildState(n *Node, own *rules.Host) (s *NodeState, err error) {
	s = bareState(own)
	s.Dataplane = c.detectDataplane(n, s)
	s.HiddenPolicy = c.mayHidePolicy(n) || c.lacksPolicyTable(n, own)
	for family, like := range ExternalAddrs {
		s.RuleGaps[family] = s.findRuleGaps(n, like.Is6())
		s.ForeignMarks[family] = findForeignMarks(own, like.Is6())
		if len(s.ForeignMarks[family]) > 0 {
			s.RuleGaps[family] |= RoutingRulesUnknown
		}
	}
	s.Host, err = c.withProxyRules(n, s)
	return s, err
}

// buildStates replaces the bare states, once the model is complete.
func (c *Cluster) buildStates() error {
	states, failures := make([]*NodeState, len(c.Nodes)), make([]error, len(c.Nodes))
	parallel.Each(len(c.Nodes), func(i int) { states[i], failures[i] = c.firstState(c.Nodes[i]) })
	if err := errors.Join(failures...); err != nil {
		return err
	}
	c.states = states
	for _, s := range states {
		if s.RuleGaps[0] == 0 && !s.Host.Shows(false).AllBackends {
			c.assume("A node has no rules in other backends than those of its dumps.")
		}
	}
	return nil
}

// firstState builds a node's state from the input.
func (c *Cluster) firstState(n *Node) (_ *NodeState, err error) {
	bare := c.State(n)
	own := bare.Own
	if n.Saved != nil && bare.findRuleGaps(n, false)&FilterUnknown != 0 {
		if own, err = c.withFirewallRules(n, own); err != nil {
			return nil, err
		}
	}
	state, err := c.buildState(n, own)
	if err == nil && n.Saved != nil {
		state.Boot = n.Saved.Boot
	}
	return state, err
}

func (s *NodeState) findRuleGaps(n *Node, ipv6 bool) (gaps RuleGaps) {
	shown := s.Own.Shows(ipv6)
	fileLost := s.LostRules(n) != ""
	if !shown.Filter || fileLost || s.lacksFirewalldRules(n) {
		gaps |= FilterUnknown
	}
	// kube-proxy may be at work in a backend that is not shown.
	mayBeElsewhere := (fileLost || !shown.AllBackends) && !s.HasProxyRules(ipv6)
	// In IPVS mode the table picks the endpoints, but rules do the masquerading.
	masqueradingLost := fileLost && s.Own.HasVirtualServers()
	if !shown.NAT || mayBeElsewhere || masqueradingLost {
		gaps |= NATUnknown
	}
	if shown.LegacyHint.File != "" {
		gaps |= LegacyUnknown
	}
	return gaps
}

// lacksFirewalldRules reports whether firewalld runs, and keeps its rules in an nftables ruleset that is not in the input.
func (s *NodeState) lacksFirewalldRules(n *Node) bool {
	return n.Saved != nil && n.Saved.Firewalld != nil && !n.Saved.HasNFTRuleset() && !platform.Firewalld.OnHost(s.Own)
}

// findForeignMarks returns the rules that restore marks for routing rules that are
// not shown, and that no known network plugin has written.
func findForeignMarks(h *rules.Host, ipv6 bool) []rules.RestoredMark {
	if h.Shows(ipv6).MarkHint.Text == "" {
		return nil
	}
	return slices.DeleteFunc(h.RestoredMarks(ipv6), func(mark rules.RestoredMark) bool { return platform.RouterOfMark(mark.Rule) != nil })
}

// LostRules returns a file that could have held the node's rules and could not be read, or "".
func (s *NodeState) LostRules(n *Node) string {
	if n.Saved == nil {
		return ""
	}
	for _, file := range slices.Sorted(maps.Keys(n.Saved.Failed)) {
		// An image without a shell cannot show IPVS, which is idle if kube-proxy's rules are elsewhere.
		mayHoldServices := strings.HasPrefix(file, "ipvs") && !s.hasAnyProxyRules()
		if mayHoldServices || heldRules(n.Saved, file) {
			return file
		}
	}
	return ""
}

// heldRules reports whether a file that could not be read is the only one for some netfilter rules.
func heldRules(saved *snapshot.Node, file string) bool {
	if !strings.HasPrefix(file, "nft") {
		return strings.Contains(file, "tables")
	}
	// nft's text and JSON stand in for each other.
	return !slices.ContainsFunc(saved.Dumps, func(d *rules.Dump) bool {
		return strings.HasPrefix(string(d.Format), "nft") && len(d.Problems) == 0 && path.Base(d.Source.File) != file
	})
}

// Mappings lists what the node's own rules do with ports.
func (s *NodeState) Mappings() []rules.Mapping { return s.mappings() }

// MappingsOf is Mappings for one port. It is quick if the node has any.
func (s *NodeState) MappingsOf(port uint16) (found []rules.Mapping) {
	for m := range s.Own.EachMapping(port) {
		found = append(found, *m)
		found[len(found)-1].Labels = nil // they are only valid during the iteration
	}
	if found != nil {
		return found
	}
	// The quick search leaves out chains that nothing jumps to.
	for _, m := range s.detached() {
		if m.Port == port {
			found = append(found, m)
		}
	}
	return found
}

// findDetached returns the mappings in chains that nothing jumps to. Unlike all of them, they are few enough to keep for every node.
func (s *NodeState) findDetached() (found []rules.Mapping) {
	for m := range s.Own.EachMapping(0) {
		if m.Detached {
			found = append(found, *m)
			found[len(found)-1].Labels = slices.Clone(m.Labels)
		}
	}
	return found
}

// HasProxyRules reports whether the node's own rules serve any Service.
func (s *NodeState) HasProxyRules(ipv6 bool) bool {
	for m := range s.Own.EachMapping(0) {
		if m.IPv6 == ipv6 && m.To.IsValid() && !m.Detached && platform.OwnerOfMapping(m) == platform.KubeProxy {
			return true
		}
	}
	return false
}

// ProxyBackends counts the backends, IPVS included, in which the node has kube-proxy's rules.
func (s *NodeState) ProxyBackends() int { return s.proxyBackends() }

func (s *NodeState) countProxyBackends() int {
	backends := map[packet.Backend]bool{}
	for m := range s.Own.EachMapping(0) {
		if !backends[m.Rule.Place.Backend] && m.To.IsValid() && platform.OwnerOfMapping(m) == platform.KubeProxy {
			backends[m.Rule.Place.Backend] = true
		}
	}
	return len(backends)
}

func (s *NodeState) hasAnyProxyRules() bool { return s.HasProxyRules(false) || s.HasProxyRules(true) }
