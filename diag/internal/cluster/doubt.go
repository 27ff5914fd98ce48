package cluster

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file finds dumps that can be read, but that the rest of the input shows to
// be another node's, made without root, cut off, or out of date.

// setAsideDoubtfulDumps treats a node as unread if its dumps are another's or were made without root.
func (c *Cluster) setAsideDoubtfulDumps() {
	internalIPOf := map[netip.Addr]*Node{}
	for _, n := range c.Nodes {
		if addrs := n.statusAddresses(); len(addrs) > 0 {
			internalIPOf[addrs[0]] = n
		}
	}
	for _, n := range c.Nodes {
		if n.Saved == nil {
			continue
		}
		problem, found := c.findMixUp(n, internalIPOf)
		if !found {
			problem, found = c.findRunWithoutRoot(n)
		}
		if found {
			c.Problems = append(c.Problems, problem)
			n.Saved = nil
			c.states[n.index] = emptyState()
		}
	}
	c.doubtEmptyRulesets()
}

// doubtEmptyRulesets is for an input that has kube-proxy's rules on no node, as they may be in nftables. An absent
// or empty ruleset then counts as not read if iptables-nft has chains, since nft would have listed those too.
// Where the list of pods has no kube-proxy either, the two agree and are believed.
func (c *Cluster) doubtEmptyRulesets() {
	if c.LacksKubeProxy() || slices.ContainsFunc(c.Nodes, showsRuleset) || slices.ContainsFunc(c.states, (*NodeState).hasAnyProxyRules) {
		return
	}
	inIPTablesNFT := func(p packet.Place) bool { return p.Backend == packet.IPTablesNFT }
	for _, n := range c.Nodes {
		if n.Saved != nil && c.mayRunProxy(n) && len(c.Host(n).Chains(inIPTablesNFT)) > 0 {
			host, _ := newHost(slices.DeleteFunc(slices.Clone(n.Saved.Dumps), isNFT), false)
			c.states[n.index] = bareState(host)
		}
	}
}

func isNFT(d *rules.Dump) bool { return strings.HasPrefix(string(d.Format), "nft") }

// showsRuleset reports whether nft has listed anything of a node.
func showsRuleset(n *Node) bool {
	listsSomething := func(d *rules.Dump) bool {
		if d.Rules > 0 || len(d.Problems) > 0 {
			return true
		}
		alone, _ := rules.NewHost([]*rules.Dump{d}, false)
		return len(alone.Chains(func(packet.Place) bool { return true })) > 0
	}
	return n.Saved != nil && slices.ContainsFunc(n.Saved.Dumps, func(d *rules.Dump) bool { return isNFT(d) && listsSomething(d) })
}

// lacksPolicyTable reports whether a policy engine that writes an nftables table runs on a node whose ruleset is not shown.
func (m *Model) lacksPolicyTable(n *Node, own *rules.Host) bool {
	if len(m.Objects.NetworkPolicies) == 0 || showsRuleset(n) {
		return false
	}
	return slices.ContainsFunc(platform.All, func(engine *platform.Component) bool {
		if len(engine.PolicyTables) == 0 {
			return false
		}
		runs := m.Agent(n, engine) != nil || slices.Contains(m.PodNetworks, engine)
		return runs && !engine.HasPolicyRules(own)
	})
}

// EmptySocketFile returns the file that should list a pod's sockets and is empty, or "".
func (m *Model) EmptySocketFile(pod *Pod) string { return m.saved.EmptySocketFiles[pod.String()] }

// findMixUp reports a node whose files show none of its own addresses, but another node's.
func (c *Cluster) findMixUp(n *Node, internalIPOf map[netip.Addr]*Node) (packet.Problem, bool) {
	h, own := c.Host(n), n.statusAddresses()
	if len(own) == 0 || slices.ContainsFunc(own, h.Holds) {
		return packet.Problem{}, false
	}
	for _, l := range h.Links() {
		for _, a := range l.Addresses {
			if other := internalIPOf[a.Addr()]; other != nil && l.Name != platform.IPVSLink {
				cause := fmt.Sprintf("the files of %s are mixed up: they show %s, which is the address of %s; they are not used",
					n.Name, a.Addr(), other.Name)
				return packet.Problem{Source: l.Source, Cause: cause}, true
			}
		}
	}
	return packet.Problem{}, false
}

