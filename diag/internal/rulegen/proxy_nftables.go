package rulegen

import (
	"fmt"
	"net/netip"
	"strings"
)

// The sets and maps of kube-proxy's nftables mode.
const (
	nodePortIPs         = "nodeport-ips"
	clusterIPs          = "cluster-ips"
	serviceIPs          = "service-ips"
	serviceNodePorts    = "service-nodeports"
	noEndpointServices  = "no-endpoint-services"
	noEndpointNodePorts = "no-endpoint-nodeports"
	firewallIPs         = "firewall-ips"
)

// ProxyNFTables writes kube-proxy's table in nftables mode.
func ProxyNFTables(config ProxyConfig, ports []ServicePort) string {
	w := nftWriter{ProxyConfig: config, ip: ipKeyword(config.IPv6), addrType: "ipv4_addr", elements: map[string][]string{}}
	if config.IPv6 {
		w.addrType = "ipv6_addr"
	}
	for _, addr := range config.NodePortAddrs {
		w.element(nodePortIPs, "%s", addr)
	}
	w.addSharedChains()
	for i := range ports {
		w.addPort(&ports[i])
	}
	const byPort = "inet_proto . inet_service : verdict"
	for _, set := range []string{clusterIPs, nodePortIPs} {
		w.declare("set", set, w.addrType)
	}
	for _, set := range []string{serviceIPs, noEndpointServices, firewallIPs} {
		w.declare("map", set, w.addrType+" . "+byPort)
	}
	for _, set := range []string{serviceNodePorts, noEndpointNodePorts} {
		w.declare("map", set, byPort)
	}
	return fmt.Sprintf("table %s kube-proxy {\n%s%s}\n", w.ip, w.sets.String(), w.chains.String())
}

type nftWriter struct {
	ProxyConfig
	ip, addrType string
	elements     map[string][]string
	sets, chains strings.Builder
}

func (w *nftWriter) element(set, format string, args ...any) {
	w.elements[set] = append(w.elements[set], fmt.Sprintf(format, args...))
}

func (w *nftWriter) declare(kind, name, keyType string) {
	fmt.Fprintf(&w.sets, "%s %s {\ntype %s\n", kind, name, keyType)
	if len(w.elements[name]) > 0 {
		fmt.Fprintf(&w.sets, "elements = { %s }\n", strings.Join(w.elements[name], ",\n"))
	}
	w.sets.WriteString("}\n")
}

func (w *nftWriter) chain(name string, rules ...string) {
	fmt.Fprintf(&w.chains, "chain %s {\n%s\n}\n", name, strings.Join(rules, "\n"))
}

func (w *nftWriter) baseChain(name, chainType, hook string, priority int, rules ...string) {
	w.chain(name, fmt.Sprintf("type %s hook %s priority %d; policy accept;", chainType, hook, priority), strings.Join(rules, "\n"))
}

func (w *nftWriter) addSharedChains() {
	const (
		checkFirewall   = "ct state new jump firewall-check"
		checkEndpoints  = "ct state new jump service-endpoints-check"
		checkClusterIPs = "ct state new jump cluster-ips-check"
	)
	w.baseChain("filter-prerouting-pre-dnat", "filter", "prerouting", -110, checkFirewall)
	w.baseChain("filter-output-pre-dnat", "filter", "output", -110, checkFirewall)
	w.baseChain("filter-input", "filter", "input", 0, "ct state new jump nodeport-endpoints-check", checkEndpoints)
	w.baseChain("filter-forward", "filter", "forward", 0, checkEndpoints, checkClusterIPs)
	w.baseChain("filter-output", "filter", "output", 0, checkEndpoints, checkClusterIPs)
	w.baseChain("nat-prerouting", "nat", "prerouting", -100, "jump services")
	w.baseChain("nat-output", "nat", "output", -100, "jump services")
	w.baseChain("nat-postrouting", "nat", "postrouting", 100, "jump masquerading")

	byAddr := w.ip + " daddr . meta l4proto . th dport vmap @"
	byNodePort := w.toNodePortAddrs() + " meta l4proto . th dport vmap @"
	w.chain("services", byAddr+serviceIPs, byNodePort+serviceNodePorts)
	w.chain("nodeport-endpoints-check", byNodePort+noEndpointNodePorts)
	w.chain("service-endpoints-check", byAddr+noEndpointServices)
	w.chain("firewall-check", byAddr+firewallIPs)
	w.chain("masquerading",
		"meta mark & 0x00004000 == 0x00000000 return", "meta mark set meta mark ^ 0x00004000", "masquerade fully-random")
	w.chain("mark-for-masquerade", "meta mark set meta mark | 0x00004000")
	w.chain("reject-chain", "reject")
	invalid := []string{fmt.Sprintf(`%s daddr @%s reject comment "Reject traffic to invalid ports of ClusterIPs"`, w.ip, clusterIPs)}
	for _, network := range w.ServiceRanges {
		invalid = append(invalid, fmt.Sprintf(`%s daddr %s drop comment "Drop traffic to unallocated ClusterIPs"`, w.ip, network))
	}
	w.chain("cluster-ips-check", invalid...)
}

