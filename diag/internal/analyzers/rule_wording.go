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

// This file has the wording that the findings about a rule share.

// stoppedWhat names the kind of packet that the group's rule stops.
func stoppedWhat(group *analysis.Group) string {
	stop := group.First().Pass.Path.Stop
	switch {
	case stop.Tunnel != "" && stop.Packet.Protocol.HasPorts():
		return fmt.Sprintf("the %s tunnel between nodes (UDP %d)", stop.Tunnel, stop.Packet.Dst.Port())
	case stop.Tunnel != "":
		return "the " + stop.Tunnel + " tunnel between nodes"
	case stop.Kind == packet.Data:
		return "established connections to " + group.ServiceList()
	case stop.Kind != packet.Request:
		return "the replies of " + group.ServiceList()
	case stop.Hook == packet.Forward:
		return "forwarded connections to " + group.ServiceList()
	}
	return "connections to " + group.ServiceList()
}

// ruleDetails returns a finding's own paragraph, which may be "", and any that applies to all rules.
func ruleDetails(group *analysis.Group, own string) []string {
	details := []string{own, acceptInOtherTable(group.First().Pass)}
	return slices.DeleteFunc(details, func(text string) bool { return text == "" })
}

// ownersAdvice says how to change a rule that a program would write again. It returns "" for other rules.
func ownersAdvice(owner *platform.Component) string {
	if owner == nil || owner == platform.Docker {
		return ""
	}
	return cmp.Or(owner.RulesAdvice, fmt.Sprintf("The rule is written by %s: change it through that program's own configuration.", owner))
}

// acceptInOtherTable describes an accept, in another table on the same node, that was
// meant to let the stopped packet through. It returns "" if there is none.
func acceptInOtherTable(pass *analysis.Pass) string {
	c := pass.Cluster
	stop := pass.Path.Stop
	if stop.Hook != packet.Forward {
		return ""
	}
	host := c.Host(stop.Node)
	otherForwardChains := host.Chains(func(p packet.Place) bool {
		sameFamily := p.Family == stop.Place.Family || stop.Place.Family == packet.Inet
		return sameFamily && !platform.SameTable(p, stop.Place) && slices.Contains(platform.ForwardChains, p.Chain)
	})
	pods := cmp.Or(c.PodRange(stop.Packet.Dst.Addr()), c.PodRange(stop.Packet.Src.Addr()))
	for _, chain := range otherForwardChains {
		for _, rule := range chain.Rules() {
			namesPods := pods.IsValid() && strings.Contains(rule.Text, pods.String())
			forPods := namesPods || strings.Contains(rule.Text, platform.CalicoComment)
			if forPods && strings.Contains(strings.ToUpper(rule.Text), "ACCEPT") {
				return fmt.Sprintf("The pod network's own accept rules are in %s (%s), where they cannot override it: "+
					"a packet must pass every table.", sim.Where(rule), rule.Source)
			}
		}
	}
	if host.Shows(stop.Packet.Dst.Addr().Is6()).LegacyHint.File != "" {
		return "The dump warns that iptables-legacy has rules too. " +
			"If the pod network's accept rules are there, they cannot override this one: a packet must pass every table."
	}
	return ""
}
