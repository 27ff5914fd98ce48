package analyzers

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var loadBalancerPending = analysis.Analyzer{
	ID:           "load-balancer-pending",
	CheckCluster: checkLoadBalancerPending,
	Describe:     describeLoadBalancerPending,
	Next:         showServiceEvents,
}

// ofOtherClass is the variant of loadBalancerPending for a loadBalancerClass that we do not know.
const ofOtherClass = "other-class"

// checkLoadBalancerPending reports Services of type LoadBalancer that have no outside address.
// The variant is the load balancer that should have assigned one, if any is known.
func checkLoadBalancerPending(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, port := range scope.Ports {
		object := port.Service.Object
		if object == nil || !change.IsPending(c.Objects, object) || len(object.Spec.ExternalIPs) > 0 {
			continue
		}
		status := quoteObject(c, object, "Service "+port.Service.String()+": no address in status.loadBalancer")
		d := analysis.New(report.Warning, nil, status).As(port.Service.LoadBalancer.String())
		d.Port = port
		if port.Service.LoadBalancer == platform.ServiceLB {
			d.Note = describePortHolder(c, port)
		} else if class := object.Spec.LoadBalancerClass; class != nil && d.Variant == "" {
			d.As(ofOtherClass)
			d.Note = fmt.Sprintf("Only a controller for the class %q serves %s.", *class, port.Service)
		}
		found = append(found, d)
	}
	return found
}

// describePortHolder says what has the hostPort that ServiceLB's pods need for a port, or returns "".
func describePortHolder(c *cluster.Cluster, port *cluster.Port) string {
	isSame := func(other *cluster.Port) bool { return other.Port == port.Port && other.Protocol == port.Protocol }
	for _, other := range c.Services {
		isServed := other.LoadBalancer == platform.ServiceLB && len(other.LoadBalancerIPs) > 0
		if isServed && slices.ContainsFunc(other.Ports, isSame) {
			return fmt.Sprintf("Service %s already has port %d, which %s needs.", other, port.Port, port.Service)
		}
	}
	isHostPort := func(p corev1.ContainerPort) bool {
		return uint16(p.HostPort) == port.Port && cluster.ProtocolOf(p.Protocol) == port.Protocol
	}
	for _, pod := range c.Pods {
		if pod.Relays != port.Service && slices.ContainsFunc(pod.HostPorts(), isHostPort) {
			return fmt.Sprintf("Pod %s already has port %d on %s, which %s needs.", pod, port.Port, pod.Node.Name, port.Service)
		}
	}
	return ""
}

// whyPending says where to look for the reason.
func whyPending(group *analysis.Group) string {
	c := group.Cluster
	hasAddress := func(s *cluster.Service) bool { return s.Object != nil && len(s.Object.Status.LoadBalancer.Ingress) > 0 }
	const serviceLB = "k3s's ServiceLB runs a svclb pod on each node with the Service's ports as hostPorts, " +
		"and assigns an address once one of them is ready."
	switch {
	case group.Variant == platform.ServiceLB.Name && len(group.Notes()) > 0:
		return serviceLB + " Choose another port, or share this one through an Ingress."
	case group.Variant == platform.ServiceLB.Name:
		return serviceLB + " Those pods' events say what holds them up."
	case group.Variant == ofOtherClass:
		return "See whether that controller runs."
	case group.Variant != "":
		return group.Variant + " should assign one. See whether its controller runs, and has a free address that fits."
	case c.InCloud():
		return "The cloud's controller should assign one, and says in the Service's events why it has not."
	case c.Distribution == platform.Minikube:
		return "In minikube, a Service has one only while minikube tunnel runs."
	case slices.ContainsFunc(c.Services, hasAddress):
		return "Other Services have one, so there is a load balancer; its addresses may be used up."
	}
	return "Nothing in this cluster has assigned one; outside a cloud that takes MetalLB or the like."
}

func describeLoadBalancerPending(group *analysis.Group) (string, []string) {
	advice := whyPending(group)
	nodePort := group.First().Port.NodePort
	if nodePort != 0 && len(group.Services) == 1 {
		advice += fmt.Sprintf(" Until then, use a node's address with port %d.", nodePort)
	}
	return "no load-balancer address has been assigned to " + group.ServiceList(), append(group.Notes(), advice)
}

// showServiceEvents proposes kubectl describe, whose events say why no address was assigned.
func showServiceEvents(group *analysis.Group) []report.Command {
	service := group.First().Port.Service
	for _, pod := range group.Cluster.Objects.Pods {
		if group.Cluster.RelayedBy(pod) == service {
			return onKubectl(kubectl(pod.Namespace, "describe", "pod", pod.Name))
		}
	}
	return onKubectl(kubectl(service.Namespace, "describe", "service", service.Name))
}
