package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file has the wording that the causes that are a rule share.

// overruled describes an accept, in another table on the same node, that was
// meant to let the stopped packet through.
func overruled(pass *analysis.Pass) string {
	s := pass.Path.Stop
	if s.Hook != packet.Forward {
		return ""
	}
	otherForwardChain := func(p packet.Place) bool {
		sameFamily := p.Family == s.Place.Family || s.Place.Family == packet.Inet
		return sameFamily && !platform.SameTable(p, s.Place) && slices.Contains(platform.ForwardChains, p.Chain)
	}
	pods := cmp.Or(pass.Cluster.PodRange(s.Packet.Dst.Addr()), pass.Cluster.PodRange(s.Packet.Src.Addr()))
	for _, chain := range pass.Cluster.Host(s.Node).Chains(otherForwardChain) {
		for _, rule := range chain.Rules() {
			forPods := pods.IsValid() && strings.Contains(rule.Text, pods.String()) || strings.Contains(rule.Text, platform.CalicoComment)
			if forPods && strings.Contains(strings.ToUpper(rule.Text), "ACCEPT") {
				return fmt.Sprintf("The pod network's own accept rules are in %s (%s), where they cannot override it: a packet must pass every table.",
					sim.Where(rule), rule.Source)
			}
		}
	}
	if hint := pass.Cluster.Host(s.Node).Shows(s.Packet.Dst.Addr().Is6()).LegacyHint; hint.File != "" {
		return "The dump warns that iptables-legacy has rules too. If the pod network's accept rules are there, they cannot override this one: a packet must pass every table."
	}
	return ""
}

// ruleDetails are the sentences that all causes that are a rule share.
func ruleDetails(group *analysis.Group, details ...string) []string {
	details = append(details, overruled(group.First().Pass))
	return slices.DeleteFunc(details, func(text string) bool { return text == "" })
}

// stoppedWhat names the kind of packet that a case's rule stops.
func stoppedWhat(group *analysis.Group) string {
	switch s := group.First().Pass.Path.Stop; {
	case s.Tunnel != "" && s.Packet.Protocol.HasPorts():
		return fmt.Sprintf("the %s tunnel between nodes (UDP %d)", s.Tunnel, s.Packet.Dst.Port())
	case s.Tunnel != "":
		return "the " + s.Tunnel + " tunnel between nodes"
	case s.Kind == packet.Data:
		return "established connections to " + group.ServiceList()
	case s.Kind != packet.Request:
		return "the replies of " + group.ServiceList()
	case s.Hook == packet.Forward:
		return "forwarded connections to " + group.ServiceList()
	}
	return "connections to " + group.ServiceList()
}
