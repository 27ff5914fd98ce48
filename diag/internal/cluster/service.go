package cluster

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Service is a Service that kube-proxy serves, or a headless one behind an Ingress or a Gateway.
type Service struct {
	Namespace, Name string
	Type            corev1.ServiceType
	// Object is nil, and FromRules true, if only the nodes' rules show it.
	Object    *corev1.Service
	FromRules bool

	ClusterIPs, ExternalIPs, LoadBalancerIPs []netip.Addr
	// ProxiedIPs are load-balancer addresses that never reach a node as such.
	ProxiedIPs []netip.Addr
	// LoadBalancer is set if one within the cluster serves it.
	LoadBalancer *platform.Component
	Ports        []*Port
	// ExternalPolicyLocal and InternalPolicyLocal are the two traffic policies.
	ExternalPolicyLocal, InternalPolicyLocal bool
	HealthCheckPort                          uint16
	SourceRanges                             []netip.Prefix
	// EndpointsKnown says that the ports' endpoints are all that the API has.
	EndpointsKnown bool
	// Changed is when it was created or its endpoints last changed. It is zero if the input does not say.
	Changed time.Time
}

func (s *Service) String() string { return s.Namespace + "/" + s.Name }

// IsAPIServer reports whether this is the Service through which pods reach the API server.
func (s *Service) IsAPIServer() bool { return s.Namespace == "default" && s.Name == "kubernetes" }

// Exposed reports whether the Service is meant to be reached from outside.
func (s *Service) Exposed() bool {
	return s.Type == corev1.ServiceTypeNodePort || s.Type == corev1.ServiceTypeLoadBalancer || len(s.ExternalIPs) > 0
}

// Serves reports whether the Service has the IP family of an address.
func (s *Service) Serves(like netip.Addr) bool {
	if len(s.ClusterIPs) == 0 {
		return like.Is4()
	}
	return sameFamily(s.ClusterIPs, like).IsValid()
}

// Port is one port of a Service.
type Port struct {
	Service        *Service
	Name           string
	Protocol       packet.Protocol
	Port, NodePort uint16
	Target         intstr.IntOrString
	Endpoints      []Endpoint

	// endpointAt is set once the model is complete, if the endpoints are too many to search.
	endpointAt map[netip.AddrPort]*Endpoint
}

// Endpoint is one address behind a port.
type Endpoint struct {
	Port *Port
	Addr netip.AddrPort
	// Node and Pod are nil for a machine outside the cluster.
	Node           *Node
	Pod            *Pod
	Ready, Serving bool
	// Gone marks an address that rules send to, though the list of all pods has none with it.
	Gone   bool
	Source packet.Source

	podName   string
	fromRules bool
}

// Endpoint returns the port's endpoint at an address, ready or not, or nil.
func (p *Port) Endpoint(addr netip.AddrPort) *Endpoint {
	if p.endpointAt != nil {
		return p.endpointAt[addr]
	}
	for i := range p.Endpoints {
		if p.Endpoints[i].Addr == addr {
			return &p.Endpoints[i]
		}
	}
	return nil
}

// Usable returns the endpoints that kube-proxy would use for a family, on one
// node or, if that is nil, anywhere: the ready ones, or failing that those that
// still serve while they terminate.
func (p *Port) Usable(like netip.Addr, on *Node) []*Endpoint {
	var ready, serving []*Endpoint
	for i := range p.Endpoints {
		e := &p.Endpoints[i]
		elsewhere := on != nil && e.Node != on
		switch {
		case elsewhere || e.Addr.Addr().Is4() != like.Is4():
		case e.Ready:
			ready = append(ready, e)
		case e.Serving:
			serving = append(serving, e)
		}
	}
	if len(ready) > 0 {
		return ready
	}
	return serving
}

// UsesNumber reports whether a number is the port's own, its node port or its target.
func (p *Port) UsesNumber(number uint16) bool {
	isTarget := slices.ContainsFunc(p.Endpoints, func(e Endpoint) bool { return e.Addr.Port() == number })
	return p.Port == number || p.NodePort == number || isTarget
}

// RunsOn reports whether the node runs an endpoint that takes connections.
func (p *Port) RunsOn(n *Node) bool {
	return slices.ContainsFunc(p.Endpoints, func(e Endpoint) bool { return e.Node == n && (e.Ready || e.Serving) })
}

