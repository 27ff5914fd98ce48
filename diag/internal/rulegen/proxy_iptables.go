package rulegen

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// The chains of kube-proxy's iptables mode that belong to no single Service.
const (
	kubeServices         = "KUBE-SERVICES"
	kubeNodePorts        = "KUBE-NODEPORTS"
	kubeExternalServices = "KUBE-EXTERNAL-SERVICES"
	kubeProxyFirewall    = "KUBE-PROXY-FIREWALL"
	kubeForward          = platform.ForwardChain
	kubePostrouting      = "KUBE-POSTROUTING"
	kubeMarkMasq         = "KUBE-MARK-MASQ"
	// The kubelet writes these two as well, so they outlast kube-proxy.
	kubeMarkDrop = "KUBE-MARK-DROP"
	kubeFirewall = "KUBE-FIREWALL"
)

// The versions of kube-proxy with which its rules changed.
const (
	// externalIPsHeedPolicy: externalTrafficPolicy also holds for external IPs.
	externalIPsHeedPolicy = 19
	// acceptsHealthChecks: a rule accepts the health-check port, and forwarded packets are checked for endpoints too.
	acceptsHealthChecks = 21
	// DropsInFilter: KUBE-PROXY-FIREWALL is there, and packets are no longer marked for the kubelet's rule to drop.
	DropsInFilter = 25
	// HasNFTablesMode: that mode needs no feature gate.
	HasNFTablesMode = 31
)

