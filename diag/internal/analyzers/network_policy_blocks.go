package analyzers

import (
	"fmt"
	"net/netip"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var networkPolicyBlocks = analysis.Analyzer{
	ID: "network-policy-blocks",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if pass.StopOwner() != platform.NetworkPolicy && !pass.EndedBy(sim.PolicyDenied) {
			return nil
		}
		diagnostic := pass.BlameStop()
		if pass.EndedBy(sim.PolicyDenied) {
			diagnostic.Evidence = nil
		}
		for _, p := range isolatingPolicies(pass) {
			diagnostic.Evidence = append(diagnostic.Evidence, quoteObject(pass.Cluster, p, "NetworkPolicy "+p.Namespace+"/"+p.Name))
		}
		if !pass.Conn.From.IsOutside() && !pass.Conn.ForOutside {
			diagnostic.Severity = report.Info
		}
		return diagnostic
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a, what := group.First(), "a NetworkPolicy"
		if policies := isolatingPolicies(a.Pass); len(policies) == 1 {
			what = "NetworkPolicy " + policies[0].Namespace + "/" + policies[0].Name
		}
		who := "outside clients"
		if group.Severity == report.Info {
			who = "some clients inside the cluster"
		}
		p := a.Pass.Path.Stop.Packet
		details := []string{fmt.Sprintf("The policy sees the connection after NAT: from %s, to %s port %d.", p.Src.Addr(), p.Protocol, p.Dst.Port())}
		if n := group.Cluster.AddrOwner(p.Src.Addr()).Node; n != nil && a.Pass.Conn.From.Node != n {
			details = append(details, fmt.Sprintf("That source is an address of %s, not the client's. Admit the nodes' addresses with an ipBlock, "+
				"or keep the client's address with externalTrafficPolicy: Local and admit that.", n.Name))
		}
		return fmt.Sprintf("%s keeps %s from %s", what, who, group.ServiceList()), details
	},
	Next: func(group *analysis.Group) []report.Command {
		if policies := isolatingPolicies(group.First().Pass); len(policies) > 0 && group.Severity != report.Info {
			return onKubectl(kubectl(policies[0].Namespace, "describe", "networkpolicy", policies[0].Name))
		}
		return nil
	},
}

// isolatingPolicies returns the NetworkPolicies that isolate a pod from the stopped packet.
func isolatingPolicies(pass *analysis.Pass) []*networkingv1.NetworkPolicy {
	flow := pass.Path.Stop.Packet.Flow
	if pod := pass.Conn.From.Pod; pod != nil && pod.Node == pass.Path.Stop.Node {
		if sent := (packet.Flow{Protocol: flow.Protocol, Src: netip.AddrPortFrom(pod.Addr(flow.Dst.Addr()), 0), Dst: flow.Dst}); pass.Cluster.Denies(sent, cluster.Egress) != nil {
			return pass.Cluster.PoliciesOn(pod, cluster.Egress)
		}
	}
	return pass.Cluster.PoliciesOn(pass.Cluster.PodAt(flow.Dst.Addr()), cluster.Ingress)
}
