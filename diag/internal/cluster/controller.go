package cluster

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file finds who serves an Ingress or a Gateway, and where it is entered.

// Gateway is where a route's requests enter: a Gateway of the Gateway API, or an Ingress, which is its own.
type Gateway struct {
	Kind, Namespace, Name string
	// published are the IP addresses and host names in its status.
	published []string
	// listenerPorts is empty for an Ingress.
	listenerPorts []uint16
	// products are the well-known controllers that may serve it.
	products []*platform.Component
}

func (g *Gateway) String() string { return g.Kind + " " + g.Namespace + "/" + g.Name }

// Ports returns those on which it may be entered.
func (g *Gateway) Ports() []uint16 { return append([]uint16{80, 443}, g.listenerPorts...) }

// productOf returns the product that serves a gateway, by its class or else by its pods, or nil.
func (c *Cluster) productOf(g *Gateway) *platform.Component {
	if len(g.products) == 1 {
		return g.products[0]
	}
	pods := c.Controllers(g)
	for _, kind := range platform.IngressControllers {
		if len(c.podsOfController(kind, g, pods)) > 0 {
			return kind
		}
	}
	return nil
}

// Controllers returns the pods that serve a gateway: those behind the addresses
// in its status, or else those of the controller of its class.
func (c *Cluster) Controllers(g *Gateway) []*Pod {
	pods := c.podsBehindStatus(g)
	if len(pods) == 0 {
		for _, kind := range g.products {
			pods = append(pods, c.podsOfController(kind, g, c.Pods)...)
		}
	}
	slices.SortStableFunc(pods, func(a, b *Pod) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(pods)
}

// podsOfController picks a controller's pods by their labels. Failing that it goes by
// their names, and passes over pods that are shown to have no port.
func (m *Model) podsOfController(kind *platform.Component, g *Gateway, among []*Pod) []*Pod {
	var labelled, named []*Pod
	for _, pod := range among {
		if pod.Object != nil && kind.Ingress.IsLabelled(pod.Object, g.Namespace, g.Name) {
			labelled = append(labelled, pod)
		} else if kind.Ingress.IsNamed(pod.Name) && m.mayHavePorts(pod.Object) {
			named = append(named, pod)
		}
	}
	if len(labelled) > 0 {
		return labelled
	}
	return named
}

// ControllerOfClass returns the controller that a gateway's class names, if that is known to run as pods in the cluster.
func (g *Gateway) ControllerOfClass() *platform.Component {
	if len(g.products) != 1 || len(g.products[0].Ingress.Apps) == 0 {
		return nil
	}
	return g.products[0]
}

// ControllerObjects returns the pods that may be a gateway's controller of that kind. Unlike Controllers, it
// also finds those that do not run, and passes over another controller's pods at the gateway's address.
func (c *Cluster) ControllerObjects(g *Gateway, kind *platform.Component) (pods []*corev1.Pod) {
	isOf := func(product *platform.Component, o *corev1.Pod) bool {
		isNamed := product.Ingress.IsNamed(o.Name) && c.mayHavePorts(o)
		return isNamed || product.Ingress.IsLabelled(o, g.Namespace, g.Name)
	}
	for _, pod := range c.podsBehindStatus(g) {
		if pod.Object == nil {
			continue
		}
		isKnown := slices.ContainsFunc(platform.IngressControllers, func(other *platform.Component) bool { return isOf(other, pod.Object) })
		if !isKnown || isOf(kind, pod.Object) {
			pods = append(pods, pod.Object)
		}
	}
	if len(pods) > 0 {
		return pods
	}
	for _, o := range c.Objects.Pods {
		if isOf(kind, o) {
			pods = append(pods, o)
		}
	}
	return pods
}

func (m *Model) mayHavePorts(pod *corev1.Pod) bool {
	if pod == nil || m.Objects.Partial[pod] {
		return true
	}
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return len(c.Ports) > 0 })
}

func (c *Cluster) podsBehindStatus(g *Gateway) (pods []*Pod) {
	for _, addr := range parseAddrs(g.published...) {
		for _, port := range g.Ports() {
			frontend := c.FrontendAt(nil, netip.AddrPortFrom(addr, port), packet.TCP)
			if frontend.Kind == HostPort && frontend.Pod.Relays == nil {
				pods = append(pods, frontend.Pod)
			}
			if frontend.Port != nil {
				pods = append(pods, frontend.Port.ServingPods()...)
			}
		}
	}
	for _, published := range g.published {
		if s := c.BehindHostname(published); s != nil && len(s.Ports) > 0 {
			pods = append(pods, s.Ports[0].ServingPods()...)
		}
	}
	return pods
}

// ServingPods returns the pods of the endpoints that take connections.
func (p *Port) ServingPods() (pods []*Pod) {
	for _, e := range p.Endpoints {
		if e.Pod != nil && e.Serving {
			pods = append(pods, e.Pod)
		}
	}
	return pods
}

// BehindHostname returns the Service whose load balancer has that name, or nil.
func (m *Model) BehindHostname(name string) *Service {
	if name == "" {
		return nil
	}
	named := func(i corev1.LoadBalancerIngress) bool { return i.Hostname == name }
	for _, s := range m.Services {
		if s.Object != nil && slices.ContainsFunc(s.Object.Status.LoadBalancer.Ingress, named) {
			return s
		}
	}
	return nil
}

// IngressAddress is an address at which a gateway is entered. Node is set if the
// address is a node's.
type IngressAddress struct {
	To   netip.AddrPort
	Node *Node
}

// IngressAddresses returns where a client reaches a gateway on a port:
// the addresses in its status, or else its controllers' hostPorts, or else their Service.
func (c *Cluster) IngressAddresses(g *Gateway, port uint16) (addresses []IngressAddress) {
	for _, addr := range parseAddrs(g.published...) {
		if to := netip.AddrPortFrom(addr, port); c.FrontendAt(nil, to, packet.TCP).Kind != NoFrontend {
			addresses = append(addresses, IngressAddress{to, c.addrOwners[addr].Node})
		}
	}
	if len(addresses) > 0 {
		return addresses
	}
	return c.AddressesOfPods(c.Controllers(g), port)
}

// AddressesOfPods returns where an outside client reaches some pods on a port: at
// their hostPorts, or else through the first Service that exposes them.
func (c *Cluster) AddressesOfPods(pods []*Pod, port uint16) (addresses []IngressAddress) {
	for _, pod := range pods {
		if to := netip.AddrPortFrom(pod.Node.Addrs[0], port); c.FrontendAt(nil, to, packet.TCP).Pod == pod {
			addresses = append(addresses, IngressAddress{to, pod.Node})
		}
	}
	for _, s := range c.Services {
		for _, p := range s.Ports {
			if len(addresses) == 0 && p.Port == port && slices.ContainsFunc(pods, p.HasBackend) {
				addresses = c.outsideAddresses(p)
			}
		}
	}
	return addresses
}

// outsideAddresses returns a port's load-balancer and external IPs, or else its node port on each node.
func (c *Cluster) outsideAddresses(p *Port) (addresses []IngressAddress) {
	for _, addr := range slices.Concat(p.Service.LoadBalancerIPs, p.Service.ExternalIPs) {
		addresses = append(addresses, IngressAddress{To: netip.AddrPortFrom(addr, p.Port)})
	}
	if len(addresses) > 0 || p.NodePort == 0 {
		return addresses
	}
	for _, n := range c.Nodes {
		if n.ExcludedReason == "" {
			addresses = append(addresses, IngressAddress{netip.AddrPortFrom(n.Addrs[0], p.NodePort), n})
		}
	}
	return addresses
}
