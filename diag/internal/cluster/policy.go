package cluster

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Direction is the side of a pod that a NetworkPolicy guards.
type Direction = networkingv1.PolicyType

// The directions.
const (
	Ingress = networkingv1.PolicyTypeIngress
	Egress  = networkingv1.PolicyTypeEgress
)

// PoliciesOn returns the NetworkPolicies that isolate a pod in one direction.
func (m *Model) PoliciesOn(pod *Pod, direction Direction) (policies []*networkingv1.NetworkPolicy) {
	if pod == nil || pod.Object == nil || pod.HostNetwork {
		return nil
	}
	for _, p := range m.Objects.NetworkPolicies {
		applies := slices.Contains(p.Spec.PolicyTypes, direction)
		if len(p.Spec.PolicyTypes) == 0 { // the API's default
			applies = direction == Ingress || len(p.Spec.Egress) > 0
		}
		if applies && p.Namespace == pod.Namespace && selects(&p.Spec.PodSelector, pod.Object.Labels) {
			policies = append(policies, p)
		}
	}
	return policies
}

// Denies judges a new connection by the NetworkPolicy objects, with its
// addresses as they are after NAT. It returns a policy that isolates the pod if
// none admits the connection. A pod's own node is always admitted.
func (c *Cluster) Denies(flow packet.Flow, direction Direction) *networkingv1.NetworkPolicy {
	guarded, peer := c.podAt[flow.Dst.Addr()], flow.Src.Addr()
	if direction == Egress {
		guarded, peer = c.podAt[flow.Src.Addr()], flow.Dst.Addr()
	}
	policies := c.PoliciesOn(guarded, direction)
	if len(policies) == 0 {
		return nil
	}
	if direction == Ingress && c.Host(guarded.Node).Holds(peer) {
		return nil
	}
	if slices.ContainsFunc(policies, func(p *networkingv1.NetworkPolicy) bool { return c.admits(p, direction, peer, flow) }) {
		return nil
	}
	return policies[0]
}

// ShutOffBy returns the NetworkPolicies of an endpoint's pod if they admit no source at all to its port.
func (m *Model) ShutOffBy(e *Endpoint) []*networkingv1.NetworkPolicy {
	flow := packet.Flow{Protocol: e.Port.Protocol, Dst: e.Addr}
	isPort := func(r networkingv1.NetworkPolicyPort) bool { return m.isPort(r, flow) }
	opensPort := func(r networkingv1.NetworkPolicyIngressRule) bool {
		return len(r.Ports) == 0 || slices.ContainsFunc(r.Ports, isPort)
	}
	policies := m.PoliciesOn(e.Pod, Ingress)
	for _, p := range policies {
		if m.Objects.Partial[p] || slices.ContainsFunc(p.Spec.Ingress, opensPort) {
			return nil
		}
	}
	return policies
}

// admits reports whether one of a policy's rules allows a flow with that peer.
func (m *Model) admits(p *networkingv1.NetworkPolicy, direction Direction, peer netip.Addr, flow packet.Flow) bool {
	isPeer := func(r networkingv1.NetworkPolicyPeer) bool { return m.isPeer(r, p.Namespace, peer) }
	isPort := func(r networkingv1.NetworkPolicyPort) bool { return m.isPort(r, flow) }
	// An empty list allows every peer, or every port.
	allows := func(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) bool {
		peerFits := len(peers) == 0 || slices.ContainsFunc(peers, isPeer)
		return peerFits && (len(ports) == 0 || slices.ContainsFunc(ports, isPort))
	}
	if direction == Ingress {
		return slices.ContainsFunc(p.Spec.Ingress, func(r networkingv1.NetworkPolicyIngressRule) bool { return allows(r.From, r.Ports) })
	}
	return slices.ContainsFunc(p.Spec.Egress, func(r networkingv1.NetworkPolicyEgressRule) bool { return allows(r.To, r.Ports) })
}

func (m *Model) isPeer(r networkingv1.NetworkPolicyPeer, namespace string, addr netip.Addr) bool {
	if r.IPBlock != nil {
		return containing(parsePrefixes(r.IPBlock.CIDR), addr).IsValid() && !containing(parsePrefixes(r.IPBlock.Except...), addr).IsValid()
	}
	pod := m.podAt[addr]
	if pod == nil || pod.Object == nil {
		return false
	}
	if r.PodSelector != nil && !selects(r.PodSelector, pod.Object.Labels) {
		return false
	}
	if r.NamespaceSelector == nil {
		return pod.Namespace == namespace
	}
	own, _ := m.namespaceLabels(pod.Namespace)
	return selects(r.NamespaceSelector, own)
}

// namespaceLabels returns only the label that names the namespace, if the input does not show the others.
func (m *Model) namespaceLabels(name string) (own labels.Set, shown bool) {
	own = labels.Set{corev1.LabelMetadataName: name}
	for _, ns := range m.Objects.Namespaces {
		if ns.Name == name {
			return labels.Merge(ns.Labels, own), ns.Labels != nil
		}
	}
	return own, false
}

func (m *Model) isPort(r networkingv1.NetworkPolicyPort, flow packet.Flow) bool {
	protocol := packet.TCP
	if r.Protocol != nil {
		protocol = ProtocolOf(*r.Protocol)
	}
	if protocol != flow.Protocol || r.Port == nil {
		return protocol == flow.Protocol
	}
	first := uint16(r.Port.IntVal)
	if pod := m.podAt[flow.Dst.Addr()]; r.Port.StrVal != "" && pod != nil && pod.Object != nil {
		first = (&Port{Protocol: protocol, Target: *r.Port}).TargetOn(pod.Object)
	}
	if r.EndPort != nil {
		return first <= flow.Dst.Port() && int32(flow.Dst.Port()) <= *r.EndPort
	}
	return first == flow.Dst.Port()
}

func selects(s *metav1.LabelSelector, set labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && selector.Matches(set)
}

// PolicyEngine returns what is known to enforce NetworkPolicies, by its agent or its rules, or nil.
// flannel alone, for one, ignores them.
func (m *Model) PolicyEngine() *platform.Component { return m.policyEngine() }

func (c *Cluster) findPolicyEngine() *platform.Component {
	for _, engine := range platform.Select(func(known *platform.Component) bool { return known.EnforcesPolicy }) {
		agent := c.Agent(nil, engine)
		if agent == nil {
			continue
		}
		if engine.PolicyFlag == nil {
			return engine
		}
		if on, _ := engine.PolicyFlag.In(agent.Object); on {
			return engine
		}
	}
	return c.policyEngineInRules()
}

// mayHidePolicy reports whether an agent on the node may enforce NetworkPolicies where no dump shows it.
func (m *Model) mayHidePolicy(n *Node) bool {
	for _, engine := range platform.PodNetworks {
		if engine.PolicyFlag == nil {
			continue
		}
		if agent := m.Agent(n, engine); agent != nil {
			on, shown := engine.PolicyFlag.In(agent.Object)
			return on || !shown || m.Objects.Partial[agent.Object]
		}
		if slices.Contains(m.PodNetworks, engine) {
			return true // its rules show that it runs, and the input lacks the pod with the flag
		}
	}
	return false
}
