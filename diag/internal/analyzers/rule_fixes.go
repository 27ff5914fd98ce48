package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file works out what to let through for the causes that are a rule.

// byServerPort describes a packet, of either direction, by the server's port.
func byServerPort(p packet.Packet) change.Traffic {
	if p.Dst.Port() == sim.ClientPort {
		return change.Traffic{Protocol: p.Protocol, SrcPort: p.Src.Port()}
	}
	return change.Traffic{Protocol: p.Protocol, Ports: fmt.Sprint(p.Dst.Port())}
}

// opening is traffic to let through on a node, and the claim that asks for it.
type opening struct {
	change.Traffic
	*analysis.Diagnostic
}

// openingsOf returns what the case's rules stop. Of several rules in one base
// chain, only the first needs an exception: an accept there ends the chain.
func openingsOf(group *analysis.Group) (openings []opening) {
	for _, diagnostic := range group.Diagnostics {
		if !diagnostic.Pass.EndedByRule() {
			continue
		}
		o := opening{diagnostic.Pass.StoppedTraffic(), diagnostic}
		i := slices.IndexFunc(openings, func(other opening) bool {
			at, otherAt := o.Pass.Path.Stop.Entered, other.Pass.Path.Stop.Entered
			return other.Traffic == o.Traffic && other.Pass.Path.Stop.Node == o.Pass.Path.Stop.Node && other.Pass.StoppedFromPod() == o.Pass.StoppedFromPod() &&
				platform.SameTable(at, otherAt) && at.Chain == otherAt.Chain
		})
		switch {
		case i < 0:
			openings = append(openings, o)
		case comesBefore(o.Pass.Path.Stop.Entered, openings[i].Pass.Path.Stop.Entered):
			openings[i] = o
		}
	}
	slices.SortStableFunc(openings, func(a, b opening) int { return strings.Compare(a.String(), b.String()) })
	return openings
}

// comesBefore orders two places of one chain. The policy, at position 0, is last.
func comesBefore(a, b packet.Place) bool {
	return a.Position != 0 && (b.Position == 0 || a.Position < b.Position)
}

// bothWays adds the way out for pods wherever a catch-all stops the way in. It
// stops their calls to other nodes' ports too, which a check does not try.
func bothWays(openings []opening) []opening {
	for _, o := range openings {
		out := opening{change.Traffic{Src: o.Dst}, o.Diagnostic}
		if o.Pass.Path.Stop.Hook == packet.Forward && o.Pass.Path.Stop.CatchAll && o.Dst.IsValid() && o.Traffic == (change.Traffic{Dst: o.Dst}) &&
			!slices.ContainsFunc(openings, func(other opening) bool {
				return other.Traffic == out.Traffic && other.Pass.Path.Stop.Node == o.Pass.Path.Stop.Node && other.Pass.Path.Stop.Place == o.Pass.Path.Stop.Place
			}) {
			openings = append(openings, out)
		}
	}
	return openings
}

// describe says what the openings let through.
func describe(openings []opening) string {
	var kinds []string
	for _, o := range openings {
		if !slices.Contains(kinds, o.String()) {
			kinds = append(kinds, o.String())
		}
	}
	return analysis.List(kinds)
}

// exceptions accepts the traffic right before what stops it, and so after any
// NetworkPolicy's chains.
func exceptions(group *analysis.Group, openings []opening) analysis.SuggestedFix {
	fix := analysis.SuggestedFix{Opens: describe(openings), Persist: persistRules(group)}
	for _, o := range openings {
		run, undo, _ := change.Accept(o.Pass.Path.Stop.Place, o.Traffic)
		fix.Commands = append(fix.Commands, analysis.Command{Node: o.Pass.Path.Stop.Node, Run: run, Undo: undo})
	}
	return fix
}

func persistRules(group *analysis.Group) string {
	if group.First().Pass.Path.Stop.Place.Backend == packet.NFTables {
		return "Make the same change in the file that loads this table, usually /etc/nftables.conf."
	}
	return "Make the same change where these rules come from (/etc/iptables, /etc/sysconfig or a boot script). " +
		"Do not save the whole running ruleset: it holds kube-proxy's rules of this moment."
}

// deletions removes the rules that stop the traffic.
func deletions(group *analysis.Group) analysis.SuggestedFix {
	fix := analysis.SuggestedFix{Persist: persistRules(group), Opens: "everything that the rule stops"}
	for _, diagnostic := range group.Diagnostics {
		if diagnostic.Pass.EndedByRule() {
			run, undo, _ := change.Delete(diagnostic.Pass.Path.Stop.Step)
			fix.Commands = append(fix.Commands, analysis.Command{Node: diagnostic.Pass.Path.Stop.Node, Run: run, Undo: undo})
		}
	}
	return fix
}

// suggestRuleFixes proposes fixes for a rule in its owner's own language.
func suggestRuleFixes(group *analysis.Group) []analysis.SuggestedFix {
	switch group.First().Pass.StopOwner() {
	case platform.Firewalld:
		return suggestFirewalldFixes(group)
	case platform.UFW:
		return suggestUFWFixes(group)
	case nil, platform.Docker:
		return []analysis.SuggestedFix{exceptions(group, openingsOf(group))}
	}
	return nil // a controller's rule, which it would write again
}
