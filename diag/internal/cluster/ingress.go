package cluster

import (
	"cmp"
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file makes routes of Ingresses.

const classAnnotation = "kubernetes.io/ingress.class"

var pathTypes = map[networkingv1.PathType]string{
	networkingv1.PathTypeExact: objects.PathExact, networkingv1.PathTypePrefix: objects.PathPrefix,
}

func (c *Cluster) routesOfIngresses() (routes []IngressRoute) {
	for _, ing := range c.Objects.Ingresses {
		gateway := c.gatewayOfIngress(ing)
		add := func(host string, path networkingv1.HTTPIngressPath) {
			if path.Backend.Service == nil {
				return
			}
			route := IngressRoute{
				Object: ing, Kind: "Ingress", Gateway: gateway, Host: host, Path: path.Path, Namespace: ing.Namespace, Weight: 1,
				pathType: pathTypes[ptr.Deref(path.PathType, "")],
			}
			c.findBackend(&route, path.Backend.Service)
			routes = append(routes, route)
		}
		for _, rule := range ing.Spec.Rules {
			if rule.HTTP == nil {
				continue
			}
			for _, path := range rule.HTTP.Paths {
				add(rule.Host, path)
			}
		}
		if ing.Spec.DefaultBackend != nil {
			add("", networkingv1.HTTPIngressPath{Backend: *ing.Spec.DefaultBackend})
		}
	}
	return routes
}

func (m *Model) gatewayOfIngress(ing *networkingv1.Ingress) *Gateway {
	g := &Gateway{Kind: "Ingress", Namespace: ing.Namespace, Name: ing.Name}
	for _, published := range ing.Status.LoadBalancer.Ingress {
		g.published = append(g.published, published.IP, published.Hostname)
	}
	class, controller := m.classOf(ing)
	if class == "" {
		g.products = platform.IngressControllers
	} else if product := platform.ControllerOfClass(class, controller); product != nil {
		g.products = []*platform.Component{product}
	}
	return g
}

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

// findBackend matches an Ingress's backend with a Service port, as its controller would.
func (c *Cluster) findBackend(r *IngressRoute, backend *networkingv1.IngressServiceBackend) {
	r.Service = backend.Name
	mayMatchTargetPort := false
	if s := c.Service(r.Namespace, r.Service); s != nil {
		r.Port = c.backendPort(s, backend.Port)
		if byTarget := portWithTarget(s, backend.Port); r.Port == nil && byTarget != nil {
			product := c.productOf(r.Gateway)
			mayMatchTargetPort = product == nil
			if product != nil && product.Ingress.MatchesTargetPort {
				r.Port = byTarget
			}
		}
	}
	if r.Port == nil && c.lacksBackend(r.Namespace, backend) {
		r.Fault = NoBackend
		r.Doubtful = mayMatchTargetPort
	}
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