// findRunWithoutRoot reports a node whose rule files are all empty although
// kube-proxy runs there. Our own collector records a failed command instead.
func (c *Cluster) findRunWithoutRoot(n *Node) (packet.Problem, bool) {
	if c.FromBundle {
		return packet.Problem{}, false
	}
	var first *rules.Dump
	for _, d := range n.Saved.Dumps {
		if listsRules := strings.Contains(string(d.Format), "tables") || strings.HasPrefix(string(d.Format), "nft"); !listsRules {
			continue
		}
		if d.Rules > 0 || len(d.Problems) > 0 {
			return packet.Problem{}, false
		}
		first = cmp.Or(first, d)
	}
	hasChains := len(c.Host(n).Chains(func(packet.Place) bool { return true })) > 0
	if first == nil || hasChains || !c.Host(n).Shows(false).NAT || !c.mayRunProxy(n) {
		return packet.Problem{}, false
	}
	cause := "every list of " + n.Name + "'s rules is empty although kube-proxy should run there, " +
		"so they were most likely made without root; they are not used"
	return packet.Problem{Source: packet.Source{File: first.Source.File}, Cause: cause}, true
}

// mayRunProxy reports whether the API objects leave it possible that kube-proxy runs on a node.
func (c *Cluster) mayRunProxy(n *Node) bool {
	runsElsewhereOnly := false
	for _, pod := range c.Objects.Pods {
		if !platform.KubeProxy.IsAgent(pod.Name) {
			continue
		}
		if pod.Spec.NodeName == n.Name && pod.Status.Phase == corev1.PodRunning {
			return true
		}
		runsElsewhereOnly = true
	}
	hasOtherDataplane := slices.ContainsFunc(c.Objects.Pods, func(pod *corev1.Pod) bool { return platform.IsDataplaneAgent(pod.Name) })
	return len(c.Objects.Services) > 0 && c.Objects.Listed["Pod"] && !runsElsewhereOnly && !hasOtherDataplane
}

// IsCutOff reports whether some listing of the node is known to be damaged or to end early.
func (c *Cluster) IsCutOff(n *Node) bool {
	if n.Saved == nil {
		return false
	}
	return c.State(n).LostRules(n) != "" || slices.ContainsFunc(n.Saved.Dumps, func(d *rules.Dump) bool { return len(d.Problems) > 0 })
}

const (
	// A dump's date has no time zone, and the latest one is 12 hours behind UTC. The rest is for clocks that are off.
	timeZoneMargin = 14 * time.Hour
	// clockMargin allows for the clocks of the collecting machine and the API server to differ.
	clockMargin = 10 * time.Minute
)

// DumpsPredate reports whether a node's rules were certainly listed before the last change to a Service.
func (m *Model) DumpsPredate(n *Node, s *Service) bool {
	if n.Saved == nil || s.Changed.IsZero() {
		return false
	}
	if !m.Collected.IsZero() && s.Changed.After(m.Collected.Add(clockMargin)) {
		return true
	}
	var newest time.Time
	for _, d := range n.Saved.Dumps {
		if d.Date.After(newest) {
			newest = d.Date
		}
	}
	return !newest.IsZero() && s.Changed.After(newest.Add(timeZoneMargin))
}

// lastChange returns when a Service was created or its endpoints last changed, as far as the objects say.
func lastChange(s *corev1.Service, endpoints []*discoveryv1.EndpointSlice) time.Time {
	last := s.CreationTimestamp.Time
	for _, slice := range endpoints {
		changed, err := time.Parse(time.RFC3339, slice.Annotations[corev1.EndpointsLastChangeTriggerTime])
		if err == nil && changed.After(last) {
			last = changed
		}
	}
	return last
}
