package cause

import (
	"fmt"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var networkPolicyBlocks = Analyzer{
	ID:    "network-policy-blocks",
	Title: "A NetworkPolicy stops it",
	Explanation: `A policy sees a connection after NAT. Its port is the pod's target port, not the Service's port or the node port. Its source, with ´externalTrafficPolicy: Cluster´, is an address of the node it entered at (the tunnel's, if there is one), not the client's. So a policy that admits only pods, or only the clients' real addresses, shuts outside clients out.

Admit the source that the finding names with an ´ipBlock´, or set ´externalTrafficPolicy: Local´ and admit the clients themselves. This is an error if it stops outside clients, and otherwise only noted: stopping pods is what policies are for.

Where a node's rules are not in the input, or a queue rule hands packets to the policy engine, the NetworkPolicy objects are judged instead.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if pass.stopper() != platform.NetworkPolicy && !pass.endedBy(sim.PolicyDenied) {
			return nil
		}
		diagnostic := pass.blameStop()
		if pass.endedBy(sim.PolicyDenied) {
			diagnostic.Evidence = nil
		}
		for _, p := range pass.policies() {
			diagnostic.Evidence = append(diagnostic.Evidence, quoteObject(pass.Cluster, p, "NetworkPolicy "+p.Namespace+"/"+p.Name))
		}
		if !pass.Conn.From.IsOutside() && !pass.Conn.ForOutside {
			diagnostic.Severity = report.Info
		}
		return diagnostic
	},
	Describe: func(group *Group) (string, []string) {
		a, what := group.First(), "a NetworkPolicy"
		if policies := a.policies(); len(policies) == 1 {
			what = "NetworkPolicy " + policies[0].Namespace + "/" + policies[0].Name
		}
		who := "outside clients"
		if group.Severity == report.Info {
			who = "some clients inside the cluster"
		}
		p := a.Stop.Packet
		details := []string{fmt.Sprintf("The policy sees the connection after NAT: from %s, to %s port %d.", p.Src.Addr(), p.Protocol, p.Dst.Port())}
		if n := group.AddrOwner(p.Src.Addr()).Node; n != nil && a.Conn.From.Node != n {
			details = append(details, fmt.Sprintf("That source is an address of %s, not the client's. Admit the nodes' addresses with an ipBlock, "+
				"or keep the client's address with externalTrafficPolicy: Local and admit that.", n.Name))
		}
		return fmt.Sprintf("%s keeps %s from %s", what, who, group.services()), details
	},
	Next: func(group *Group) []report.Command {
		if policies := group.First().policies(); len(policies) > 0 && group.Severity != report.Info {
			return onKubectl(kubectl(policies[0].Namespace, "describe", "networkpolicy", policies[0].Name))
		}
		return nil
	},
}

// policies returns the NetworkPolicies that isolate a pod from the stopped packet.
func (pass *Pass) policies() []*networkingv1.NetworkPolicy {
	flow := pass.Stop.Packet.Flow
	if pod := pass.Conn.From.Pod; pod != nil && pod.Node == pass.Stop.Node {
		if sent := (packet.Flow{Protocol: flow.Protocol, Src: netip.AddrPortFrom(pod.Addr(flow.Dst.Addr()), 0), Dst: flow.Dst}); pass.Denies(sent, cluster.Egress) != nil {
			return pass.PoliciesOn(pod, cluster.Egress)
		}
	}
	return pass.PoliciesOn(pass.PodAt(flow.Dst.Addr()), cluster.Ingress)
}
