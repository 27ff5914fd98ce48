package rulegen

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Proxy is what one node's NAT rules depend on, in one IP family.
type Proxy struct {
	IPv6 bool
	// PodRange is the cluster's pod network. It may be zero.
	PodRange netip.Prefix
	// IPVS says that the real IPVS table picks the endpoints, so that only the masquerading is needed.
	IPVS      bool
	Ports     []ServicePort
	HostPorts []HostPort
	// Overrides puts the rules before any real ones, which are out of date.
	Overrides bool
}

// ServicePort is one port of a Service. Addresses of the other family are ignored.
type ServicePort struct {
	// Namespace, Service and Name, which is the port's, name its chains in kube-proxy's real rules.
	Namespace, Service, Name string

	Protocol       packet.Protocol
	Port, NodePort uint16

	ClusterIPs, ExternalIPs, LoadBalancerIPs []netip.Addr
	SourceRanges                             []netip.Prefix
	ExternalPolicyLocal, InternalPolicyLocal bool
	// HealthCheckPort and AffinitySeconds are 0 if the Service has none.
	HealthCheckPort uint16
	AffinitySeconds int32

	// Endpoints are those that take connections, and LocalEndpoints those of them on this node.
	Endpoints, LocalEndpoints []netip.AddrPort
	// EndpointsKnown says that the Service has no others.
	EndpointsKnown bool
}

// HostPort is a port of the node that leads to a pod.
type HostPort struct {
	Protocol packet.Protocol
	Port     uint16
	To       netip.AddrPort
	// HostIP is the only address that it is on, or zero. Only Portmap heeds it.
	HostIP netip.Addr
}

// KubeProxy writes one table that stands in for kube-proxy, the portmap plugin and the pod
// network's masquerading, however they are set up. It comes after any real rules, unless Overrides is set.
func KubeProxy(p Proxy) string {
	w := proxyWriter{Proxy: p, ip: ipKeyword(p.IPv6)}
	for i := range p.Ports {
		w.addPort(&p.Ports[i])
	}
	for _, port := range p.HostPorts {
		w.rule("fib daddr type local %s dport %d %s dnat to %s", port.Protocol, port.Port, markForMasquerade, port.To)
	}
	masqueradePods := ""
	if p.PodRange.IsValid() {
		masqueradePods = fmt.Sprintf("%s saddr %s %[1]s daddr != %[2]s masquerade", w.ip, p.PodRange)
	}
	priority := -99
	if p.Overrides {
		priority = -101
	}
	return fmt.Sprintf(proxyTable, w.ip, priority, masqueradePods, w.services.String(), w.chains.String())
}

const proxyTable = `table %s kube-proxy {
chain prerouting {
type nat hook prerouting priority %d; policy accept;
jump services
}
chain output {
type nat hook output priority %[2]d; policy accept;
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
`

const markForMasquerade = "meta mark set meta mark | 0x4000"

type proxyWriter struct {
	Proxy
	ip string
	// services has the rules of the chain of that name, and chains the chains that they lead to.
	services, chains strings.Builder
	serviceChains    int
}

func (w *proxyWriter) rule(format string, args ...any) {
	fmt.Fprintf(&w.services, format+"\n", args...)
}

func (w *proxyWriter) addPort(p *ServicePort) {
	w.addSourceRanges(p)
	toAny, toLocal := "continue", "continue"
	if !w.IPVS {
		toAny = w.pickFrom(p, p.Endpoints)
		if p.ExternalPolicyLocal || p.InternalPolicyLocal {
			toLocal = w.pickFrom(p, p.LocalEndpoints)
		}
	}
	for _, match := range w.addressMatches(p, p.ClusterIPs) {
		w.rule("%s%s %s", match, w.notFrom(w.PodRange), markForMasquerade)
		if p.InternalPolicyLocal {
			w.rule("%s %s", match, toLocal)
		} else {
			w.rule("%s %s", match, toAny)
		}
	}
	for _, match := range w.externalMatches(p) {
		if !p.ExternalPolicyLocal {
			w.rule("%s %s %s", match, markForMasquerade, toAny)
			continue
		}
		// The policy is for outside clients. Pods and the node itself reach every endpoint.
		if w.PodRange.IsValid() {
			w.rule("%s %s saddr %s %s", match, w.ip, w.PodRange, toAny)
		}
		w.rule("%s fib saddr type local %s %s", match, markForMasquerade, toAny)
		w.rule("%s %s", match, toLocal)
	}
}

// addSourceRanges drops the clients that loadBalancerSourceRanges leaves out.
func (w *proxyWriter) addSourceRanges(p *ServicePort) {
	allowed := p.sourceRanges(w.IPv6)
	if len(allowed) == 0 {
		return
	}
	for _, match := range w.addressMatches(p, p.LoadBalancerIPs) {
		w.rule("%s%s drop", match, w.notFrom(allowed...))
	}
}

// addressMatches returns a match for the port at each of the addresses.
func (w *proxyWriter) addressMatches(p *ServicePort, addrs []netip.Addr) (matches []string) {
	for _, addr := range addrs {
		if addr.Is6() == w.IPv6 {
			matches = append(matches, fmt.Sprintf("%s daddr %s %s dport %d", w.ip, addr, p.Protocol, p.Port))
		}
	}
	return matches
}

// externalMatches returns a match for each way in to which externalTrafficPolicy applies.
func (w *proxyWriter) externalMatches(p *ServicePort) []string {
	matches := w.addressMatches(p, slices.Concat(p.ExternalIPs, p.LoadBalancerIPs))
	if p.NodePort == 0 {
		return matches
	}
	nodePort := fmt.Sprintf("%s dport %d fib daddr type local", p.Protocol, p.NodePort)
	// Only iptables mode serves node ports on loopback, and only for IPv4.
	if w.IPv6 {
		nodePort += " ip6 daddr != ::1"
	} else if w.IPVS {
		nodePort += " ip daddr != 127.0.0.0/8"
	}
	return append(matches, nodePort)
}

func (w *proxyWriter) notFrom(networks ...netip.Prefix) (conditions string) {
	for _, p := range networks {
		if p.IsValid() {
			conditions += fmt.Sprintf(" %s saddr != %s", w.ip, p)
		}
	}
	return conditions
}

// pickFrom writes the chains that pick one of the endpoints, and returns the verdict that leads there.
func (w *proxyWriter) pickFrom(p *ServicePort, endpoints []netip.AddrPort) string {
	switch {
	case len(endpoints) == 0 && !p.EndpointsKnown:
		return "goto endpoints-of-the-service" // no chain has this name, so the path is undecided
	case len(p.Endpoints) == 0:
		return "reject"
	case len(endpoints) == 0:
		return "drop"
	}
	w.serviceChains++
	id := w.serviceChains
	fmt.Fprintf(&w.chains, "chain service-%d {\n", id)
	for i := range endpoints {
		fmt.Fprintf(&w.chains, "numgen random mod %d 0 goto endpoint-%d-%d\n", len(endpoints)-i, id, i)
	}
	w.chains.WriteString("}\n")
	for i, endpoint := range endpoints {
		fmt.Fprintf(&w.chains, "chain endpoint-%d-%d {\n", id, i)
		fmt.Fprintf(&w.chains, "%s saddr %s %s\n", w.ip, endpoint.Addr(), markForMasquerade)
		fmt.Fprintf(&w.chains, "meta l4proto %s dnat to %s\n}\n", p.Protocol, endpoint)
	}
	return fmt.Sprintf("goto service-%d", id)
}
