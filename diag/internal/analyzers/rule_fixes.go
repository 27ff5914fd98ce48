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

// This file builds the fixes for a rule or a chain's policy that stops packets.

// opening is traffic that a fix must let through, and the path that shows where it is stopped.
type opening struct {
	traffic change.Traffic
	pass    *analysis.Pass
}

// stop returns where the traffic is stopped.
func (o opening) stop() *sim.Stop { return o.pass.Path.Stop }

// sameException reports whether one accept rule would serve both openings.
func (o opening) sameException(other opening) bool {
	chain, otherChain := o.stop().Entered, other.stop().Entered
	sameChain := o.stop().Node == other.stop().Node && platform.SameTable(chain, otherChain) && chain.Chain == otherChain.Chain
	return sameChain && o.traffic == other.traffic && o.pass.StoppedFromPod() == other.pass.StoppedFromPod()
}

// openingsOf returns the traffic that the group's rules stop. Of several rules in one
// base chain, only the first needs an exception, because an accept there ends the chain.
func openingsOf(group *analysis.Group) (openings []opening) {
	for _, d := range group.Diagnostics {
		if !d.Pass.EndedByRule() {
			continue
		}
		o := opening{traffic: d.Pass.StoppedTraffic(), pass: d.Pass}
		i := slices.IndexFunc(openings, o.sameException)
		switch {
		case i < 0:
			openings = append(openings, o)
		case comesBefore(o.stop().Entered, openings[i].stop().Entered):
			openings[i] = o
		}
	}
	slices.SortStableFunc(openings, func(a, b opening) int { return strings.Compare(a.traffic.String(), b.traffic.String()) })
	return openings
}

// comesBefore orders two places of one chain. The policy, at position 0, is last.
func comesBefore(a, b packet.Place) bool {
	if a.Position == 0 {
		return false
	}
	return b.Position == 0 || a.Position < b.Position
}

// withTrafficFromPods adds an opening for traffic from pods wherever a catch-all stops
// traffic to pods. Such a rule stops the pods' own connections too, which a check does not try.
func withTrafficFromPods(openings []opening) []opening {
	for _, o := range openings {
		stop := o.stop()
		toPods := o.traffic.Dst.IsValid() && o.traffic == change.Traffic{Dst: o.traffic.Dst}
		if !toPods || stop.Hook != packet.Forward || !stop.CatchAll {
			continue
		}
		fromPods := change.Traffic{Src: o.traffic.Dst}
		alreadyOpen := slices.ContainsFunc(openings, func(other opening) bool {
			return other.traffic == fromPods && other.stop().Node == stop.Node && other.stop().Place == stop.Place
		})
		if !alreadyOpen {
			openings = append(openings, opening{traffic: fromPods, pass: o.pass})
		}
	}
	return openings
}

// listTraffic says in words what the openings let through.
func listTraffic(openings []opening) string {
	var kinds []string
	for _, o := range openings {
		kinds = appendNew(kinds, o.traffic.String())
	}
	return analysis.List(kinds)
}

// appendNew appends a text unless the list has it.
func appendNew(list []string, text string) []string {
	if slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}

// byServerPort describes a packet, of either direction, by the server's port.
func byServerPort(p packet.Packet) change.Traffic {
	if p.Dst.Port() == sim.ClientPort {
		return change.Traffic{Protocol: p.Protocol, SrcPort: p.Src.Port()}
	}
	return change.Traffic{Protocol: p.Protocol, Ports: fmt.Sprint(p.Dst.Port())}
}

// fixByAccepting inserts an accept right before what stops the traffic, and so
// after any NetworkPolicy's chains.
func fixByAccepting(group *analysis.Group, openings []opening) analysis.SuggestedFix {
	fix := analysis.SuggestedFix{Opens: listTraffic(openings), Persist: persistRules(group)}
	for _, o := range openings {
		run, undo, _ := change.Accept(o.stop().Place, o.traffic)
		fix.Commands = append(fix.Commands, analysis.Command{Node: o.stop().Node, Run: run, Undo: undo})
	}
	return fix
}

// fixByDeleting deletes the rules that stop the traffic.
func fixByDeleting(group *analysis.Group) analysis.SuggestedFix {
	fix := analysis.SuggestedFix{Opens: "everything that the rule stops", Persist: persistRules(group)}
	for _, d := range group.Diagnostics {
		if d.Pass.EndedByRule() {
			stop := d.Pass.Path.Stop
			run, undo, _ := change.Delete(stop.Step)
			fix.Commands = append(fix.Commands, analysis.Command{Node: stop.Node, Run: run, Undo: undo})
		}
	}
	return fix
}

// persistRules says how to make a change to the group's rules outlast a reboot.
func persistRules(group *analysis.Group) string {
	if group.First().Pass.Path.Stop.Place.Backend == packet.NFTables {
		return "Make the same change in the file that loads this table, usually /etc/nftables.conf."
	}
	return "Make the same change where these rules come from (/etc/iptables, /etc/sysconfig or a boot script). " +
		"Do not save the whole running ruleset: it holds kube-proxy's rules of this moment."
}

// suggestRuleFixes proposes commands of the program that owns the rule.
func suggestRuleFixes(group *analysis.Group) []analysis.SuggestedFix {
	switch group.First().Pass.StopOwner() {
	case platform.Firewalld:
		return suggestFirewalldFixes(group)
	case platform.UFW:
		return suggestUFWFixes(group)
	case platform.Talos:
		return suggestTalosRules(group)
	case nil, platform.Docker:
		return []analysis.SuggestedFix{fixByAccepting(group, openingsOf(group))}
	}
	return nil // a controller owns the rule, and would undo any change
}
