package cluster

import (
	"cmp"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// This file makes routes of the Gateway API's objects.

// gatewayOf describes the Gateway that a route names. The object is nil if the input does not show it.
func (m *Model) gatewayOf(parent objects.Reference) (*Gateway, *objects.Gateway) {
	g := &Gateway{Kind: "Gateway", Namespace: parent.Namespace, Name: parent.Name, products: platform.GatewayControllers}
	i := slices.IndexFunc(m.Objects.Gateways, func(o *objects.Gateway) bool { return o.Namespace == g.Namespace && o.Name == g.Name })
	if i < 0 {
		return g, nil
	}
	object := m.Objects.Gateways[i]
	if shared := platform.ControllerOfClass(object.Spec.GatewayClassName, ""); shared != nil && shared.Ingress.ServesGateways {
		g.products = []*platform.Component{shared}
	}
	for _, address := range object.Status.Addresses {
		g.published = append(g.published, address.Value)
	}
	for _, listener := range object.Spec.Listeners {
		g.listenerPorts = append(g.listenerPorts, listener.Port)
	}
	return g, object
}

func (g *Gateway) listensOnPodPorts() bool {
	return slices.ContainsFunc(g.products, func(c *platform.Component) bool { return c.Ingress.ListensOnPodPorts })
}

func (c *Cluster) routesOfGateways() (routes []IngressRoute) {
	known := map[string]*Gateway{}
	for _, route := range c.Objects.Routes {
		for _, parent := range route.Gateways() {
			gateway, object := c.gatewayOf(parent)
			known[gateway.String()] = cmp.Or(known[gateway.String()], gateway)
			for _, attached := range c.attachments(route, parent, object) {
				attached.Object, attached.Kind = route, route.Kind
				attached.Gateway = known[gateway.String()]
				routes = append(routes, c.routesOfRules(route, attached)...)
			}
		}
	}
	return routes
}

// attachments returns each listener and host at which a Gateway takes a route's requests. If
// there is none, or the Gateway is not shown, it returns the route's own hosts.
func (m *Model) attachments(route *objects.Route, parent objects.Reference, gateway *objects.Gateway) (attached []IngressRoute) {
	hosts := route.Spec.Hostnames
	if len(hosts) == 0 {
		hosts = []string{""}
	}
	for i := 0; gateway != nil && i < len(gateway.Spec.Listeners); i++ {
		listener := &gateway.Spec.Listeners[i]
		if !route.Fits(parent, listener) || !m.takesRoutesFrom(gateway, listener, route.Namespace) {
			continue
		}
		for _, host := range hosts {
			if common, overlap := narrowerHost(host, listener.Hostname); overlap {
				attached = append(attached, IngressRoute{Host: common, listener: listener})
			}
		}
	}
	if len(attached) > 0 {
		return attached
	}
	fault := NoFault
	if m.showsWhole(gateway, parent.Namespace) {
		fault = NoListener
	}
	for _, host := range hosts {
		attached = append(attached, IngressRoute{Host: host, Fault: fault})
	}
	return attached
}

// showsWhole reports whether the input has all of a Gateway, or proves that it does not exist.
func (m *Model) showsWhole(gateway *objects.Gateway, namespace string) bool {
	if gateway == nil {
		return m.Lists("Gateway", namespace)
	}
	return !m.Objects.Partial[gateway]
}

// takesRoutesFrom takes a namespace whose labels are not shown to be selected.
func (m *Model) takesRoutesFrom(gateway *objects.Gateway, listener *objects.Listener, namespace string) bool {
	allowed := listener.AllowedRoutes.Namespaces
	switch allowed.From {
	case objects.FromAll:
		return true
	case objects.FromSelector:
		own, shown := m.namespaceLabels(namespace)
		return !shown || selects(cmp.Or(allowed.Selector, &metav1.LabelSelector{}), own)
	}
	return namespace == gateway.Namespace
}

// narrowerHost returns the hosts that a route's name and a listener's have in common.
func narrowerHost(a, b string) (common string, overlap bool) {
	switch {
	case a == b, b == "", isUnder(a, b):
		return a, true
	case a == "", isUnder(b, a):
		return b, true
	}
	return "", false
}

// routesOfRules completes an attachment with each match and backend of a route.
func (c *Cluster) routesOfRules(route *objects.Route, attached IngressRoute) (routes []IngressRoute) {
	for _, rule := range route.Spec.Rules {
		matches := rule.Matches
		if len(matches) == 0 {
			matches = make([]objects.RouteMatch, 1)
		}
		backends := slices.DeleteFunc(slices.Clone(rule.BackendRefs), func(b objects.Reference) bool { return b.Share() <= 0 })
		for i := range matches {
			r := attached
			r.match = &matches[i]
			r.Path = cmp.Or(r.match.Path.Value, "/")
			r.pathType = cmp.Or(r.match.Path.Type, objects.PathPrefix)
			if len(backends) == 0 {
				routes = append(routes, r)
			}
			for _, backend := range backends {
				routes = append(routes, c.withBackend(r, route, backend))
			}
		}
	}
	return routes
}

func (c *Cluster) withBackend(r IngressRoute, route *objects.Route, backend objects.Reference) IngressRoute {
	r.Weight = backend.Share()
	if !backend.IsService() {
		return r
	}
	r.Namespace, r.Service = cmp.Or(backend.Namespace, route.Namespace), backend.Name
	if s := c.Service(r.Namespace, r.Service); s != nil {
		r.Port = c.backendPort(s, networkingv1.ServiceBackendPort{Number: int32(backend.Port)})
	}
	allows := func(grant *objects.ReferenceGrant) bool { return grant.Allows(route, r.Namespace, r.Service) }
	switch {
	case r.Port == nil && c.LacksPort(r.Namespace, r.Service):
		r.Fault = NoBackend
	case r.Fault == NoFault && r.Namespace != route.Namespace && !slices.ContainsFunc(c.Objects.ReferenceGrants, allows):
		r.Fault = NoGrant
		r.Doubtful = !c.Lists("ReferenceGrant", r.Namespace)
	}
	return r
}