// ProtocolOf converts the API's name of a protocol.
func ProtocolOf(p corev1.Protocol) packet.Protocol {
	protocol, _ := packet.ParseProtocol(string(cmp.Or(p, corev1.ProtocolTCP)))
	return protocol
}

func (c *Cluster) addServices() {
	slicesOf := map[string][]*discoveryv1.EndpointSlice{}
	for _, slice := range c.Objects.EndpointSlices {
		key := slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]
		slicesOf[key] = append(slicesOf[key], slice)
	}
	behindIngress := map[string]bool{}
	for _, router := range c.Objects.Routers() {
		for _, backend := range router.Backends {
			behindIngress[backend] = true
		}
	}
	for _, o := range c.Objects.Services {
		_, otherProxy := o.Labels["service.kubernetes.io/service-proxy-name"]
		if otherProxy {
			c.Notes = append(c.Notes, "Service "+o.Namespace+"/"+o.Name+" is left to another proxy than kube-proxy, and is not checked.")
		}
		unusedHeadless := o.Spec.ClusterIP == corev1.ClusterIPNone && !behindIngress[o.Namespace+"/"+o.Name]
		if otherProxy || o.Spec.Type == corev1.ServiceTypeExternalName || unusedHeadless {
			continue
		}
		s := newService(o)
		own := slicesOf[s.String()]
		s.Changed = lastChange(o, own)
		s.EndpointsKnown = (len(own) > 0 || c.Lists("EndpointSlice", s.Namespace)) && !c.Objects.Unapplied[o]
		for _, slice := range own {
			s.EndpointsKnown = s.EndpointsKnown && !c.Objects.Partial[slice]
			c.addEndpoints(s, slice)
		}
		if len(own) == 0 && !s.EndpointsKnown {
			c.selectEndpoints(s)
		}
		c.Services = append(c.Services, s)
	}
}

// Service returns the Service of that name, or nil.
func (m *Model) Service(namespace, name string) *Service {
	if i := slices.IndexFunc(m.Services, func(s *Service) bool { return s.Name == name && s.Namespace == namespace }); i >= 0 {
		return m.Services[i]
	}
	return nil
}

func newService(o *corev1.Service) *Service {
	spec := &o.Spec
	s := &Service{
		Namespace: o.Namespace, Name: o.Name, Type: cmp.Or(spec.Type, corev1.ServiceTypeClusterIP), Object: o,
		ClusterIPs:          parseAddrs(append([]string{spec.ClusterIP}, spec.ClusterIPs...)...),
		ExternalIPs:         parseAddrs(spec.ExternalIPs...),
		ExternalPolicyLocal: spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		InternalPolicyLocal: spec.InternalTrafficPolicy != nil && *spec.InternalTrafficPolicy == corev1.ServiceInternalTrafficPolicyLocal,
		HealthCheckPort:     uint16(spec.HealthCheckNodePort),
		SourceRanges:        parsePrefixes(spec.LoadBalancerSourceRanges...),
	}
	if len(s.SourceRanges) == 0 {
		s.SourceRanges = parsePrefixes(strings.Split(o.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey], ",")...)
	}
	for _, ingress := range o.Status.LoadBalancer.Ingress {
		if ingress.IPMode != nil && *ingress.IPMode == corev1.LoadBalancerIPModeProxy {
			s.ProxiedIPs = append(s.ProxiedIPs, parseAddrs(ingress.IP)...)
		} else {
			s.LoadBalancerIPs = append(s.LoadBalancerIPs, parseAddrs(ingress.IP)...)
		}
	}
	for _, p := range spec.Ports {
		s.Ports = append(s.Ports, &Port{Service: s, Name: p.Name, Protocol: ProtocolOf(p.Protocol),
			Port: uint16(p.Port), NodePort: uint16(p.NodePort), Target: p.TargetPort})
	}
	return s
}

// HasBackend reports whether the pod is one of the port's endpoints, ready or not.
func (p *Port) HasBackend(pod *Pod) bool {
	for i := range p.Endpoints {
		if p.Endpoints[i].Pod == pod {
			return true
		}
	}
	return false
}