func (w *nftWriter) toNodePortAddrs() string {
	switch {
	case !w.OnAllAddrs:
		return w.ip + " daddr @" + nodePortIPs
	case w.IPv6:
		return "fib daddr type local ip6 daddr != ::1"
	}
	return "fib daddr type local ip daddr != 127.0.0.0/8"
}

// fromPods matches pods' traffic or, with the operator "!= ", all other.
func (w *nftWriter) fromPods(operator string) string {
	if w.ClusterCIDR.IsValid() {
		return fmt.Sprintf("%s saddr %s%s", w.ip, operator, w.ClusterCIDR)
	}
	return fmt.Sprintf("iifname %s%q", operator, strings.Replace(w.PodLink, "+", "*", 1))
}

// nftName names one of a port's chains or sets, by its kind. The suffix tells its endpoints apart.
func nftName(p *ServicePort, kind, suffix string) string {
	name := fmt.Sprintf("%s/%s/%s/%s%s", safeInRule(p.Namespace), safeInRule(p.Service), p.Protocol, safeInRule(p.Name), suffix)
	return kind + "-" + hash(name, 8) + "-" + name
}

func nftEndpointName(p *ServicePort, kind string, endpoint netip.AddrPort) string {
	return nftName(p, kind, fmt.Sprintf("__%s/%d", strings.ReplaceAll(endpoint.Addr().String(), ":", "."), endpoint.Port()))
}

// nftPolicyChain names the chain that picks an endpoint under a traffic policy.
func nftPolicyChain(p *ServicePort, local bool) string {
	if local {
		return nftName(p, "local", "")
	}
	return nftName(p, "service", "")
}

func nftRefusal(p *ServicePort) string {
	if len(p.Endpoints) == 0 {
		return "goto reject-chain"
	}
	return "drop"
}

func (w *nftWriter) mapAddr(set string, p *ServicePort, addr netip.Addr, verdict string) {
	w.element(set, "%s . %s . %d comment %q : %s", addr, p.Protocol, p.Port, p.title(), verdict)
}

func (w *nftWriter) addPort(p *ServicePort) {
	for _, addr := range w.ofFamily(p.ClusterIPs) {
		w.element(clusterIPs, "%s", addr)
		if p.hasEndpoints(p.InternalPolicyLocal) {
			w.mapAddr(serviceIPs, p, addr, "goto "+nftPolicyChain(p, p.InternalPolicyLocal))
		} else {
			w.mapAddr(noEndpointServices, p, addr, nftRefusal(p))
		}
	}
	if w.isExposed(p) && len(p.Endpoints) > 0 {
		w.addExternal(p)
	}
	// Unlike in iptables mode, the ranges apply to a port without endpoints too.
	w.addSourceRanges(p)
	if !p.hasEndpoints(p.ExternalPolicyLocal) {
		w.mapExternal(noEndpointServices, noEndpointNodePorts, p, nftRefusal(p))
	}
	all, local := w.endpointsInUse(p)
	w.addChoice(p, false, all)
	w.addChoice(p, true, local)
	for _, endpoint := range union(all, local) {
		w.addEndpoint(p, endpoint)
	}
}

