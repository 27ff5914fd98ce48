package cluster

import (
	"fmt"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/rulegen"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// This file puts generated rules in place of those that the input lacks. A
// connection can then be followed to the nodes that are shown, though it is
// never called working.

// withProxyRules returns the host with rules that do what the API objects ask,
// for each family whose real NAT rules are unknown.
func (c *Cluster) withProxyRules(n *Node, s *NodeState) (*rules.Host, error) {
	var tables []string
	for family, like := range ExternalAddrs {
		if s.RuleGaps[family]&NATUnknown != 0 && n.Addr(like).IsValid() {
			tables = append(tables, rulegen.KubeProxy(c.proxyOf(n, like, s.Own.HasVirtualServers())))
		}
	}
	return c.withGenerated(n, s.Own, tables)
}

// withFirewallRules returns the host with the rules that firewalld's or ufw's
// own summary stands for, unless that firewall's real rules are shown.
func (c *Cluster) withFirewallRules(n *Node, h *rules.Host) (*rules.Host, error) {
	var tables []string
	if firewalld := n.Saved.Firewalld; firewalld != nil && !platform.Firewalld.OnHost(h) {
		tables = append(tables, rulegen.Firewalld(firewalld.Zones))
	}
	if ufw := n.Saved.UFW; ufw != nil && ufw.Active && ufw.Incoming != "allow" && !platform.UFW.OnHost(h) {
		tables = append(tables, rulegen.UFW(ufw.Rules))
	}
	return c.withGenerated(n, h, tables)
}

func (c *Cluster) withGenerated(n *Node, h *rules.Host, tables []string) (*rules.Host, error) {
	for _, text := range tables {
		dump, err := c.reader.Read(rules.Listing{Text: text})
		if err != nil {
			return nil, fmt.Errorf("generating rules for %s: %w", n.Name, err)
		}
		h = h.WithStandIn(dump)
	}
	return h, nil
}

// proxyOf gathers what a node's NAT rules depend on, in the family of like.
func (c *Cluster) proxyOf(n *Node, like netip.Addr, ipvs bool) rulegen.Proxy {
	proxy := rulegen.Proxy{IPv6: like.Is6(), IPVS: ipvs}
	for _, network := range c.podRanges() {
		if network.Addr().Is4() == like.Is4() {
			proxy.PodRange = network
		}
	}
	for _, s := range c.Services {
		if !s.Serves(like) {
			continue
		}
		for _, p := range s.Ports {
			proxy.Ports = append(proxy.Ports, rulegen.ServicePort{
				Protocol: p.Protocol, Port: p.Port, NodePort: p.NodePort,
				ClusterIPs: s.ClusterIPs, ExternalIPs: s.ExternalIPs, LoadBalancerIPs: s.LoadBalancerIPs,
				SourceRanges:        s.SourceRanges,
				ExternalPolicyLocal: s.ExternalPolicyLocal, InternalPolicyLocal: s.InternalPolicyLocal,
				Endpoints: addrsOf(p.Usable(like, nil)), LocalEndpoints: addrsOf(p.Usable(like, n)),
				EndpointsKnown: s.EndpointsKnown,
			})
		}
	}
	for _, pod := range n.Pods {
		addr := pod.Addr(like)
		if pod.HostNetwork || !addr.IsValid() {
			continue
		}
		for _, port := range pod.HostPorts() {
			proxy.HostPorts = append(proxy.HostPorts, rulegen.HostPort{
				Protocol: ProtocolOf(port.Protocol), Port: uint16(port.HostPort),
				To: netip.AddrPortFrom(addr, uint16(port.ContainerPort)),
			})
		}
	}
	return proxy
}

func addrsOf(endpoints []*Endpoint) []netip.AddrPort {
	addrs := make([]netip.AddrPort, len(endpoints))
	for i, e := range endpoints {
		addrs[i] = e.Addr
	}
	return addrs
}
