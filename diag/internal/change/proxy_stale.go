package change

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/rulegen"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file compares kube-proxy's rules with the API objects, to tell whether it will follow a change.

// wayIn is an address and port of a Service. A node port has no address.
type wayIn struct {
	protocol packet.Protocol
	addr     netip.Addr
	port     uint16
}

// isUpToDate reports whether each way in to a Service leads to endpoints of its port, and to
// nothing else. A missing endpoint proves nothing, as topology hints leave some out.
func (s *proxySetup) isUpToDate(c *cluster.Cluster, n *cluster.Node) bool {
	written := map[wayIn][]netip.AddrPort{}
	for m := range c.State(n).Own.EachMapping(0) {
		if !s.wrote(m) || !m.To.IsValid() || isChanging(c, m) {
			continue
		}
		way := wayIn{m.Protocol, m.Addr, m.Port}
		frontend := c.FrontendAt(n, netip.AddrPortFrom(m.Addr, m.Port), m.Protocol)
		switch {
		case frontend.Kind == cluster.NodePort:
			way.addr = netip.Addr{}
		case m.Addr.IsLoopback(), frontend.Port != nil && slices.Contains(frontend.Port.Service.ProxiedIPs, m.Addr):
			continue // such a load balancer's address may have rules, though it never reaches a node
		}
		written[way] = append(written[way], m.To)
	}
	for _, service := range c.Services {
		for _, port := range service.Ports {
			isStale := func(to netip.AddrPort) bool { return port.Endpoint(to) == nil || port.Endpoint(to).Gone }
			for _, way := range s.waysIn(port) {
				isProxied := slices.Contains(service.ProxiedIPs, way.addr)
				isMissing := len(written[way]) == 0 && !isProxied && needsRules(c, port, n, s.like)
				if isMissing || slices.ContainsFunc(written[way], isStale) {
					return false
				}
				delete(written, way)
			}
		}
	}
	return len(written) == 0
}

// waysIn returns those by which the node serves a port.
func (s *proxySetup) waysIn(port *cluster.Port) (ways []wayIn) {
	service := port.Service
	for _, addr := range slices.Concat(service.ClusterIPs, service.ExternalIPs, service.LoadBalancerIPs) {
		way := wayIn{port.Protocol, addr, port.Port}
		if addr.Is6() == s.IPv6 && !slices.Contains(ways, way) {
			ways = append(ways, way)
		}
	}
	if port.NodePort != 0 && (s.OnAllAddrs || len(s.NodePortAddrs) > 0) {
		ways = append(ways, wayIn{protocol: port.Protocol, port: port.NodePort})
	}
	return ways
}

// needsRules reports whether kube-proxy on a node must send some of a port's connections to an endpoint.
func needsRules(c *cluster.Cluster, port *cluster.Port, n *cluster.Node, like netip.Addr) bool {
	service := port.Service
	if len(service.ClusterIPs) == 0 || !service.EndpointsKnown || c.Objects.Changing[service.String()] {
		return false
	}
	if !service.InternalPolicyLocal {
		n = nil
	}
	return service.Serves(like) && len(port.Usable(like, n)) > 0
}

// isChanging reports whether a mapping is of a Service that changed while the nodes were read.
func isChanging(c *cluster.Cluster, m *rules.Mapping) bool {
	if len(c.Objects.Changing) == 0 {
		return false
	}
	port, _ := platform.ServiceOf(m)
	return c.Objects.Changing[port.Namespace+"/"+port.Name]
}

// ignoresLocalEndpoints reports whether a rule drops a node port's connections although the node has an endpoint for them.
func (s *proxySetup) ignoresLocalEndpoints(c *cluster.Cluster, n *cluster.Node) bool {
	for _, service := range c.Services {
		if !service.ExternalPolicyLocal || c.Objects.Changing[service.String()] {
			continue
		}
		for _, port := range service.Ports {
			if port.NodePort == 0 || len(port.Usable(s.like, n)) == 0 {
				continue
			}
			drops := func(m rules.Mapping) bool { return s.wrote(&m) && m.Protocol == port.Protocol && !m.To.IsValid() }
			if slices.ContainsFunc(c.State(n).MappingsOf(port.NodePort), drops) || s.marksForDropping(c.State(n).Own, port) {
				return true
			}
		}
	}
	return false
}

// marksForDropping reports whether an old kube-proxy has no local endpoint for a port. Its mark is no mapping.
func (s *proxySetup) marksForDropping(host *rules.Host, port *cluster.Port) bool {
	if s.Minor >= rulegen.DropsInFilter {
		return false
	}
	nat := packet.Place{Backend: s.backend, Family: familyOfAddr(s.like), Table: "nat"}
	listed := rulesBeside(host, nat, func(p packet.Place) bool { return strings.HasPrefix(p.Chain, platform.OldLocalChain) })
	return slices.ContainsFunc(listed, func(rule packet.Step) bool {
		_, comment, _ := strings.Cut(rule.Text, `"`)
		name, hasNone := strings.CutSuffix(strings.Split(comment, `"`)[0], " "+platform.NoLocalEndpointsComment)
		return hasNone && strings.TrimSuffix(name, ":") == strings.TrimSuffix(port.Service.String()+":"+port.Name, ":")
	})
}

// wrote reports whether a mapping is one of this kube-proxy's that packets can get to.
func (s *proxySetup) wrote(m *rules.Mapping) bool {
	place := m.Rule.Place
	isOurs := place.Backend == s.backend && m.IPv6 == s.IPv6 && platform.OwnerOfMapping(m) == platform.KubeProxy
	return isOurs && !m.Detached && !place.Assumed
}
