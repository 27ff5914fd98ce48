package cluster

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// FrontendKind is a kind of address at which Kubernetes promises an answer.
type FrontendKind string

// The kinds of frontend. NoFrontend is an address and port at which nothing is meant to answer.
const (
	NoFrontend   FrontendKind = ""
	NodePort     FrontendKind = "node port"
	ClusterIP    FrontendKind = "cluster IP"
	LoadBalancer FrontendKind = "load balancer"
	ExternalIP   FrontendKind = "external IP"
	HealthCheck  FrontendKind = "health check"
	HostPort     FrontendKind = "hostPort"
	PodPort      FrontendKind = "pod IP"
)

// Frontend is what is meant to answer at an address and port.
type Frontend struct {
	Kind FrontendKind
	// Port is set for a Service's addresses, and for an endpoint that is dialled as such.
	// Pod is set for a hostPort or a pod's own address.
	Port *Port
	Pod  *Pod
	// Target is where a hostPort leads.
	Target uint16
	// Node is the node whose address it is, if any.
	Node *Node
}

// Name returns the Service or pod, as NAMESPACE/NAME, or "".
func (f Frontend) Name() string {
	switch {
	case f.Port != nil:
		return f.Port.Service.String()
	case f.Kind == HostPort:
		return f.Pod.String()
	}
	return ""
}

// Proxied reports whether kube-proxy is meant to translate the connection.
func (f Frontend) Proxied() bool { return f.Port != nil && f.Kind != HealthCheck && f.Kind != PodPort }

// frontendKey finds a frontend. A Service's own addresses have an address and a port, a
// hostPort has a node and a port, and a node port has only the port. A key with
// only an address stands for any port of that address's Service.
type frontendKey struct {
	portKey
	node *Node
}

// HostPorts returns the pod's ports that are published on its node.
func (p *Pod) HostPorts() (ports []corev1.ContainerPort) {
	if p.Object == nil {
		return nil
	}
	for i := range p.Object.Spec.Containers {
		for _, port := range p.Object.Spec.Containers[i].Ports {
			if p.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort != 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// HasHostPort reports whether the pod publishes a port of that number on its node.
func (p *Pod) HasHostPort(number uint16) bool {
	return slices.ContainsFunc(p.HostPorts(), func(port corev1.ContainerPort) bool { return uint16(port.HostPort) == number })
}

func (c *Cluster) indexFrontends() {
	for _, s := range c.Services {
		for _, p := range s.Ports {
			add := func(kind FrontendKind, port uint16, protocol packet.Protocol, addrs ...netip.Addr) {
				for _, addr := range addrs {
					c.frontends[frontendKey{portKey: portKey{addr: addr}}] = Frontend{Kind: kind, Port: p}
					c.frontends[frontendKey{portKey: portKey{addr, port, protocol}}] = Frontend{Kind: kind, Port: p}
				}
			}
			add(ExternalIP, p.Port, p.Protocol, s.ExternalIPs...)
			add(LoadBalancer, p.Port, p.Protocol, slices.Concat(s.LoadBalancerIPs, s.ProxiedIPs)...)
			add(ClusterIP, p.Port, p.Protocol, s.ClusterIPs...)
			add(NodePort, p.NodePort, p.Protocol, netip.Addr{})
			add(HealthCheck, s.HealthCheckPort, packet.TCP, netip.Addr{})
			c.indexEndpoints(p)
		}
	}
	for _, pod := range c.Pods {
		for _, port := range pod.HostPorts() {
			key := frontendKey{portKey{port: uint16(port.HostPort), protocol: ProtocolOf(port.Protocol)}, pod.Node}
			if old, taken := c.frontends[key]; !taken || old.Pod.Terminating() {
				c.frontends[key] = Frontend{Kind: HostPort, Pod: pod, Target: uint16(port.ContainerPort)}
			}
		}
	}
}

// fewEndpoints are found sooner by a search than in a map.
const fewEndpoints = 16

func (m *Model) indexEndpoints(p *Port) {
	p.endpointAt = nil
	if len(p.Endpoints) > fewEndpoints {
		p.endpointAt = map[netip.AddrPort]*Endpoint{}
	}
	for i := range slices.Backward(p.Endpoints) { // of two at one address, the first counts
		e := &p.Endpoints[i]
		m.endpoints[e.Addr] = m.endpoints[e.Addr] || !e.Gone
		if p.endpointAt != nil {
			p.endpointAt[e.Addr] = e
		}
	}
}

func (m *Model) isServiceAddress(addr netip.Addr) bool { return m.ServiceAt(addr).Port != nil }

// ServiceAt returns a frontend of the Service that has an address, on any port.
func (m *Model) ServiceAt(addr netip.Addr) Frontend {
	return m.frontends[frontendKey{portKey: portKey{addr: addr}}]
}

// OnNodes returns the node port or health check that all nodes serve on a port.
func (m *Model) OnNodes(port uint16, protocol packet.Protocol) Frontend {
	if port == 0 {
		return Frontend{}
	}
	return m.frontends[frontendKey{portKey: portKey{port: port, protocol: protocol}}]
}

// FrontendAt says what is meant to answer a client. from is the client's node, which
// tells whose a loopback address is; it may be nil.
func (c *Cluster) FrontendAt(from *Node, to netip.AddrPort, protocol packet.Protocol) Frontend {
	addr := to.Addr()
	node := c.addrOwners[addr].Node
	if node == nil && from != nil && c.Host(from).Holds(addr) && !c.isServiceAddress(addr) {
		node = from
	}
	frontend, found := c.frontends[frontendKey{portKey: portKey{addr, to.Port(), protocol}}]
	if !found && node != nil {
		frontend = c.OnNodes(to.Port(), protocol)
		if frontend.Kind == NoFrontend {
			frontend = c.frontends[frontendKey{portKey{port: to.Port(), protocol: protocol}, node}]
		}
		if frontend.Kind == NoFrontend && c.endpoints[to] {
			frontend = Frontend{Kind: PodPort}
		}
	}
	if pod := c.podAt[addr]; frontend.Kind == NoFrontend && pod != nil {
		frontend = Frontend{Kind: PodPort, Pod: pod}
	}
	frontend.Node = node
	return frontend
}

// Backend returns the hostNetwork pod that answers at an address of a node, or nil if none is known to.
func (m *Model) Backend(n *Node, to netip.AddrPort, frontend Frontend) *Pod {
	if frontend.Port != nil {
		if e := frontend.Port.Endpoint(to); e != nil && e.Pod != nil {
			return e.Pod
		}
	}
	for _, pod := range n.Pods {
		if pod.HostNetwork && pod.HasHostPort(to.Port()) {
			return pod
		}
	}
	for _, s := range m.Services {
		for _, port := range s.Ports {
			if e := port.Endpoint(to); e != nil && e.Pod != nil {
				return e.Pod
			}
		}
	}
	return nil
}

// KnownPort reports whether some Service or hostPort uses the port number in
// any role, so that dialling it is likely a mix-up and not some other program.
func (m *Model) KnownPort(number uint16) bool { return m.knownPorts()[number] }

func (m *Model) findKnownPorts() map[uint16]bool {
	known := map[uint16]bool{}
	for key := range m.frontends {
		known[key.port] = true
	}
	for addr := range m.endpoints {
		known[addr.Port()] = true
	}
	return known
}
