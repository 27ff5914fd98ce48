package cluster

import (
	"net/netip"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Route is one host and path of an Ingress, and the Service port behind it.
type Route struct {
	Ingress    *networkingv1.Ingress
	Host, Path string
	// Service is the name that the Ingress gives. Port is nil if there is no such port.
	Service string
	Port    *Port
}

// Routes returns the routes of all Ingresses.
func (m *Model) Routes() (routes []Route) {
	for _, ing := range m.Objects.Ingresses {
		add := func(host, path string, backend *networkingv1.IngressBackend) {
			if backend == nil || backend.Service == nil {
				return
			}
			r := Route{Ingress: ing, Host: host, Path: path, Service: backend.Service.Name}
			if s := m.Service(ing.Namespace, r.Service); s != nil {
				for _, p := range s.Ports {
					if want := backend.Service.Port; p.Protocol == packet.TCP && (int32(p.Port) == want.Number || want.Name != "" && p.Name == want.Name) {
						r.Port = p
					}
				}
			}
			routes = append(routes, r)
		}
		for _, rule := range ing.Spec.Rules {
			for i := 0; rule.HTTP != nil && i < len(rule.HTTP.Paths); i++ {
				add(rule.Host, rule.HTTP.Paths[i].Path, &rule.HTTP.Paths[i].Backend)
			}
		}
		add("", "", ing.Spec.DefaultBackend)
	}
	return routes
}

// RouteFor returns the route that serves a URL: an exact host before a
// wildcard, then the longest path.
func (m *Model) RouteFor(host, path string) (best Route, found bool) {
	rank := func(r Route) int { return btoi(r.Host == host)<<16 + len(r.Path) }
	_, parent, _ := strings.Cut(host, ".")
	for _, r := range m.Routes() {
		if (r.Host == host || r.Host == "*."+parent) && strings.HasPrefix(path+"/", r.Path) && (!found || rank(r) > rank(best)) {
			best, found = r, true
		}
	}
	return best, found
}

// Addresses returns the addresses that an Ingress's status publishes.
func Addresses(ing *networkingv1.Ingress) (addrs []netip.Addr) {
	for _, published := range ing.Status.LoadBalancer.Ingress {
		addrs = append(addrs, parseAddrs(published.IP)...)
	}
	return addrs
}

// Controllers returns the pods that serve an Ingress: those behind the
// addresses in its status, or else those named like a well-known controller.
func (c *Cluster) Controllers(ing *networkingv1.Ingress) (pods []*Pod) {
	for _, addr := range Addresses(ing) {
		for _, port := range []uint16{80, 443} {
			offer := c.Offer(nil, netip.AddrPortFrom(addr, port), packet.TCP)
			if offer.Kind == HostPort && offer.Pod.Relays == nil {
				pods = append(pods, offer.Pod)
			}
			for i := 0; offer.Port != nil && i < len(offer.Port.Endpoints); i++ {
				if e := offer.Port.Endpoints[i]; e.Pod != nil && e.Serving {
					pods = append(pods, e.Pod)
				}
			}
		}
	}
	if len(pods) == 0 {
		pods = slices.DeleteFunc(slices.Clone(c.Pods), func(p *Pod) bool { return !p.LooksLikeController() })
	}
	slices.SortStableFunc(pods, func(a, b *Pod) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(pods)
}

// LooksLikeController reports whether the pod is named like an Ingress controller.
func (p *Pod) LooksLikeController() bool {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(p.Name, word) })
	}
	return p.Relays == nil && has("ingress", "traefik", "contour-envoy", "kong") && !has("admission", "default-backend", "defaultbackend", "operator")
}

// Door is an address at which an Ingress is entered. Node is set if the
// address is a node's.
type Door struct {
	To   netip.AddrPort
	Node *Node
}

// Doors returns where a client reaches an Ingress on port 80 or 443: the
// addresses in its status, or else its controllers' own.
func (c *Cluster) Doors(ing *networkingv1.Ingress, port uint16) (doors []Door) {
	for _, addr := range Addresses(ing) {
		if to := netip.AddrPortFrom(addr, port); c.Offer(nil, to, packet.TCP).Kind != Nothing {
			doors = append(doors, Door{to, c.holders[addr].Node})
		}
	}
	if len(doors) > 0 {
		return doors
	}
	controllers := c.Controllers(ing)
	for _, pod := range controllers {
		if to := netip.AddrPortFrom(pod.Node.Addrs[0], port); c.Offer(nil, to, packet.TCP).Pod == pod {
			doors = append(doors, Door{to, pod.Node})
		}
	}
	for _, s := range c.Services {
		for _, p := range s.Ports {
			if len(doors) > 0 || p.Port != port || !slices.ContainsFunc(p.Endpoints, func(e Endpoint) bool { return slices.Contains(controllers, e.Pod) }) {
				continue
			}
			for _, addr := range slices.Concat(s.LoadBalancerIPs, s.ExternalIPs) {
				doors = append(doors, Door{To: netip.AddrPortFrom(addr, port)})
			}
			for _, n := range c.Nodes {
				if p.NodePort != 0 && len(s.LoadBalancerIPs)+len(s.ExternalIPs) == 0 && n.Apart == "" {
					doors = append(doors, Door{netip.AddrPortFrom(n.Addrs[0], p.NodePort), n})
				}
			}
		}
	}
	return doors
}
