package analyzers

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var loadBalancerPending = analysis.Analyzer{
	ID:           "load-balancer-pending",
	CheckCluster: checkLoadBalancerPending,
	Describe:     describeLoadBalancerPending,
	Next:         showServiceEvents,
}

// checkLoadBalancerPending reports Services of type LoadBalancer that have no outside address.
func checkLoadBalancerPending(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, port := range scope.Ports {
		object := port.Service.Object
		if object == nil || object.Spec.Type != corev1.ServiceTypeLoadBalancer || c.Objects.Unapplied[object] {
			continue
		}
		if len(object.Status.LoadBalancer.Ingress) > 0 || len(object.Spec.ExternalIPs) > 0 {
			continue
		}
		status := quoteObject(c, object, "Service "+port.Service.String()+": no address in status.loadBalancer")
		d := analysis.New(report.Warning, nil, status)
		d.Port = port
		found = append(found, d)
	}
	return found
}

func describeLoadBalancerPending(group *analysis.Group) (string, []string) {
	advice := "Nothing in this cluster has assigned one; outside a cloud that takes MetalLB or the like."
	nodePort := group.First().Port.NodePort
	if nodePort != 0 && len(group.Services) == 1 {
		advice += fmt.Sprintf(" Until then, use a node's address with port %d.", nodePort)
	}
	return "no load-balancer address has been assigned to " + group.ServiceList(), []string{advice}
}

// showServiceEvents proposes kubectl describe, whose events say why no address was assigned.
func showServiceEvents(group *analysis.Group) []report.Command {
	service := group.First().Port.Service
	return onKubectl(kubectl(service.Namespace, "describe", "service", service.Name))
}
