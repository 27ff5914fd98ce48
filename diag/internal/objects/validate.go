package objects

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// This file refuses what the API server would refuse, as far as it bears on traffic.

func validateService(spec *corev1.ServiceSpec) error {
	needsPorts := spec.Type != corev1.ServiceTypeExternalName && spec.ClusterIP != corev1.ClusterIPNone
	switch {
	case needsPorts && len(spec.Ports) == 0:
		return errors.New("spec.ports is required")
	case spec.ClusterIP == corev1.ClusterIPNone && hasNodePorts(spec):
		return fmt.Errorf("a Service of type %s cannot be headless", spec.Type)
	case len(spec.LoadBalancerSourceRanges) > 0 && spec.Type != corev1.ServiceTypeLoadBalancer:
		return errors.New("spec.loadBalancerSourceRanges needs the type LoadBalancer")
	case spec.HealthCheckNodePort != 0 && !hasHealthCheck(spec):
		return errors.New("spec.healthCheckNodePort needs the type LoadBalancer and externalTrafficPolicy Local")
	}
	problems := []error{
		oneOf("spec.type", spec.Type, "ClusterIP", "NodePort", "LoadBalancer", "ExternalName"),
		oneOf("spec.externalTrafficPolicy", spec.ExternalTrafficPolicy, "Cluster", "Local"),
		oneOf("spec.internalTrafficPolicy", ptr.Deref(spec.InternalTrafficPolicy, ""), "Cluster", "Local"),
		oneOf("spec.sessionAffinity", spec.SessionAffinity, "None", "ClientIP"),
		oneOf("spec.ipFamilyPolicy", ptr.Deref(spec.IPFamilyPolicy, ""), "SingleStack", "PreferDualStack", "RequireDualStack"),
		validNetworks("spec.loadBalancerSourceRanges", spec.LoadBalancerSourceRanges...),
	}
	for _, text := range spec.ExternalIPs {
		if !isAddress(text) {
			problems = append(problems, fmt.Errorf("spec.externalIPs: %q is no address", text))
		}
	}
	for i := range spec.Ports {
		problems = append(problems, validateServicePort(spec, i))
	}
	return cmp.Or(problems...)
}

func validateServicePort(spec *corev1.ServiceSpec, i int) error {
	port, field := spec.Ports[i], fmt.Sprintf("spec.ports[%d]", i)
	clashes := func(other corev1.ServicePort) bool {
		sameNodePort := port.NodePort != 0 && port.NodePort == other.NodePort
		sameNumber := port.Port == other.Port || sameNodePort
		return port.Name == other.Name || (sameNumber && port.Protocol == other.Protocol)
	}
	badTarget := port.TargetPort.Type == intstr.Int && !isPortNumber(port.TargetPort.IntVal)
	badNodePort := port.NodePort != 0 && !isPortNumber(port.NodePort)
	switch {
	case !isPortNumber(port.Port) || badTarget || badNodePort:
		return errors.New(field + ": a port is a number from 1 to 65535")
	case port.Name == "" && len(spec.Ports) > 1:
		return errors.New(field + " needs a name, as there are several")
	case slices.ContainsFunc(spec.Ports[:i], clashes):
		return errors.New(field + " has the name or the number of another port")
	case port.NodePort != 0 && !hasNodePorts(spec):
		return errors.New(field + ".nodePort needs the type NodePort or LoadBalancer")
	}
	return oneOf(field+".protocol", port.Protocol, "TCP", "UDP", "SCTP")
}

func validatePolicy(spec *networkingv1.NetworkPolicySpec) error {
	var peers []networkingv1.NetworkPolicyPeer
	var ports []networkingv1.NetworkPolicyPort
	for _, rule := range spec.Ingress {
		peers = append(peers, rule.From...)
		ports = append(ports, rule.Ports...)
	}
	for _, rule := range spec.Egress {
		peers = append(peers, rule.To...)
		ports = append(ports, rule.Ports...)
	}
	problems := []error{validSelector(&spec.PodSelector)}
	for _, direction := range spec.PolicyTypes {
		problems = append(problems, oneOf("spec.policyTypes", direction, "Ingress", "Egress"))
	}
	for _, port := range ports {
		problems = append(problems, oneOf("a port's protocol", ptr.Deref(port.Protocol, ""), "TCP", "UDP", "SCTP"))
	}
	for _, peer := range peers {
		hasSelector := peer.PodSelector != nil || peer.NamespaceSelector != nil
		if hasSelector == (peer.IPBlock != nil) {
			problems = append(problems, errors.New("a peer has either selectors or an ipBlock"))
		}
		problems = append(problems, validSelector(peer.PodSelector), validSelector(peer.NamespaceSelector))
		if peer.IPBlock != nil {
			problems = append(problems, validNetworks("ipBlock", append([]string{peer.IPBlock.CIDR}, peer.IPBlock.Except...)...))
		}
	}
	return cmp.Or(problems...)
}

func isPortNumber(port int32) bool { return port >= 1 && port <= 65535 }

// oneOf also accepts an empty value, which stands for the default.
func oneOf[T ~string](field string, value T, allowed ...string) error {
	if value == "" || slices.Contains(allowed, string(value)) {
		return nil
	}
	return fmt.Errorf("%s is %q, which is none of %s", field, value, strings.Join(allowed, ", "))
}

func validNetworks(field string, texts ...string) error {
	for _, text := range texts {
		if _, err := netip.ParsePrefix(strings.TrimSpace(text)); err != nil {
			return fmt.Errorf("%s: %q is no network, such as 192.0.2.0/24", field, text)
		}
	}
	return nil
}

func validSelector(selector *metav1.LabelSelector) error {
	_, err := metav1.LabelSelectorAsSelector(selector)
	return err
}
