package analyzers

import (
	"cmp"
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// danglingRoute reports a route of an Ingress that leads to no Service's port.
func danglingRoute(c *cluster.Cluster, route cluster.IngressRoute) *analysis.Diagnostic {
	ingress := route.Ingress
	name := ingress.Namespace + "/" + ingress.Name
	d := analysis.New(report.Error, nil, quoteObject(c, ingress, "Ingress "+name))
	d.Service = ingress.Namespace + "/" + route.Service
	d.Note = fmt.Sprintf("The controller of Ingress %s has nowhere to send %s%s.", name, cmp.Or(route.Host, "*"), route.Path)
	if route.MayMatchTargetPort {
		d.Note = fmt.Sprintf("Ingress %s names the Service's targetPort. ingress-nginx accepts that; most controllers do not.", name)
		d.AsSuspicion()
	}
	return d.As(danglingIngress + d.Service)
}