// IsPortChain reports whether kube-proxy writes an iptables chain for one port or endpoint.
func IsPortChain(name string) bool {
	prefixes := []string{"KUBE-SVC-", "KUBE-SVL-", "KUBE-SEP-", "KUBE-EXT-", "KUBE-XLB-", "KUBE-FW-"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// IsProxyChain reports whether kube-proxy deletes an iptables chain when it starts in nftables mode.
func IsProxyChain(name string) bool {
	shared := []string{kubeServices, kubeNodePorts, kubeExternalServices, kubeProxyFirewall, kubeForward, kubePostrouting}
	return IsPortChain(name) || slices.Contains(shared, name)
}

// ProxyIPTables writes kube-proxy's rules in iptables mode.
func ProxyIPTables(config ProxyConfig, ports []ServicePort) (nat, filter *Table) {
	w := iptablesWriter{
		ProxyConfig: config,
		nat:         newTable(kubeServices, kubeNodePorts),
		filter:      newTable(kubeServices, kubeExternalServices),
	}
	w.addFixedChains()
	w.addJumps()
	for i := range ports {
		w.addPort(&iptablesPort{ServicePort: &ports[i], title: ports[i].title()})
	}
	w.addNodePortAddrs()
	return w.nat, w.filter
}

type iptablesWriter struct {
	ProxyConfig
	nat, filter *Table
}

type iptablesPort struct {
	*ServicePort
	title string
}

// chain names one of the port's chains, by its kind, such as SVC.
func (p *iptablesPort) chain(kind string) string {
	return "KUBE-" + kind + "-" + hash(p.title+p.Protocol.String(), 16)
}

func (p *iptablesPort) endpointChain(endpoint netip.AddrPort) string {
	return "KUBE-SEP-" + hash(p.title+p.Protocol.String()+endpoint.String(), 16)
}

// policyChain names the chain that picks an endpoint under a traffic policy.
func (p *iptablesPort) policyChain(local bool) string {
	if local {
		return p.chain("SVL")
	}
	return p.chain("SVC")
}

// at matches the port at one of its addresses. The note goes into the comment.
func (p *iptablesPort) at(addr netip.Addr, note string) string {
	return fmt.Sprintf("-d %s -p %s %s -m %[2]s --dport %[4]d", single(addr), p.Protocol, comment("%s %s", p.title, note), p.Port)
}

func (p *iptablesPort) atNodePort() string {
	return fmt.Sprintf("-p %s %s -m %[1]s --dport %[3]d", p.Protocol, comment("%s", p.title), p.NodePort)
}

func (w *iptablesWriter) fromPods() string {
	if w.ClusterCIDR.IsValid() {
		return "-s " + w.ClusterCIDR.String()
	}
	return "-i " + w.PodLink
}

func (w *iptablesWriter) addFixedChains() {
	const established = "-m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"
	w.nat.Fixed[kubeMarkMasq] = []string{"-j MARK --set-xmark 0x4000/0x4000"}
	w.nat.Fixed[kubePostrouting] = []string{
		"-m mark ! --mark 0x4000/0x4000 -j RETURN",
		"-j MARK --set-xmark 0x4000/0x0",
		comment("kubernetes service traffic requiring SNAT") + " -j MASQUERADE --random-fully",
	}
	forward := []string{
		"-m conntrack --ctstate INVALID -j DROP",
		comment("kubernetes forwarding rules") + " -m mark --mark 0x4000/0x4000 -j ACCEPT",
	}
	switch {
	case w.Minor >= externalIPsHeedPolicy:
		forward = append(forward, comment("kubernetes forwarding conntrack rule")+" "+established)
	case w.ClusterCIDR.IsValid():
		forward = append(forward, fmt.Sprintf("-s %s %s", w.ClusterCIDR, established), fmt.Sprintf("-d %s %s", w.ClusterCIDR, established))
	}
	w.filter.Fixed[kubeForward] = forward
	switch {
	case w.Minor < DropsInFilter:
		w.nat.Fixed[kubeMarkDrop] = []string{"-j MARK --set-xmark 0x8000/0x8000"}
		w.filter.Fixed[kubeFirewall] = []string{
			comment("kubernetes firewall for dropping marked packets") + " -m mark --mark 0x8000/0x8000 -j DROP",
		}
	case w.ServesLoopback():
		w.filter.Fixed[kubeFirewall] = []string{"! -s 127.0.0.0/8 -d 127.0.0.0/8 " + comment("block incoming localnet connections") +
			" -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP"}
	}
}

// addJumps lists them in the order in which kube-proxy inserts them, so the last ends up first.
func (w *iptablesWriter) addJumps() {
	const isNew = "-m conntrack --ctstate NEW "
	portals := comment("kubernetes service portals")
	external := isNew + comment("kubernetes externally-visible service portals")
	w.nat.jump("OUTPUT", portals, kubeServices)
	w.nat.jump("PREROUTING", portals, kubeServices)
	w.nat.jump("POSTROUTING", comment("kubernetes postrouting rules"), kubePostrouting)
	if w.filter.Fixed[kubeFirewall] != nil {
		w.filter.jump("INPUT", "", kubeFirewall)
		w.filter.jump("OUTPUT", "", kubeFirewall)
	}
	w.filter.jump("INPUT", external, kubeExternalServices)
	if w.Minor >= acceptsHealthChecks {
		w.filter.Chains[kubeNodePorts] = nil
		w.filter.jump("FORWARD", external, kubeExternalServices)
		w.filter.jump("INPUT", comment("kubernetes health check service ports"), kubeNodePorts)
	} else {
		w.filter.jump("INPUT", isNew+portals, kubeServices)
	}
	w.filter.jump("FORWARD", isNew+portals, kubeServices)
	w.filter.jump("OUTPUT", isNew+portals, kubeServices)
	w.filter.jump("FORWARD", comment("kubernetes forwarding rules"), kubeForward)
	if w.Minor >= DropsInFilter {
		w.filter.Chains[kubeProxyFirewall] = nil
		for _, from := range []string{"INPUT", "OUTPUT", "FORWARD"} {
			w.filter.jump(from, isNew+comment("kubernetes load balancer firewall"), kubeProxyFirewall)
		}
	}
}

func (w *iptablesWriter) addNodePortAddrs() {
	const toNode = " -m addrtype --dst-type LOCAL"
	last := comment("kubernetes service nodeports; NOTE: this must be the last rule in this chain")
	switch {
	case !w.OnAllAddrs:
		for _, addr := range w.NodePortAddrs {
			w.nat.add(kubeServices, "-d %s %s -j %s", single(addr), last, kubeNodePorts)
		}
	case !w.NotOnLoopback:
		w.nat.add(kubeServices, "%s -j %s", last+toNode, kubeNodePorts)
	case w.IPv6:
		w.nat.add(kubeServices, "! -d ::1/128 %s -j %s", last+toNode, kubeNodePorts)
	default:
		w.nat.add(kubeServices, "! -d 127.0.0.0/8 %s -j %s", last+toNode, kubeNodePorts)
	}
}

func (w *iptablesWriter) addPort(p *iptablesPort) {
	if p.HealthCheckPort != 0 && w.Minor >= acceptsHealthChecks {
		note := comment("%s health check node port", p.title)
		w.filter.add(kubeNodePorts, "-p tcp %s -m tcp --dport %d -j ACCEPT", note, p.HealthCheckPort)
	}
	w.addClusterIP(p)
	switch {
	case !w.isExposed(p.ServicePort):
	case len(p.Endpoints) == 0:
		w.refuseExternal(p)
	case w.Minor >= DropsInFilter:
		w.addExternal(p)
	default:
		w.addExternalWithMarks(p)
	}
	all, local := w.endpointsInUse(p.ServicePort)
	w.addChoice(p, p.policyChain(false), all)
	w.addChoice(p, p.policyChain(true), local)
	for _, endpoint := range union(all, local) {
		w.addEndpoint(p, endpoint)
	}
}

func (w *iptablesWriter) addClusterIP(p *iptablesPort) {
	for _, addr := range w.ofFamily(p.ClusterIPs) {
		if !p.hasEndpoints(p.InternalPolicyLocal) {
			why, target := w.refusal(p)
			w.filter.add(kubeServices, "%s -j %s", p.at(addr, why), target)
			continue
		}
		match, chain := p.at(addr, "cluster IP"), p.policyChain(p.InternalPolicyLocal)
		w.nat.add(kubeServices, "%s -j %s", match, chain)
		switch {
		case w.MasqueradeAll:
			w.nat.add(chain, "%s -j %s", match, kubeMarkMasq)
		case w.KnowsPods():
			w.nat.add(chain, "! %s %s -j %s", w.fromPods(), match, kubeMarkMasq)
		}
	}
}

// refusal says why a connection has nowhere to go, and what becomes of it.
func (w *iptablesWriter) refusal(p *iptablesPort) (why, target string) {
	switch {
	case len(p.Endpoints) > 0:
		return "has no local endpoints", "DROP"
	case w.IPv6:
		return "has no endpoints", "REJECT --reject-with icmp6-port-unreachable"
	}
	return "has no endpoints", "REJECT --reject-with icmp-port-unreachable"
}

func (w *iptablesWriter) refuseExternal(p *iptablesPort) {
	why, target := w.refusal(p)
	for _, addr := range w.ofFamily(p.ExternalIPs) {
		w.filter.add(kubeExternalServices, "%s -j %s", p.at(addr, why), target)
	}
	forLoadBalancers := kubeExternalServices
	if w.Minor < acceptsHealthChecks {
		forLoadBalancers = kubeServices
	}
	for _, addr := range w.ofFamily(p.LoadBalancerIPs) {
		w.filter.add(forLoadBalancers, "%s -j %s", p.at(addr, why), target)
	}
	if p.NodePort != 0 {
		w.filter.add(kubeExternalServices, "-p %s %s -m addrtype --dst-type LOCAL -m %[1]s --dport %[3]d -j %s",
			p.Protocol, comment("%s %s", p.title, why), p.NodePort, target)
	}
}

// addExternal writes the ways in to which externalTrafficPolicy applies.
func (w *iptablesWriter) addExternal(p *iptablesPort) {
	external := p.chain("EXT")
	for _, addr := range w.ofFamily(p.ExternalIPs) {
		w.nat.add(kubeServices, "%s -j %s", p.at(addr, "external IP"), external)
	}
	w.addLoadBalancer(p, external)
	if p.NodePort != 0 {
		w.nat.add(kubeNodePorts, "%s -j %s", p.atNodePort(), external)
	}
	if p.ExternalPolicyLocal {
		w.exemptInsideClients(p, external)
	} else {
		w.nat.add(external, "%s -j %s", comment("masquerade traffic for %s external destinations", p.title), kubeMarkMasq)
	}
	if p.hasEndpoints(p.ExternalPolicyLocal) {
		w.nat.add(external, "-j %s", p.policyChain(p.ExternalPolicyLocal))
	} else {
		w.refuseExternal(p)
	}
}

func (w *iptablesWriter) addLoadBalancer(p *iptablesPort, external string) {
	addrs, allowed := w.ofFamily(p.LoadBalancerIPs), w.allowedSources(p.ServicePort)
	first := external
	if len(addrs) > 0 && allowed != nil {
		first = p.chain("FW")
		w.allow(p, allowed, external)
	}
	for _, addr := range addrs {
		w.nat.add(kubeServices, "%s -j %s", p.at(addr, "loadbalancer IP"), first)
		if allowed != nil {
			w.filter.add(kubeProxyFirewall, "%s -j DROP", p.at(addr, "traffic not accepted by "+first))
		}
	}
}

// allow lets the sources of loadBalancerSourceRanges go on to a chain.
func (w *iptablesWriter) allow(p *iptablesPort, sources []netip.Prefix, next string) {
	for _, source := range sources {
		w.nat.add(p.chain("FW"), "-s %s %s -j %s", source, comment("%s loadbalancer IP", p.title), next)
	}
}

// exemptInsideClients lets pods and the node itself reach every endpoint, despite a Local policy.
func (w *iptablesWriter) exemptInsideClients(p *iptablesPort, chain string) {
	const fromNode = "-m addrtype --src-type LOCAL"
	all := p.policyChain(false)
	if w.KnowsPods() {
		w.nat.add(chain, "%s %s -j %s", w.fromPods(), comment("pod traffic for %s external destinations", p.title), all)
	}
	w.nat.add(chain, "%s %s -j %s", comment("masquerade LOCAL traffic for %s external destinations", p.title), fromNode, kubeMarkMasq)
	w.nat.add(chain, "%s %s -j %s", comment("route LOCAL traffic for %s external destinations", p.title), fromNode, all)
}

// addChoice writes a chain that picks one of the endpoints.
func (w *iptablesWriter) addChoice(p *iptablesPort, chain string, endpoints []netip.AddrPort) {
	if p.AffinitySeconds > 0 {
		for _, endpoint := range endpoints {
			w.nat.add(chain, "%s -m recent --rcheck --seconds %d --reap --name %s --rsource -j %[3]s",
				comment("%s -> %s", p.title, endpoint), p.AffinitySeconds, p.endpointChain(endpoint))
		}
	}
	for i, endpoint := range endpoints {
		match := comment("%s -> %s", p.title, endpoint)
		if left := len(endpoints) - i; left > 1 {
			match += fmt.Sprintf(" -m statistic --mode random --probability %.11f", 1/float64(left))
		}
		w.nat.add(chain, "%s -j %s", match, p.endpointChain(endpoint))
	}
}

func (w *iptablesWriter) addEndpoint(p *iptablesPort, endpoint netip.AddrPort) {
	chain, match := p.endpointChain(endpoint), comment("%s", p.title)
	w.nat.add(chain, "-s %s %s -j %s", single(endpoint.Addr()), match, kubeMarkMasq)
	if p.AffinitySeconds > 0 {
		match += " -m recent --set --name " + chain + " --rsource"
	}
	w.nat.add(chain, "-p %s %s -m %[1]s -j DNAT --to-destination %[3]s", p.Protocol, match, endpoint)
}
