package sim

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file judges by the NetworkPolicy objects, where no rule that is shown does.

// judgesByObjects reports whether a pod's NetworkPolicies may be enforced in ways that the input does not show.
func (w *Walker) judgesByObjects(pod *cluster.Pod) bool {
	return pod.PolicyChanged || w.ruleGaps(pod.Node)&cluster.FilterUnknown != 0 || w.Cluster.State(pod.Node).HiddenPolicy
}

// isOutdatedPolicyRule reports whether a rule stops a packet for a pod whose policies have changed since.
func (w *Walker) isOutdatedPolicyRule(step *packet.Step) bool {
	if !w.Cluster.PolicyChanged || platform.OwnerOfChain(step.Place) != platform.NetworkPolicy {
		return false
	}
	w.shortcut.uncacheable = true
	changed := func(addr netip.AddrPort) bool {
		pod := w.Cluster.PodAt(addr.Addr())
		return pod != nil && pod.Node == w.at && pod.PolicyChanged
	}
	return changed(step.Packet.Src) || changed(step.Packet.Dst)
}

// asFiltered returns a request as the policy engine sees it, which is before the pod's own node masquerades it.
func (w *Walker) asFiltered(server party, arrived packet.Flow) packet.Flow {
	engine := w.Cluster.PolicyEngine()
	admittedAsOwn := engine != nil && engine.PolicyAdmitsHairpin && sameParty(server, w.conn.From)
	if w.entered.IsValid() && !admittedAsOwn {
		arrived.Src = w.entered
	}
	return arrived
}

// rejectByPolicy answers a request that a policy has stopped, if the engine does that.
func (w *Walker) rejectByPolicy(from party, request *packet.Packet) {
	if engine := w.Cluster.PolicyEngine(); engine == nil || !engine.PolicyRejects {
		return
	}
	w.returnRefusal(func(p *packet.Packet) (party, bool) {
		*p = packet.ErrorAbout(request.Flow, packet.PortUnreachable, 0)
		return w.carry(from, p)
	})
}

// policyAllows judges by the NetworkPolicy objects, where the rules that
// enforce them are not shown.
func (w *Walker) policyAllows(request *packet.Packet, flow packet.Flow, direction cluster.Direction) bool {
	if len(w.Cluster.Objects.NetworkPolicies) > 0 {
		w.shortcut.uncacheable = true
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
	c, flow := g.Cluster, rule.Packet.Flow
	if platform.OwnerOfChain(rule.Place) != platform.NetworkPolicy || !c.Objects.Listed["NetworkPolicy"] {
		return packet.Undecided
	}
	if len(c.Objects.NetworkPolicies) > 0 {
		g.shortcut.uncacheable = true
	}
	g.Assume("The policy engine behind a queue rule does what the NetworkPolicy objects say.")
	denies := func(guarded netip.Addr, direction cluster.Direction) bool {
		pod := c.PodAt(guarded)
		return pod != nil && pod.Node == g.at && c.Denies(flow, direction) != nil
	}
	if rule.Packet.Kind != packet.Request {
		return packet.Accepted
	}
	if denies(flow.Dst.Addr(), cluster.Ingress) || denies(flow.Src.Addr(), cluster.Egress) {
		return packet.Dropped
	}
	return packet.Accepted
}
