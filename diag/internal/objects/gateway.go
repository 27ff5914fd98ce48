package objects

import (
	"cmp"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// This file has the Gateway API's kinds, with only the fields that say where a request goes.

const gatewayGroup = "gateway.networking.k8s.io"

// Gateway is a set of listeners that routes attach to.
type Gateway struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		GatewayClassName string     `json:"gatewayClassName"`
		Listeners        []Listener `json:"listeners"`
	} `json:"spec"`
	Status struct {
		// Addresses are IP addresses or host names.
		Addresses []struct {
			Value string `json:"value"`
		} `json:"addresses"`
	} `json:"status"`
}

// Listener is a port of a Gateway.
type Listener struct {
	Name          string `json:"name"`
	Hostname      string `json:"hostname"`
	Port          uint16 `json:"port"`
	Protocol      string `json:"protocol"`
	AllowedRoutes struct {
		Namespaces struct {
			From     string                `json:"from"`
			Selector *metav1.LabelSelector `json:"selector"`
		} `json:"namespaces"`
	} `json:"allowedRoutes"`
}

// The namespaces from which a listener takes routes. The default is the same.
const (
	FromSame     = "Same"
	FromAll      = "All"
	FromSelector = "Selector"
)

// Route is an HTTPRoute, a GRPCRoute or a TCPRoute.
type Route struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ParentRefs []Reference `json:"parentRefs"`
		Hostnames  []string    `json:"hostnames"`
		Rules      []struct {
			Matches     []RouteMatch `json:"matches"`
			BackendRefs []Reference  `json:"backendRefs"`
		} `json:"rules"`
	} `json:"spec"`
}

// routeProtocols has, by a route's kind, the protocols of the listeners that it can attach to.
var routeProtocols = map[string][]string{"HTTPRoute": {"HTTP", "HTTPS"}, "GRPCRoute": {"HTTP", "HTTPS"}, "TCPRoute": {"TCP", "TLS"}}

// Fits reports whether a reference to a Gateway means this listener, and the listener speaks the route's protocol.
func (r *Route) Fits(parent Reference, l *Listener) bool {
	isMeant := cmp.Or(parent.SectionName, l.Name) == l.Name && cmp.Or(parent.Port, l.Port) == l.Port
	return isMeant && slices.Contains(routeProtocols[r.Kind], l.Protocol)
}

// Gateways returns the parents that are Gateways, each with its namespace. A mesh's route has a Service in their place.
func (r *Route) Gateways() (parents []Reference) {
	for _, parent := range r.Spec.ParentRefs {
		if cmp.Or(parent.Kind, "Gateway") == "Gateway" && cmp.Or(parent.Group, gatewayGroup) == gatewayGroup {
			parent.Namespace = cmp.Or(parent.Namespace, r.Namespace)
			parents = append(parents, parent)
		}
	}
	return parents
}

// Reference names a route's parent or backend.
type Reference struct {
	Group       string `json:"group"`
	Kind        string `json:"kind"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	SectionName string `json:"sectionName"`
	Port        uint16 `json:"port"`
	Weight      *int32 `json:"weight"`
}

// IsService reports whether a backend is a Service.
func (r Reference) IsService() bool { return r.Group == "" && cmp.Or(r.Kind, "Service") == "Service" }

// Share returns a backend's weight, which is 1 by default.
func (r Reference) Share() int { return int(ptr.Deref(r.Weight, 1)) }

// RouteMatch is one set of conditions on a request.
type RouteMatch struct {
	Path struct {
		Type  string `json:"type"`
		Value string `json:"value"`
	} `json:"path"`
	// Method is a verb in an HTTPRoute, and an object in a GRPCRoute.
	Method      any        `json:"method"`
	Headers     []struct{} `json:"headers"`
	QueryParams []struct{} `json:"queryParams"`
}

// The types of a match's path. The default is a prefix.
const (
	PathPrefix  = "PathPrefix"
	PathExact   = "Exact"
	PathPattern = "RegularExpression"
)

// NeedsMore reports whether a request must have more than a plain GET of a URL has.
func (m *RouteMatch) NeedsMore() bool {
	takesGet := m.Method == nil || m.Method == http.MethodGet
	return !takesGet || len(m.Headers) > 0 || len(m.QueryParams) > 0
}

// ReferenceGrant lets objects of other namespaces refer to those of its own.
type ReferenceGrant struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		From []Reference `json:"from"`
		To   []Reference `json:"to"`
	} `json:"spec"`
}

// Allows reports whether the grant lets a route send requests to a Service.
func (g *ReferenceGrant) Allows(route *Route, namespace, service string) bool {
	isRoute := func(from Reference) bool {
		return from.Group == gatewayGroup && from.Kind == route.Kind && from.Namespace == route.Namespace
	}
	isService := func(to Reference) bool { return to.IsService() && cmp.Or(to.Name, service) == service }
	return g.Namespace == namespace && slices.ContainsFunc(g.Spec.From, isRoute) && slices.ContainsFunc(g.Spec.To, isService)
}
