package analyzers

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// danglingRoutes is the part of no-endpoints that is about Ingresses and the Gateway API's routes.
// Its variant is the headline.
var danglingRoutes = analysis.Analyzer{
	ID:           "no-endpoints",
	Transient:    true,
	CheckCluster: checkRoutes,
	Describe:     func(group *analysis.Group) (string, []string) { return group.Variant, group.Notes() },
	Next:         showReferenceGrants,
}

func checkRoutes(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, route := range scope.Dangling {
		found = append(found, danglingRoute(scope.Cluster, route))
	}
	return found
}

const withoutGrant = ", and no ReferenceGrant in the input allows that"

// danglingRoute reports a route that does not get requests to its backend.
func danglingRoute(c *cluster.Cluster, route cluster.IngressRoute) *analysis.Diagnostic {
	d := analysis.New(report.Error, nil, quoteObject(c, route.Object, route.Name()))
	d.Service = route.Namespace + "/" + route.Service
	if route.Doubtful {
		d.AsSuspicion()
	}
	switch route.Fault {
	case cluster.NoListener:
		d.Severity = report.Warning // the route may be a leftover, or have another parent
		d.Note = "The Gateway must exist, and a listener must fit the route's kind, sectionName, port and hostnames, " +
			"and allow routes from its namespace."
		return d.As(fmt.Sprintf("no listener of %s takes %s", route.Gateway, route.Name()))
	case cluster.NoGrant:
		d.Note = fmt.Sprintf("A Gateway refuses a backend in another namespace, unless a ReferenceGrant in %s is from kind %s "+
			"in namespace %s to kind Service.", route.Namespace, route.Kind, route.Object.GetNamespace())
		return d.As(route.Name() + " leads to " + d.Service + withoutGrant)
	}
	d.Note = fmt.Sprintf("The controller of %s has nowhere to send %s%s.", route.Name(), cmp.Or(route.Host, "*"), route.Path)
	if route.Doubtful {
		d.Note = route.Name() + " names the Service's targetPort. ingress-nginx accepts that; most controllers do not."
	}
	subject := "a Gateway's route"
	if route.Kind == "Ingress" {
		subject = "an Ingress"
	}
	return d.As(subject + " leads to " + d.Service + ", where there is no such port or Service")
}

func showReferenceGrants(group *analysis.Group) []report.Command {
	if !strings.HasSuffix(group.Variant, withoutGrant) || !group.First().Undecided {
		return nil
	}
	return onKubectl("kubectl get referencegrants -A -o yaml")
}
