package cluster

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file finds who serves an Ingress, and where it is entered.

const classAnnotation = "kubernetes.io/ingress.class"

// classOf returns an Ingress's class, and the controller that its IngressClass names, if that is shown.
func (m *Model) classOf(ing *networkingv1.Ingress) (class, controller string) {
	class = cmp.Or(ptr.Deref(ing.Spec.IngressClassName, ""), ing.Annotations[classAnnotation])
	for _, known := range m.Objects.IngressClasses {
		byDefault := class == "" && known.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
		if byDefault || known.Name == class {
			return known.Name, known.Spec.Controller
		}
	}
	return class, ""
}

// controllerKinds returns the well-known controllers that may serve an Ingress. With no class, any may.
func (m *Model) controllerKinds(ing *networkingv1.Ingress) []*platform.Component {
	class, controller := m.classOf(ing)
	if class == "" {
		return platform.IngressControllers
	}
	if kind := platform.ControllerOfClass(class, controller); kind != nil {
		return []*platform.Component{kind}
	}
	return nil
}

// ControllerKind returns the product that serves an Ingress, by its class or else by its pods, or nil.
func (c *Cluster) ControllerKind(ing *networkingv1.Ingress) *platform.Component {
	if kinds := c.controllerKinds(ing); len(kinds) == 1 {
		return kinds[0]
	}
	pods := c.Controllers(ing)
	for _, kind := range platform.IngressControllers {
		if len(c.podsOfController(kind, ing, pods)) > 0 {
			return kind
		}
	}
	return nil
}

// Controllers returns the pods that serve an Ingress: those behind the addresses
// in its status, or else those of the controller of its class.
func (c *Cluster) Controllers(ing *networkingv1.Ingress) []*Pod {
	pods := c.podsBehindStatus(ing)
	if len(pods) == 0 {
		for _, kind := range c.controllerKinds(ing) {
			pods = append(pods, c.podsOfController(kind, ing, c.Pods)...)
		}
	}
	slices.SortStableFunc(pods, func(a, b *Pod) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(pods)
}

// podsOfController picks a controller's pods by their labels. Failing that it goes by
// their names, and passes over pods that are shown to have no port.
func (m *Model) podsOfController(kind *platform.Component, ing *networkingv1.Ingress, among []*Pod) []*Pod {
	var labelled, named []*Pod
	for _, pod := range among {
		if pod.Object != nil && kind.Ingress.IsLabelled(pod.Object, ing) {
			labelled = append(labelled, pod)
		} else if kind.Ingress.IsNamed(pod.Name) && m.mayHavePorts(pod) {
			named = append(named, pod)
		}
	}
	if len(labelled) > 0 {
		return labelled
	}
	return named
}

func (m *Model) mayHavePorts(pod *Pod) bool {
	if pod.Object == nil || m.Objects.Partial[pod.Object] {
		return true
	}
	return slices.ContainsFunc(pod.Object.Spec.Containers, func(c corev1.Container) bool { return len(c.Ports) > 0 })
}

func (c *Cluster) podsBehindStatus(ing *networkingv1.Ingress) (pods []*Pod) {
	for _, addr := range publishedAddresses(ing) {
		for _, port := range []uint16{80, 443} {
			frontend := c.FrontendAt(nil, netip.AddrPortFrom(addr, port), packet.TCP)
			if frontend.Kind == HostPort && frontend.Pod.Relays == nil {
				pods = append(pods, frontend.Pod)
			}
			if frontend.Port != nil {
				pods = append(pods, frontend.Port.ServingPods()...)
			}
		}
	}
	for _, published := range ing.Status.LoadBalancer.Ingress {
		if s := c.BehindHostname(published.Hostname); s != nil && len(s.Ports) > 0 {
			pods = append(pods, s.Ports[0].ServingPods()...)
		}
	}
	return pods
}

// publishedAddresses returns the addresses that an Ingress's status publishes.
func publishedAddresses(ing *networkingv1.Ingress) (addrs []netip.Addr) {
	for _, published := range ing.Status.LoadBalancer.Ingress {
		addrs = append(addrs, parseAddrs(published.IP)...)
	}
	return addrs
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

// IngressAddress is an address at which an Ingress is entered. Node is set if the
// address is a node's.
type IngressAddress struct {
	To   netip.AddrPort
	Node *Node
}

// IngressAddresses returns where a client reaches an Ingress on port 80 or 443:
// the addresses in its status, or else its controllers' hostPorts, or else their Service.
func (c *Cluster) IngressAddresses(ing *networkingv1.Ingress, port uint16) (addresses []IngressAddress) {
	for _, addr := range publishedAddresses(ing) {
		if to := netip.AddrPortFrom(addr, port); c.FrontendAt(nil, to, packet.TCP).Kind != NoFrontend {
			addresses = append(addresses, IngressAddress{to, c.addrOwners[addr].Node})
		}
	}
	if len(addresses) > 0 {
		return addresses
	}
	return c.AddressesOfPods(c.Controllers(ing), port)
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
