package cluster

import (
	"cmp"
	"fmt"
	"strings"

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
	// MayMatchTargetPort says that a dangling route names a targetPort, which its
	// controller may accept: the input does not tell which controller that is.
	MayMatchTargetPort bool
}

// IngressRoutes returns the routes of all Ingresses.
func (c *Cluster) IngressRoutes() (routes []IngressRoute) {
	for _, ing := range c.Objects.Ingresses {
		add := func(route IngressRoute, backend *networkingv1.IngressBackend) {
			if backend != nil && backend.Service != nil {
				route.Ingress = ing
				c.findBackend(&route, backend.Service)
				routes = append(routes, route)
			}
		}
		for _, rule := range ing.Spec.Rules {
			if rule.HTTP == nil {
				continue
			}
			for _, path := range rule.HTTP.Paths {
				add(IngressRoute{Host: rule.Host, Path: path.Path, PathType: ptr.Deref(path.PathType, "")}, &path.Backend)
			}
		}
		add(IngressRoute{}, ing.Spec.DefaultBackend)
	}
	return routes
}

// findBackend matches an Ingress's backend with a Service port, as its controller would.
func (c *Cluster) findBackend(r *IngressRoute, backend *networkingv1.IngressServiceBackend) {
	r.Service = backend.Name
	if s := c.Service(r.Ingress.Namespace, r.Service); s != nil {
		r.Port = c.backendPort(s, backend.Port)
		if byTarget := portWithTarget(s, backend.Port); r.Port == nil && byTarget != nil {
			kind := c.ControllerKind(r.Ingress)
			r.MayMatchTargetPort = kind == nil
			if kind != nil && kind.Ingress.MatchesTargetPort {
				r.Port = byTarget
			}
		}
	}
	r.Dangling = r.Port == nil && c.lacksBackend(r.Ingress.Namespace, backend)
}

// portWithTarget returns the Service's port that has the wanted one as its targetPort, or nil.
func portWithTarget(s *Service, want networkingv1.ServiceBackendPort) *Port {
	for _, p := range s.Ports {
		if p.Protocol == packet.TCP && p.Target.String() == cmp.Or(want.Name, fmt.Sprint(want.Number)) {
			return p
		}
	}
	return nil
}

func (m *Model) backendPort(s *Service, want networkingv1.ServiceBackendPort) *Port {
	for _, p := range s.Ports {
		byName := want.Name != "" && p.Name == want.Name
		if p.Protocol == packet.TCP && (byName || int32(p.Port) == want.Number) {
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
	return m.LacksPort(namespace, backend.Name)
}

// LacksPort reports whether a port that was not found on a Service is known not to exist:
// the Service is shown whole, or is absent from a whole list.
func (m *Model) LacksPort(namespace, service string) bool {
	for _, o := range m.Objects.Services {
		if o.Namespace == namespace && o.Name == service {
			return m.Service(namespace, o.Name) != nil && !m.Objects.Partial[o]
		}
	}
	return m.Lists("Service", namespace)
}

// RouteFor returns the route that serves a URL: an exact host before a
// wildcard, then the longest path.
func (c *Cluster) RouteFor(host, path string) (best IngressRoute, found bool) {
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
	for _, r := range c.IngressRoutes() {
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
