package cluster

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// IngressRoute is one host and path of an Ingress, and the Service port behind it.
type IngressRoute struct {
	Ingress    *networkingv1.Ingress
	Host, Path string
	PathType   networkingv1.PathType
	// Service is the name that the Ingress gives. Port is nil if there is no such port.
	Service string
	Port    *Port
	// Dangling says that the cluster is known to have no such Service or port.
	Dangling bool
}

// IngressRoutes returns the routes of all Ingresses.
func (m *Model) IngressRoutes() (routes []IngressRoute) {
	for _, ing := range m.Objects.Ingresses {
		add := func(host, path string, pathType *networkingv1.PathType, backend *networkingv1.IngressBackend) {
			if backend == nil || backend.Service == nil {
				return
			}
			r := IngressRoute{Ingress: ing, Host: host, Path: path, PathType: ptr.Deref(pathType, ""), Service: backend.Service.Name}
			if s := m.Service(ing.Namespace, r.Service); s != nil {
				r.Port = m.backendPort(s, backend.Service.Port)
			}
			r.Dangling = r.Port == nil && m.lacksBackend(ing.Namespace, backend.Service)
			routes = append(routes, r)
		}
		for _, rule := range ing.Spec.Rules {
			for i := 0; rule.HTTP != nil && i < len(rule.HTTP.Paths); i++ {
				add(rule.Host, rule.HTTP.Paths[i].Path, rule.HTTP.Paths[i].PathType, &rule.HTTP.Paths[i].Backend)
			}
		}
		add("", "", nil, ing.Spec.DefaultBackend)
	}
	return routes
}

func (m *Model) backendPort(s *Service, want networkingv1.ServiceBackendPort) *Port {
	for _, p := range s.Ports {
		if p.Protocol == packet.TCP && (int32(p.Port) == want.Number || want.Name != "" && p.Name == want.Name) {
			return p
		}
	}
	if want.Name != "" && len(s.Ports) == 1 && m.Objects.Partial[s.Object] { // a table shows no names of ports
		return s.Ports[0]
	}
	return nil
}

func (m *Model) lacksBackend(namespace string, backend *networkingv1.IngressServiceBackend) bool {
	if backend.Port.Name == "use-annotation" { // AWS's way to name an action instead of a Service
		return false
	}
	for _, o := range m.Objects.Services {
		if o.Namespace == namespace && o.Name == backend.Name {
			return m.Service(namespace, o.Name) != nil && !m.Objects.Partial[o]
		}
	}
	return m.Lists("Service", namespace)
}

// RouteFor returns the route that serves a URL: an exact host before a
// wildcard, then the longest path.
func (m *Model) RouteFor(host, path string) (best IngressRoute, found bool) {
	better := func(r IngressRoute) bool {
		if r.Host != best.Host {
			return r.Host == host
		}
		if len(r.Path) == len(best.Path) {
			return r.PathType == networkingv1.PathTypeExact
		}
		return len(r.Path) > len(best.Path)
	}
	_, parent, _ := strings.Cut(host, ".")
	for _, r := range m.IngressRoutes() {
		if (r.Host == host || r.Host == "*."+parent) && r.matchesPath(path) && (!found || better(r)) {
			best, found = r, true
		}
	}
	return best, found
}

func (r *IngressRoute) matchesPath(path string) bool {
	path = cmp.Or(path, "/")
	switch r.PathType {
	case networkingv1.PathTypeExact:
		return path == r.Path
	case networkingv1.PathTypePrefix: // by whole elements, so /api does not match /apiary
		return strings.HasPrefix(path+"/", strings.TrimSuffix(r.Path, "/")+"/")
	}
	return strings.HasPrefix(path+"/", r.Path) // it is up to the controller, and most take it for a plain prefix
}

// publishedAddresses returns the addresses that an Ingress's status publishes.
func publishedAddresses(ing *networkingv1.Ingress) (addrs []netip.Addr) {
	for _, published := range ing.Status.LoadBalancer.Ingress {
		addrs = append(addrs, parseAddrs(published.IP)...)
	}
	return addrs
}

// Controllers returns the pods that serve an Ingress: those behind the
// addresses in its status, or else those named like a well-known controller.
func (c *Cluster) Controllers(ing *networkingv1.Ingress) (pods []*Pod) {
	for _, addr := range publishedAddresses(ing) {
		for _, port := range []uint16{80, 443} {
			frontend := c.FrontendAt(nil, netip.AddrPortFrom(addr, port), packet.TCP)
			if frontend.Kind == HostPort && frontend.Pod.Relays == nil {
				pods = append(pods, frontend.Pod)
			}
			if frontend.Port != nil {
				pods = append(pods, frontend.Port.servingPods()...)
			}
		}
	}
	for _, published := range ing.Status.LoadBalancer.Ingress {
		if s := c.BehindHostname(published.Hostname); s != nil && len(s.Ports) > 0 {
			pods = append(pods, s.Ports[0].servingPods()...)
		}
	}
	if len(pods) == 0 {
		pods = slices.DeleteFunc(slices.Clone(c.Pods), func(p *Pod) bool { return !p.looksLikeController() })
	}
	slices.SortStableFunc(pods, func(a, b *Pod) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(pods)
}

func (p *Port) servingPods() (pods []*Pod) {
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

// looksLikeController reports whether the pod is named like an Ingress controller.
func (p *Pod) looksLikeController() bool {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(p.Name, word) })
	}
	return p.Relays == nil && has("ingress", "traefik", "contour-envoy", "kong") && !has("admission", "default-backend", "defaultbackend", "operator")
}

// IngressAddress is an address at which an Ingress is entered. Node is set if the
// address is a node's.
type IngressAddress struct {
	To   netip.AddrPort
	Node *Node
}

// IngressAddresses returns where a client reaches an Ingress on port 80 or 443: the
// addresses in its status, or else its controllers' own.
func (c *Cluster) IngressAddresses(ing *networkingv1.Ingress, port uint16) (doors []IngressAddress) {
	for _, addr := range publishedAddresses(ing) {
		if to := netip.AddrPortFrom(addr, port); c.FrontendAt(nil, to, packet.TCP).Kind != NoFrontend {
			doors = append(doors, IngressAddress{to, c.addrOwners[addr].Node})
		}
	}
	if len(doors) > 0 {
		return doors
	}
	controllers := c.Controllers(ing)
	for _, pod := range controllers {
		if to := netip.AddrPortFrom(pod.Node.Addrs[0], port); c.FrontendAt(nil, to, packet.TCP).Pod == pod {
			doors = append(doors, IngressAddress{to, pod.Node})
		}
	}
	for _, s := range c.Services {
		for _, p := range s.Ports {
			if len(doors) > 0 || p.Port != port || !slices.ContainsFunc(p.Endpoints, func(e Endpoint) bool { return slices.Contains(controllers, e.Pod) }) {
				continue
			}
			for _, addr := range slices.Concat(s.LoadBalancerIPs, s.ExternalIPs) {
				doors = append(doors, IngressAddress{To: netip.AddrPortFrom(addr, port)})
			}
			for _, n := range c.Nodes {
				if p.NodePort != 0 && len(s.LoadBalancerIPs)+len(s.ExternalIPs) == 0 && n.ExcludedReason == "" {
					doors = append(doors, IngressAddress{netip.AddrPortFrom(n.Addrs[0], p.NodePort), n})
				}
			}
		}
	}
	return doors
}
