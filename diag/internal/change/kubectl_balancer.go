package change

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// This file remembers which load balancers were pending before their Services were edited.
// Without that, they would look like new ones, which may yet get an address.

// wasPending is our own type of condition in a Service's status.
const wasPending = "WasPending"

// IsPending reports whether the cluster has failed to give a load balancer an address.
func IsPending(all *objects.Set, service *corev1.Service) bool {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return false
	}
	return !all.Unapplied[service] || meta.IsStatusConditionTrue(service.Status.Conditions, wasPending)
}

// markPending marks the edited Services that were pending before.
func markPending(before *cluster.Cluster, edited *objects.Set) {
	for _, service := range edited.Services {
		if !edited.Unapplied[service] {
			continue
		}
		old := before.Service(service.Namespace, service.Name)
		// Only an object that the editor has made may be changed.
		if old != nil && old.Object != nil && old.Object != service && IsPending(before.Objects, old.Object) {
			service.Status.Conditions = []metav1.Condition{{Type: wasPending, Status: metav1.ConditionTrue}}
		}
	}
}
