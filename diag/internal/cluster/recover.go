package cluster

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// recoverServices learns from kube-proxy's rules what the API objects leave
// out: whole Services, or the endpoints of those that are shown.
func (c *Cluster) recoverServices(onlyPort uint16) {
	allServices := c.Objects.Listed["Service"]
	if allServices && !slices.ContainsFunc(c.Services, func(s *Service) bool { return !s.EndpointsKnown }) {
		return
	}
	r := recovery{Cluster: c, services: map[[2]string]*Service{}, ports: map[portKey]*Port{}}
	for _, s := range c.Services {
		r.services[[2]string{s.Namespace, s.Name}] = s
		for _, p := range s.Ports {
			r.ports[portKey{port: p.NodePort, protocol: p.Protocol}] = p
			for _, addr := range slices.Concat(s.ClusterIPs, s.ExternalIPs, s.LoadBalancerIPs) {
				r.ports[portKey{addr, p.Port, p.Protocol}] = p
			}
		}
	}
	known := len(c.Services)
	for _, n := range c.Nodes {
		// Cluster IPs go first, so that a node port without a name can join one.
		for _, nodePorts := range []bool{false, true} {
			for m := range c.Host(n).EachMapping(onlyPort) {
				if m.Port != 0 && !m.Detached && platform.OwnerOfMapping(m) == platform.KubeProxy && c.isNodePort(n, m) == nodePorts {
					r.add(m, nodePorts, !allServices)
				}
			}
		}
	}
	if len(c.Services) > known {
		c.assume("Services that have no API object in the input are read from kube-proxy's rules, which are taken to be current.")
		slices.SortStableFunc(c.Services, func(a, b *Service) int {
			return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
		})
	}
}

func (c *Cluster) isNodePort(n *Node, m *rules.Mapping) bool {
	if inIPVS := m.Rule.Place.Table == ""; !inIPVS {
		return !m.Addr.IsValid() || slices.Contains(m.Labels, platform.NodePortsChain)
	}
	// IPVS lists a node port once for each of the node's addresses.
	inUsualRange := m.Port >= 30000 && m.Port <= 32767
	return inUsualRange || slices.Contains(n.Addrs, m.Addr)
}

// portKey identifies a port by one of its addresses; a node port has none.
type portKey struct {
	addr     netip.Addr
	port     uint16
	protocol packet.Protocol
}

// recovery is the cluster with the indexes that recovering Services needs.
type recovery struct {
	*Cluster
	services map[[2]string]*Service
	ports    map[portKey]*Port
}

func (r *recovery) add(m *rules.Mapping, isNodePort, mayCreate bool) {
	key := portKey{m.Addr, m.Port, m.Protocol}
	if isNodePort {
		key.addr = netip.Addr{}
	}
	port := r.ports[key]
	if port == nil && mayCreate {
		port = r.portFor(m, isNodePort)
		r.ports[key] = port
		port.addAddress(m, isNodePort)
	}
	if port == nil || port.Service.EndpointsKnown {
		return
	}
	if m.To.IsValid() && port.Endpoint(m.To) == nil {
		e := Endpoint{Port: port, Addr: m.To, Ready: true, Serving: true, Source: m.Rule.Source, fromRules: true}
		port.Endpoints = append(port.Endpoints, e)
	}
	if s := port.Service; isNodePort && !s.ExternalPolicyLocal && (s.FromRules || r.Objects.Partial[s.Object]) {
		s.ExternalPolicyLocal = platform.HasLocalPolicy(m)
	}
}

// portFor returns the Service port that a mapping belongs to, and adds it if it is new.
func (r *recovery) portFor(m *rules.Mapping, isNodePort bool) *Port {
	name, named := platform.ServiceOf(m)
	if !named {
		for _, s := range r.Services {
			for _, p := range s.Ports {
				if isNodePort && s.FromRules && p.NodePort == 0 && p.Protocol == m.Protocol && p.Endpoint(m.To) != nil {
					return p
				}
			}
		}
		name = platform.ServicePort{Namespace: "unknown", Name: fmt.Sprintf("port-%d", m.Port)}
		if !isNodePort {
			name.Name, name.Port = m.Addr.String(), fmt.Sprint(m.Port)
		}
	}
	s := r.services[[2]string{name.Namespace, name.Name}]
	if s == nil {
		s = &Service{Namespace: name.Namespace, Name: name.Name, Type: corev1.ServiceTypeClusterIP, FromRules: true}
		r.services[[2]string{s.Namespace, s.Name}] = s
		r.Services = append(r.Services, s)
	}
	hasOnePort := len(s.Ports) == 1 && !s.FromRules
	for _, p := range s.Ports {
		if p.Protocol == m.Protocol && (p.Name == name.Port || hasOnePort) {
			return p
		}
	}
	s.Ports = append(s.Ports, &Port{Service: s, Name: name.Port, Protocol: m.Protocol})
	return s.Ports[len(s.Ports)-1]
}

// addAddress adds the address that a mapping shows, unless the API object lists the Service's addresses.
func (p *Port) addAddress(m *rules.Mapping, isNodePort bool) {
	s := p.Service
	labelled := func(suffix string) bool {
		return slices.ContainsFunc(m.Labels, func(label string) bool { return strings.HasSuffix(label, suffix) })
	}
	switch {
	case isNodePort:
		p.NodePort = cmp.Or(p.NodePort, m.Port)
		if s.FromRules && s.Type == corev1.ServiceTypeClusterIP {
			s.Type = corev1.ServiceTypeNodePort
		}
		return
	case slices.Contains(s.ClusterIPs, m.Addr) || slices.Contains(s.ExternalIPs, m.Addr) || slices.Contains(s.LoadBalancerIPs, m.Addr):
	case !s.FromRules && len(s.ClusterIPs) > 0:
		return
	case labelled(platform.LoadBalancerComment):
		s.Type = corev1.ServiceTypeLoadBalancer
		s.LoadBalancerIPs = append(s.LoadBalancerIPs, m.Addr)
	case labelled(platform.ExternalIPComment) || sameFamily(s.ClusterIPs, m.Addr).IsValid() ||
		slices.ContainsFunc(m.Labels, func(label string) bool { return strings.HasPrefix(label, platform.ExternalChainNFT) }):
		s.ExternalIPs = append(s.ExternalIPs, m.Addr)
	default:
		s.ClusterIPs = append(s.ClusterIPs, m.Addr)
	}
	p.Port = cmp.Or(p.Port, m.Port)
}
