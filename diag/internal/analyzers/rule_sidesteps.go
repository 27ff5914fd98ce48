package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// ruleSidesteps is the other half of rule-blocks: a rule that drops nothing, but
// keeps packets from the NAT that they need.
var ruleSidesteps = analysis.Analyzer{
	ID:           "rule-blocks",
	CheckPath:    checkRuleSidesteps,
	Describe:     describeRuleSidesteps,
	SuggestFixes: suggestOwnCommands(persistDeletion),
}

// The variants of ruleSidesteps.
const (
	notrack     = "notrack"
	earlyAccept = "early-accept"
)

// checkRuleSidesteps reports a NOTRACK, or an accept ahead of the NAT rules, that broke the connection.
func checkRuleSidesteps(pass *analysis.Pass) *analysis.Diagnostic {
	n, rule := ruleThatSkippedNAT(pass)
	if rule == nil {
		n, rule = notrackAfterRequest(pass)
	}
	if rule == nil {
		return nil
	}
	d := analysis.New(report.Error, n, sim.Quote(*rule))
	d.ExplainsEnd = true
	d.Commands = []analysis.Command{disableRule(n, *rule, byServerPort(rule.Packet))}
	if rule.Action == packet.Untracked {
		d.Note = "NAT, and rules that accept established connections, work only on packets that conntrack follows."
		return d.As(notrack)
	}
	return d.As(earlyAccept)
}

func describeRuleSidesteps(group *analysis.Group) (string, []string) {
	nodes, services := group.NodeList(), group.ServiceList()
	if group.Variant == notrack {
		return fmt.Sprintf("a rule on %s turns conntrack off for %s", nodes, services), group.Notes()
	}
	return fmt.Sprintf("a rule on %s keeps connections to %s away from the NAT rules", nodes, services), group.Notes()
}

// ruleThatSkippedNAT returns a rule that kept the request away from the NAT rule that it
// should have met: NOTRACK, or an accept ahead of it.
func ruleThatSkippedNAT(pass *analysis.Pass) (*cluster.Node, *packet.Step) {
	frontend := pass.Conn.Frontend
	mappedHostPort := frontend.Kind == cluster.HostPort && !frontend.Pod.HostNetwork
	needsNAT := frontend.Proxied() || mappedHostPort
	if !needsNAT || !pass.MissedNAT() {
		return nil, nil
	}
	return pass.Path.Find(func(hop *sim.Hop, step *packet.Step) bool {
		if hop.Node != pass.ProxyNode() || hop.Tunnel != "" || platform.OwnerOfChain(step.Place) == platform.KubeProxy {
			return false
		}
		return step.Action == packet.Untracked || endsDNATChain(step)
	})
}

// endsDNATChain reports whether a rule, not a policy, ends a base chain in which DNAT could still have followed.
func endsDNATChain(step *packet.Step) bool {
	returnsFromBaseChain := step.Action == packet.Returned && step.Place == step.Entered
	endsChain := step.Action == packet.Accepted || returnsFromBaseChain
	isPolicy := step.Place.Position == 0
	return endsChain && !isPolicy && step.Place.Table == "nat" && step.Hook != packet.Postrouting
}

// notrackAfterRequest returns a NOTRACK that hid a DNATed connection's packet from
// a node that had to recognise it: to undo its NAT, or to let it pass.
func notrackAfterRequest(pass *analysis.Pass) (*cluster.Node, *packet.Step) {
	stop := pass.Path.Stop
	natNode, _ := pass.Path.Translation()
	if natNode == nil || stop == nil || stop.Kind == packet.Request || stop.Tunnel != "" {
		return nil, nil
	}
	for _, hop := range pass.Path.Hops {
		droppedHere := hop.Node == stop.Node && pass.EndedByRule()
		needsConntrack := hop.Node == natNode || droppedHere
		if !needsConntrack || hop.Tunnel != "" || hop.Kind.IsRefusal() {
			continue
		}
		for i := range hop.Steps {
			if hop.Steps[i].Action == packet.Untracked {
				return hop.Node, &hop.Steps[i]
			}
		}
	}
	return nil, nil
}
