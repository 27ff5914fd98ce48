package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var networkPolicyBlocks = analysis.Analyzer{
	ID:        "network-policy-blocks",
	CheckPath: checkNetworkPolicyBlocks,
	Describe:  describeNetworkPolicyBlocks,
	Next:      showNetworkPolicy,
}

// checkNetworkPolicyBlocks reports a packet that a NetworkPolicy denies. That is an error
// only for outside clients: to keep out clients inside the cluster is what policies are for.
func checkNetworkPolicyBlocks(pass *analysis.Pass) *analysis.Diagnostic {
	deniedByObjects := pass.EndedBy(sim.PolicyDenied)
	if !deniedByObjects && pass.StopOwner() != platform.NetworkPolicy {
		return nil
	}
	d := pass.BlameStop()
	if deniedByObjects {
		d.Evidence = nil // there is no rule to quote
	}
	for _, policy := range isolatingPolicies(pass) {
		d.Evidence = append(d.Evidence, quoteObject(pass.Cluster, policy, policyName(policy)))
	}
	if !pass.Conn.From.IsOutside() && !pass.Conn.ForOutside {
		d.Severity = report.Info
	}
	return d
}

func describeNetworkPolicyBlocks(group *analysis.Group) (string, []string) {
	pass := group.First().Pass
	policies := isolatingPolicies(pass)
	what := "a NetworkPolicy"
	if len(policies) == 1 {
		what = policyName(policies[0])
	}
	var who string
	client := pass.Conn.From
	switch {
	case group.Severity == report.Info:
		who = "some clients inside the cluster"
	case !pass.Conn.ForOutside:
		who = "outside clients"
	case client.Pod != nil:
		who = "the Ingress controller " + client.Pod.String()
	case pass.Conn.Frontend.Kind == cluster.PodPort:
		who = "the Ingress controller on " + client.Node.Name // it uses the host's network
	default:
		who = "the API server"
	}
	stopped := pass.Path.Stop.Packet
	details := []string{fmt.Sprintf("The policy sees the connection after NAT: from %s, to %s port %d.",
		stopped.Src.Addr(), stopped.Protocol, stopped.Dst.Port())}
	summary := fmt.Sprintf("%s keeps %s from %s", what, who, group.ServiceList())
	if mixUp := portMixUp(policies, pass.Conn.Frontend.Port, stopped.Dst.Port()); mixUp != "" {
		return summary + ": " + mixUp, append(details, nameTheTargetPort)
	}
	sourceNode := group.Cluster.AddrOwner(stopped.Src.Addr()).Node
	if sourceNode != nil && sourceNode != pass.Conn.From.Node {
		details = append(details, "That source is an address of "+sourceNode.Name+", not the client's. "+
			"Admit the nodes' addresses with an ipBlock, or keep the client's address with externalTrafficPolicy: Local and admit that.")
	}
	return summary, details
}

const nameTheTargetPort = "Put the target port in the policy's list of ports."

// portMixUp says that the policies admit one of a Service port's other numbers, and nowhere its
// target. It returns "" if that is not so. The port may be nil.
func portMixUp(policies []*networkingv1.NetworkPolicy, port *cluster.Port, target uint16) string {
	admitsNumber := func(number uint16) bool {
		return slices.ContainsFunc(ingressRules(policies), func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return len(rule.Ports) > 0 && mayAdmitPort(rule, port.Protocol, number)
		})
	}
	switch {
	case port == nil || target == 0 || admitsNumber(target):
		return ""
	case port.NodePort != 0 && admitsNumber(port.NodePort):
		return fmt.Sprintf("it admits the node port %d, but sees the target port %d", port.NodePort, target)
	case admitsNumber(port.Port):
		return fmt.Sprintf("it admits the Service's port %d, but sees the target port %d", port.Port, target)
	}
	return ""
}

func ingressRules(policies []*networkingv1.NetworkPolicy) (all []networkingv1.NetworkPolicyIngressRule) {
	for _, policy := range policies {
		all = append(all, policy.Spec.Ingress...)
	}
	return all
}

// mayAdmitPort reports whether a rule may admit a port. A name may stand for any number, and so may the number 0.
func mayAdmitPort(rule networkingv1.NetworkPolicyIngressRule, protocol packet.Protocol, number uint16) bool {
	return len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
		if cluster.ProtocolOf(ptr.Deref(p.Protocol, "")) != protocol {
			return false
		}
		if p.Port == nil || p.Port.StrVal != "" || number == 0 {
			return true
		}
		return p.Port.IntVal <= int32(number) && int32(number) <= ptr.Deref(p.EndPort, p.Port.IntVal)
	})
}

// showNetworkPolicy proposes a look at the first policy that keeps outside clients away.
func showNetworkPolicy(group *analysis.Group) []report.Command {
	policies := isolatingPolicies(group.First().Pass)
	if len(policies) == 0 || group.Severity == report.Info {
		return nil
	}
	return onKubectl(kubectl(policies[0].Namespace, "describe", "networkpolicy", policies[0].Name))
}

// policyName returns "NetworkPolicy NAMESPACE/NAME".
func policyName(policy *networkingv1.NetworkPolicy) string {
	return "NetworkPolicy " + policy.Namespace + "/" + policy.Name
}

// isolatingPolicies returns the client's egress policies if they deny the stopped
// packet, and otherwise the ingress policies of the pod that it was for.
func isolatingPolicies(pass *analysis.Pass) []*networkingv1.NetworkPolicy {
	c := pass.Cluster
	stop := pass.Path.Stop
	dst := stop.Packet.Dst
	client := pass.Conn.From.Pod
	if client != nil && client.Node == stop.Node {
		sent := packet.Flow{Protocol: stop.Packet.Protocol, Src: netip.AddrPortFrom(client.Addr(dst.Addr()), 0), Dst: dst}
		if c.Denies(sent, cluster.Egress) != nil {
			return c.PoliciesOn(client, cluster.Egress)
		}
	}
	return c.PoliciesOn(c.PodAt(dst.Addr()), cluster.Ingress)
}
