package sim

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file judges by the NetworkPolicy objects, where no rule that is shown does.

// policyAllows judges by the NetworkPolicy objects, where the rules that
// enforce them are not shown.
func (w *Walker) policyAllows(request *packet.Packet, flow packet.Flow, direction cluster.Direction) bool {
	if len(w.Cluster.Objects.NetworkPolicies) > 0 {
		w.cache.markUncacheable()
	}
	policy := w.Cluster.Denies(flow, direction)
	if policy == nil {
		return true
	}
	step := packet.Step{Action: PolicyDenied, Hook: packet.Forward, Packet: *request,
		Source: w.Cluster.Objects.Sources[policy], Text: "NetworkPolicy " + policy.Namespace + "/" + policy.Name}
	return (*guide)(w).Lifted(step) || w.stop(step)
}

// Queue answers for a policy engine that runs as a program, as kind's does.
func (g *guide) Queue(rule packet.Step) packet.Action {
	if platform.OwnerOfChain(rule.Place) != platform.NetworkPolicy || !g.Cluster.Objects.Listed["NetworkPolicy"] {
		return packet.Undecided
	}
	if len(g.Cluster.Objects.NetworkPolicies) > 0 {
		g.cache.markUncacheable()
	}
	g.Assume("The policy engine behind a queue rule does what the NetworkPolicy objects say.")
	for direction, addr := range map[cluster.Direction]netip.Addr{cluster.Ingress: rule.Packet.Dst.Addr(), cluster.Egress: rule.Packet.Src.Addr()} {
		if pod := g.Cluster.PodAt(addr); rule.Packet.Kind == packet.Request && pod != nil && pod.Node == g.at &&
			g.Cluster.Denies(rule.Packet.Flow, direction) != nil {
			return packet.Dropped
		}
	}
	return packet.Accepted
}
