package objects

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Router is an object that leads outside requests to Services: an Ingress, a Gateway or a route.
type Router struct {
	metav1.Object
	Kind string
	// Backends are Services, as NAMESPACE/NAME.
	Backends []string
}

var routerKinds = []string{"Ingress", "Gateway", "HTTPRoute", "GRPCRoute", "TCPRoute"}

// Routers returns all that the set has.
func (s *Set) Routers() (routers []Router) {
	for _, ingress := range s.Ingresses {
		router := Router{Object: ingress, Kind: "Ingress"}
		for _, name := range BackendsOf(ingress) {
			router.Backends = append(router.Backends, ingress.Namespace+"/"+name)
		}
		routers = append(routers, router)
	}
	behindGateway := map[string][]string{}
	for _, route := range s.Routes {
		backends := route.services()
		parents := route.Gateways()
		for _, parent := range parents {
			name := parent.Namespace + "/" + parent.Name
			behindGateway[name] = append(behindGateway[name], backends...)
		}
		if len(parents) > 0 {
			routers = append(routers, Router{route, route.Kind, backends})
		}
	}
	for _, gateway := range s.Gateways {
		routers = append(routers, Router{gateway, "Gateway", behindGateway[gateway.Namespace+"/"+gateway.Name]})
	}
	return routers
}

func (r *Route) services() (names []string) {
	for _, rule := range r.Spec.Rules {
		for _, backend := range rule.BackendRefs {
			if backend.IsService() && backend.Share() > 0 {
				names = append(names, cmp.Or(backend.Namespace, r.Namespace)+"/"+backend.Name)
			}
		}
	}
	return names
}

// Prefixes returns the ways to say its kind before a name, as in ingress/NAME.
func (r Router) Prefixes() []string {
	if r.Kind == "Ingress" {
		return []string{"ingress/", "ingresses/", "ing/"}
	}
	return []string{strings.ToLower(r.Kind) + "/", strings.ToLower(r.Kind) + "s/"}
}

// RouterKind returns the kind that a prefix such as "ing/" stands for, or "".
func RouterKind(prefix string) string {
	for _, kind := range routerKinds {
		if slices.Contains(Router{Kind: kind}.Prefixes(), prefix) {
			return kind
		}
	}
	return ""
}