// mapExternal gives a verdict to each way in to which externalTrafficPolicy applies.
func (w *nftWriter) mapExternal(addrMap, nodePortMap string, p *ServicePort, verdict string) {
	for _, addr := range append(w.ofFamily(p.ExternalIPs), w.ofFamily(p.LoadBalancerIPs)...) {
		w.mapAddr(addrMap, p, addr, verdict)
	}
	if p.NodePort != 0 {
		w.element(nodePortMap, "%s . %d comment %q : %s", p.Protocol, p.NodePort, p.title(), verdict)
	}
}

func (w *nftWriter) addExternal(p *ServicePort) {
	external, all := nftName(p, "external", ""), nftPolicyChain(p, false)
	w.mapExternal(serviceIPs, serviceNodePorts, p, "goto "+external)
	if !p.ExternalPolicyLocal {
		w.chain(external, "jump mark-for-masquerade", "goto "+all)
		return
	}
	var rules []string
	if w.KnowsPods() {
		rules = append(rules, fmt.Sprintf(`%s goto %s comment "short-circuit pod traffic"`, w.fromPods(""), all))
	}
	rules = append(rules,
		`fib saddr type local jump mark-for-masquerade comment "masquerade local traffic"`,
		`fib saddr type local goto `+all+` comment "short-circuit local traffic"`)
	if len(p.LocalEndpoints) > 0 {
		rules = append(rules, "goto "+nftPolicyChain(p, true))
	}
	w.chain(external, rules...)
}

func (w *nftWriter) addSourceRanges(p *ServicePort) {
	addrs := w.ofFamily(p.LoadBalancerIPs)
	var allowed []string
	for _, source := range w.allowedSources(p) {
		allowed = append(allowed, source.String())
	}
	if len(addrs) == 0 || len(allowed) == 0 {
		return
	}
	firewall := nftName(p, "firewall", "")
	w.chain(firewall, fmt.Sprintf("%s saddr != { %s } drop", w.ip, strings.Join(allowed, ", ")))
	for _, addr := range addrs {
		w.mapAddr(firewallIPs, p, addr, "goto "+firewall)
	}
}

// addChoice writes the chain that picks one of the endpoints under a traffic policy.
func (w *nftWriter) addChoice(p *ServicePort, local bool, endpoints []netip.AddrPort) {
	if len(endpoints) == 0 {
		return
	}
	var rules, choices []string
	for _, addr := range w.ofFamily(p.ClusterIPs) {
		switch {
		case local != p.InternalPolicyLocal:
		case w.MasqueradeAll:
			rules = append(rules, fmt.Sprintf("%s daddr %s jump mark-for-masquerade", w.ip, addr))
		case w.KnowsPods():
			rules = append(rules, fmt.Sprintf("%s daddr %s %s jump mark-for-masquerade", w.ip, addr, w.fromPods("!= ")))
		}
	}
	for i, endpoint := range endpoints {
		next := "goto " + nftEndpointName(p, "endpoint", endpoint)
		if p.AffinitySeconds > 0 {
			rules = append(rules, fmt.Sprintf("%s saddr @%s %s", w.ip, nftEndpointName(p, "affinity", endpoint), next))
		}
		choices = append(choices, fmt.Sprintf("%d : %s", i, next))
	}
	rules = append(rules, fmt.Sprintf("numgen random mod %d vmap { %s }", len(choices), strings.Join(choices, ", ")))
	w.chain(nftPolicyChain(p, local), rules...)
}

func (w *nftWriter) addEndpoint(p *ServicePort, endpoint netip.AddrPort) {
	rules := []string{fmt.Sprintf("%s saddr %s jump mark-for-masquerade", w.ip, endpoint.Addr())}
	if p.AffinitySeconds > 0 {
		clients := nftEndpointName(p, "affinity", endpoint)
		fmt.Fprintf(&w.sets, "set %s {\ntype %s\nflags dynamic,timeout\ntimeout %ds\n}\n", clients, w.addrType, p.AffinitySeconds)
		rules = append(rules, fmt.Sprintf("update @%s { %s saddr }", clients, w.ip))
	}
	rules = append(rules, fmt.Sprintf("meta l4proto %s dnat to %s", p.Protocol, endpoint))
	w.chain(nftEndpointName(p, "endpoint", endpoint), rules...)
}
