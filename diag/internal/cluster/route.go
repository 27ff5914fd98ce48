package cluster

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// This file has what Ingresses and the Gateway API have in common, and finds the route that a URL takes.

// IngressRoute is one host and path of an Ingress or of a Gateway's route, and one Service port behind it.
type IngressRoute struct {
	// Object is the Ingress or the route, and Kind its kind.
	Object  metav1.Object
	Kind    string
	Gateway *Gateway
	// Host may start with "*.", and is empty for any.
	Host, Path string
	// Namespace and Service name the backend. Service is empty if that is no Service, or if there is
	// none, as for a redirect. Port is nil if there is no such port.
	Namespace, Service string
	Port               *Port
	// Weight is the backend's share among those of its rule.
	Weight int
	// Fault says why requests do not get to the backend. Doubtful says that the input leaves room for them to.
	Fault    RouteFault
	Doubtful bool

	pathType string
	// listener is nil for an Ingress, and if the Gateway is not shown.
	listener *objects.Listener
	// match is the same for the backends that share requests. It is nil for an Ingress.
	match *objects.RouteMatch
}

// RouteFault is what the objects show to be wrong with a route.
type RouteFault uint8

// The faults.
const (
	NoFault RouteFault = iota
	// NoBackend is a Service or port that does not exist. It is doubtful if an Ingress names a
	// targetPort, which some controllers accept, and the input does not tell which this one is.
	NoBackend
	// NoGrant is a backend in another namespace with no ReferenceGrant. It is doubtful if those are not listed.
	NoGrant
	// NoListener is a route that no listener of its Gateway takes, or whose Gateway does not exist.
	NoListener
)

// Name gives the route's object, as in "HTTPRoute shop/web".
func (r *IngressRoute) Name() string {
	return r.Kind + " " + r.Object.GetNamespace() + "/" + r.Object.GetName()
}

// IngressRoutes returns the routes of all Ingresses and Gateways.
func (c *Cluster) IngressRoutes() []IngressRoute {
	return append(c.routesOfIngresses(), c.routesOfGateways()...)
}

// RoutesFor returns the backends that share the requests for a URL. The host "" asks for the routes that take any.
func (c *Cluster) RoutesFor(host string, port uint16, path string) []IngressRoute {
	routes := slices.DeleteFunc(c.IngressRoutes(), func(r IngressRoute) bool {
		return !r.matchesHost(host) || !r.matchesPort(port) || !r.matchesPath(cmp.Or(path, "/"))
	})
	if len(routes) == 0 {
		return nil
	}
	best := slices.MaxFunc(routes, func(a, b IngressRoute) int { return slices.Compare(a.precedence(host), b.precedence(host)) })
	if best.match == nil {
		return []IngressRoute{best}
	}
	return slices.DeleteFunc(routes, func(r IngressRoute) bool {
		return r.match != best.match || r.listener != best.listener || r.Gateway != best.Gateway || r.Host != best.Host
	})
}

// precedence ranks the routes that match: an exact host before a wildcard, then the longest path, then the oldest.
func (r *IngressRoute) precedence(host string) []int64 {
	rank := func(ahead bool) int64 {
		if ahead {
			return 1
		}
		return 0
	}
	return []int64{
		rank(r.Fault != NoListener), rank(r.Host == host), int64(len(r.Host)), rank(r.match == nil || !r.match.NeedsMore()),
		rank(r.pathType == objects.PathExact), int64(len(r.Path)), -r.Object.GetCreationTimestamp().Unix(),
	}
}

func (r *IngressRoute) matchesHost(host string) bool {
	if r.match != nil {
		return r.Host == host || isUnder(host, r.Host)
	}
	_, parent, _ := strings.Cut(host, ".") // an Ingress's wildcard stands for one label
	return host != "" && (r.Host == host || r.Host == "*."+parent)
}

// isUnder reports whether a host is covered by a wildcard of the Gateway API, which stands for any number of labels.
func isUnder(host, wildcard string) bool {
	suffix, isWildcard := strings.CutPrefix(wildcard, "*")
	return isWildcard && strings.HasSuffix(host, suffix)
}

var usualPorts = map[string]uint16{"HTTP": 80, "HTTPS": 443}

// matchesPort allows for listeners that give the pod's port, such as 8000, behind a Service's usual one.
func (r *IngressRoute) matchesPort(port uint16) bool {
	if r.listener == nil || r.listener.Port == port {
		return true
	}
	return usualPorts[r.listener.Protocol] == port && !slices.Contains(r.Gateway.listenerPorts, port) && r.Gateway.listensOnPodPorts()
}

func (r *IngressRoute) matchesPath(path string) bool {
	switch r.pathType {
	case objects.PathExact:
		return path == r.Path
	case objects.PathPrefix: // by whole elements, so /api does not match /apiary
		return strings.HasPrefix(path+"/", strings.TrimSuffix(r.Path, "/")+"/")
	case objects.PathPattern:
		matched, _ := regexp.MatchString("^(?:"+r.Path+")$", path) // a bad pattern matches nothing
		return matched
	}
	return strings.HasPrefix(path+"/", r.Path) // it is up to the controller, and most take it for a plain prefix
}
