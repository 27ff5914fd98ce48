package analyzers

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// policyBySelector is network-policy-blocks for pods whose labels are not shown. They have those
// of their Service's selector. A further one may get them admitted, so it is only a suspicion.
var policyBySelector = analysis.Analyzer{
	ID:           "network-policy-blocks",
	CheckCluster: checkPoliciesBySelector,
	Describe:     func(group *analysis.Group) (string, []string) { return group.Variant, group.Notes() },
}

// checkPoliciesBySelector reports the exposed ports whose policies admit no outside client. The variant is the headline.
func checkPoliciesBySelector(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, port := range scope.Ports {
		if !port.Service.Exposed() || !podLabelsAreHidden(c, port) {
			continue
		}
		policies := policiesOnSelector(c, port.Service)
		target := targetNumber(c, port)
		admits := func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return mayAdmitOutsiders(rule) && mayAdmitPort(rule, port.Protocol, target)
		}
		if len(policies) == 0 || slices.ContainsFunc(ingressRules(policies), admits) {
			continue
		}
		d := analysis.New(report.Warning, nil).AsSuspicion()
		d.Port = port
		for _, policy := range policies {
			d.Evidence = append(d.Evidence, quoteObject(c, policy, policyName(policy)))
		}
		reason := "it admits no outside client"
		d.Note = "Add a rule for the target port that has no from, or an ipBlock with the nodes' addresses."
		if mixUp := portMixUp(policies, port, target); mixUp != "" {
			reason, d.Note = mixUp, nameTheTargetPort
		}
		found = append(found, d.As(fmt.Sprintf("%s selects the pods of %s, and %s", policyName(policies[0]), port.Service, reason)))
	}
	return found
}

// podLabelsAreHidden reports whether a port may have backends, and the input shows the labels of none.
func podLabelsAreHidden(c *cluster.Cluster, port *cluster.Port) bool {
	if len(port.Endpoints) == 0 {
		return !port.Service.EndpointsKnown
	}
	return !slices.ContainsFunc(port.Endpoints, func(e cluster.Endpoint) bool {
		if e.Pod == nil || e.Pod.HostNetwork {
			return true // no policy applies
		}
		object := e.Pod.Object
		return object != nil && (object.Labels != nil || !c.Objects.Partial[object])
	})
}

// policiesOnSelector returns the ingress policies that select a pod with just the labels of a Service's selector.
func policiesOnSelector(c *cluster.Cluster, service *cluster.Service) []*networkingv1.NetworkPolicy {
	if service.Object == nil || len(service.Object.Spec.Selector) == 0 {
		return nil
	}
	object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: service.Object.Spec.Selector}}
	return c.PoliciesOn(&cluster.Pod{Namespace: service.Namespace, Object: object}, cluster.Ingress)
}

// targetNumber returns the port that a Service's pods are sent connections on, or 0 if the input does not tell.
func targetNumber(c *cluster.Cluster, port *cluster.Port) uint16 {
	switch {
	case len(port.Endpoints) > 0:
		return port.Endpoints[0].Addr.Port()
	case port.Target == intstr.IntOrString{} && !c.Objects.Partial[port.Service.Object]:
		return port.Port
	}
	return uint16(port.Target.IntVal)
}

func mayAdmitOutsiders(rule networkingv1.NetworkPolicyIngressRule) bool {
	isAddressRange := func(peer networkingv1.NetworkPolicyPeer) bool { return peer.IPBlock != nil }
	return len(rule.From) == 0 || slices.ContainsFunc(rule.From, isAddressRange)
}
