package cluster

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// addStandIns notes what is not known of each node's rules, and puts rules that
// do what the API objects ask in place of the missing ones. A connection can
// then be followed to the nodes that are shown, though it is never called working.
func (c *Cluster) addStandIns() error {
	var reader rules.Reader
	failures := make([]error, len(c.Nodes))
	parallel.Each(len(c.Nodes), func(i int) {
		n := c.Nodes[i]
		var tables []string
		for family, like := range ExternalAddrs {
			n.RuleGaps[family] = c.findRuleGaps(n, like.Is6())
			if n.RuleGaps[family]&NATUnknown != 0 && n.Addr(like).IsValid() {
				tables = append(tables, c.proxyStandIn(n, like))
			}
		}
		if n.RuleGaps[0]&FilterUnknown != 0 && n.Saved != nil {
			tables = append(tables, firewallStandIns(c.hosts[i], n.Saved)...)
		}
		for _, text := range tables {
			dump, err := reader.Read(rules.Listing{Text: text})
			if err != nil {
				failures[i] = fmt.Errorf("making stand-in rules for %s: %w", n.Name, err)
				return
			}
			c.hosts[i] = c.hosts[i].WithStandIn(dump)
		}
	})
	for _, n := range c.Nodes {
		if shown := c.Host(n).Shows(false); n.RuleGaps[0] == 0 && !shown.AllBackends {
			c.assume("A node has no rules in other backends than those of its dumps.")
		}
	}
	return errors.Join(failures...)
}

func (c *Cluster) findRuleGaps(n *Node, ipv6 bool) (b RuleGaps) {
	shown := c.Host(n).Shows(ipv6)
	lost := n.LostRules() != ""
	if !shown.Filter || lost {
		b |= FilterUnknown
	}
	// kube-proxy may be at work in a backend that is not shown.
	if !shown.NAT || (lost || !shown.AllBackends) && !n.HasProxyRules(ipv6) {
		b |= NATUnknown
	}
	if lost && n.usesIPVS() { // its masquerading is in the rules
		b |= NATUnknown
	}
	if shown.LegacyHint.File != "" {
		b |= LegacyUnknown
	}
	if shown.MarkHint.Text != "" {
		b |= RoutingRulesUnknown
	}
	return b
}

func (n *Node) usesIPVS() bool {
	return slices.ContainsFunc(n.Mappings(), func(m rules.Mapping) bool { return m.Rule.Place.Table == "" })
}

// proxyStandIn writes what kube-proxy, the portmap plugin and the pod network's
// masquerading would do on a node, in nft's language. Its priorities put it
// after any real rules.
func (c *Cluster) proxyStandIn(n *Node, like netip.Addr) string {
	w := standInWriter{ip: [2]string{"ip", "ip6"}[Family(like)], like: like, node: n}
	for _, p := range c.podRanges() {
		if p.Addr().Is4() == like.Is4() {
			w.pods = p
		}
	}
	usesIPVS := n.usesIPVS()
	for _, s := range c.Services {
		for _, port := range s.Ports {
			if s.Serves(like) {
				w.addPort(port, usesIPVS)
			}
		}
	}
	for _, pod := range n.Pods {
		for _, port := range pod.HostPorts() {
			if addr := pod.Addr(like); !pod.HostNetwork && addr.IsValid() {
				w.rule("fib daddr type local %s dport %d %s dnat to %s", ProtocolOf(port.Protocol), uint16(port.HostPort),
					masqueradeMark, netip.AddrPortFrom(addr, uint16(port.ContainerPort)))
			}
		}
	}
	leavingPods := ""
	if w.pods.IsValid() {
		leavingPods = fmt.Sprintf("%s saddr %s %[1]s daddr != %[2]s masquerade", w.ip, w.pods)
	}
	return fmt.Sprintf(`table %s kube-proxy {
chain prerouting {
type nat hook prerouting priority -99; policy accept;
jump services
}
chain output {
type nat hook output priority -99; policy accept;
jump services
}
chain postrouting {
type nat hook postrouting priority 199; policy accept;
meta mark & 0x4000 == 0x4000 meta mark set meta mark ^ 0x4000 masquerade
%s
}
chain services {
%s}
%s}
`, w.ip, leavingPods, w.services.String(), w.chains.String())
}

