package analyzers

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var loadBalancerPending = analysis.Analyzer{
	ID: "load-balancer-pending",

	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, p := range scope.Ports {
			if o := p.Service.Object; o != nil && o.Spec.Type == corev1.ServiceTypeLoadBalancer && len(o.Status.LoadBalancer.Ingress) == 0 &&
				len(o.Spec.ExternalIPs) == 0 && !scope.Cluster.Objects.Unapplied[o] {
				diagnostic := analysis.New(report.Warning, nil, quoteObject(scope.Cluster, o, "Service "+p.Service.String()+": no address in status.loadBalancer"))
				diagnostic.Port = p
				claims = append(claims, diagnostic)
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		details := []string{"Nothing in this cluster has assigned one; outside a cloud that takes MetalLB or the like."}
		if port := group.First().Port.NodePort; port != 0 && len(group.Services) == 1 {
			details[0] += fmt.Sprintf(" Until then, use a node's address with port %d.", port)
		}
		return "no load-balancer address has been assigned to " + group.ServiceList(), details
	},
	Next: func(group *analysis.Group) []report.Command {
		s := group.First().Port.Service
		return onKubectl(kubectl(s.Namespace, "describe", "service", s.Name))
	},
}
