package cause

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var loadBalancerPending = Analyzer{
	ID:    "load-balancer-pending",
	Title: "No address has been assigned to a LoadBalancer Service",
	Explanation: `Kubernetes itself creates no load balancer. A cloud's controller does, or MetalLB, kube-vip or k3s's own. Without one, or when its pool or quota is used up, EXTERNAL-IP stays ´<pending>´. The Service's events say which.

The node port works meanwhile, and is checked. A load balancer that has only a hostname is not pending.`,

	CheckCluster: func(s *Scope) (claims []*Diagnostic) {
		for _, p := range s.Ports {
			if o := p.Service.Object; o != nil && o.Spec.Type == corev1.ServiceTypeLoadBalancer && len(o.Status.LoadBalancer.Ingress) == 0 &&
				len(o.Spec.ExternalIPs) == 0 && !s.Objects.Unapplied[o] {
				diagnostic := newDiagnostic(report.Warning, nil, quoteObject(s.Cluster, o, "Service "+p.Service.String()+": no address in status.loadBalancer"))
				diagnostic.Port = p
				claims = append(claims, diagnostic)
			}
		}
		return claims
	},
	Describe: func(group *Group) (string, []string) {
		details := []string{"Nothing in this cluster has assigned one; outside a cloud that takes MetalLB or the like."}
		if port := group.First().Port.NodePort; port != 0 && len(group.Services) == 1 {
			details[0] += fmt.Sprintf(" Until then, use a node's address with port %d.", port)
		}
		return "no load-balancer address has been assigned to " + group.services(), details
	},
	Next: func(group *Group) []report.Command {
		s := group.First().Port.Service
		return onKubectl(kubectl(s.Namespace, "describe", "service", s.Name))
	},
}