const masqueradeMark = "meta mark set meta mark | 0x4000"

type standInWriter struct {
	ip               string
	like             netip.Addr
	node             *Node
	pods             netip.Prefix
	services, chains strings.Builder
	count            int
}

func (w *standInWriter) rule(format string, args ...any) {
	fmt.Fprintf(&w.services, format+"\n", args...)
}

func (w *standInWriter) addPort(p *Port, onlyMasquerade bool) {
	s := p.Service
	at := func(addr netip.Addr) string {
		return fmt.Sprintf("%s daddr %s %s dport %d", w.ip, addr, p.Protocol, p.Port)
	}
	var internal, external []string
	for _, addr := range s.ClusterIPs {
		if addr.Is4() == w.like.Is4() {
			internal = append(internal, at(addr))
		}
	}
	for _, addr := range slices.Concat(s.ExternalIPs, s.LoadBalancerIPs) {
		if addr.Is4() != w.like.Is4() {
			continue
		}
		allowed := slices.DeleteFunc(slices.Clone(s.SourceRanges), func(r netip.Prefix) bool { return r.Addr().Is4() != addr.Is4() })
		if len(s.SourceRanges) > 0 && slices.Contains(s.LoadBalancerIPs, addr) {
			w.rule("%s%s drop", at(addr), w.notFrom(allowed...))
		}
		external = append(external, at(addr))
	}
	if p.NodePort != 0 {
		match := fmt.Sprintf("%s dport %d fib daddr type local", p.Protocol, p.NodePort)
		if onlyMasquerade || w.like.Is6() { // loopback is not served there
			match += fmt.Sprintf(" %s daddr != %s", w.ip, [2]string{"127.0.0.0/8", "::1"}[Family(w.like)])
		}
		external = append(external, match)
	}
	everywhere, here := "continue", "continue"
	if !onlyMasquerade {
		everywhere = w.spread(p, nil)
		if s.ExternalPolicyLocal || s.InternalPolicyLocal {
			here = w.spread(p, w.node)
		}
	}
	for _, match := range internal {
		w.rule("%s%s %s", match, w.notFrom(w.pods), masqueradeMark)
		if s.InternalPolicyLocal {
			w.rule("%s %s", match, here)
		} else {
			w.rule("%s %s", match, everywhere)
		}
	}
	for _, match := range external {
		if !s.ExternalPolicyLocal {
			w.rule("%s %s %s", match, masqueradeMark, everywhere)
			continue
		}
		if w.pods.IsValid() {
			w.rule("%s %s saddr %s %s", match, w.ip, w.pods, everywhere)
		}
		w.rule("%s fib saddr type local %s %s", match, masqueradeMark, everywhere)
		w.rule("%s %s", match, here)
	}
}

func (w *standInWriter) notFrom(networks ...netip.Prefix) (conditions string) {
	for _, p := range networks {
		if p.IsValid() {
			conditions += fmt.Sprintf(" %s saddr != %s", w.ip, p)
		}
	}
	return conditions
}

// spread returns the verdict that picks one of the endpoints on a node, or anywhere.
func (w *standInWriter) spread(p *Port, on *Node) string {
	endpoints := p.Usable(w.like, on)
	switch {
	case len(endpoints) == 0 && !p.Service.EndpointsKnown:
		return "goto endpoints-of-the-service" // no such chain: the path is undecided
	case len(p.Usable(w.like, nil)) == 0:
		return "reject"
	case len(endpoints) == 0:
		return "drop"
	}
	w.count++
	fmt.Fprintf(&w.chains, "chain service-%d {\n", w.count)
	for i := range endpoints {
		fmt.Fprintf(&w.chains, "numgen random mod %d 0 goto endpoint-%d-%d\n", len(endpoints)-i, w.count, i)
	}
	w.chains.WriteString("}\n")
	for i, e := range endpoints {
		fmt.Fprintf(&w.chains, "chain endpoint-%d-%d {\n%s saddr %s %s\nmeta l4proto %s dnat to %s\n}\n",
			w.count, i, w.ip, e.Addr.Addr(), masqueradeMark, p.Protocol, e.Addr)
	}
	return fmt.Sprintf("goto service-%d", w.count)
}
