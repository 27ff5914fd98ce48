package cause

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file works out what to let through for the causes that are a rule.

// stoppedTraffic describes the stopped packet widely enough to outlast a pod's
// restart, and no wider.
func (pass *Pass) stoppedTraffic() change.Traffic {
	s := pass.Stop
	p := s.Packet
	byPort := change.Traffic{Protocol: p.Protocol, Ports: fmt.Sprint(p.Dst.Port())}
	srcPods, dstPods := pass.PodRange(p.Src.Addr()), pass.PodRange(p.Dst.Addr())
	switch inward := s.Hook == packet.Input || s.Hook == packet.Prerouting || s.Hook == packet.Ingress; {
	case s.Tunnel != "":
		if !p.Protocol.HasPorts() {
			byPort.Ports = ""
		}
		if inward {
			byPort.Src = pass.networkOf(p.Src.Addr())
		} else {
			byPort.Dst = pass.networkOf(p.Dst.Addr())
		}
		return byPort
	case s.Hook != packet.Input && dstPods.IsValid():
		return change.Traffic{Dst: dstPods}
	case s.Hook != packet.Input && srcPods.IsValid():
		return change.Traffic{Src: srcPods}
	case s.Hook == packet.Forward:
		return change.Traffic{State: change.Translated}
	case p.Dst.Port() != sim.ClientPort && p.Protocol.HasPorts():
		return byPort
	case s.Place.Table == "raw" && p.Protocol.HasPorts(): // conntrack has not seen it yet
		return change.Traffic{Protocol: p.Protocol, SrcPort: p.Src.Port()}
	}
	return change.Traffic{State: change.Established}
}

// byServerPort describes a packet, of either direction, by the server's port.
func byServerPort(p packet.Packet) change.Traffic {
	if p.Dst.Port() == sim.ClientPort {
		return change.Traffic{Protocol: p.Protocol, SrcPort: p.Src.Port()}
	}
	return change.Traffic{Protocol: p.Protocol, Ports: fmt.Sprint(p.Dst.Port())}
}

// fromPod reports whether the stopped packet has a source in the pod network.
func (pass *Pass) fromPod() bool { return pass.PodRange(pass.Stop.Packet.Src.Addr()).IsValid() }

// networkOf returns the network of the node that has an address.
func (pass *Pass) networkOf(addr netip.Addr) netip.Prefix {
	if n := pass.AddrOwner(addr).Node; n != nil && n.AddrsArePlaceholders {
		return netip.Prefix{}
	} else if n != nil {
		if _, network := pass.Uplink(n, addr); network.Contains(addr) {
			return network
		}
	}
	return netip.PrefixFrom(addr, addr.BitLen())
}

// opening is traffic to let through on a node, and the claim that asks for it.
type opening struct {
	change.Traffic
	*Diagnostic
}

// openings returns what the case's rules stop. Of several rules in one base
// chain, only the first needs an exception: an accept there ends the chain.
func (group *Group) openings() (openings []opening) {
	for _, diagnostic := range group.Diagnostics {
		if !diagnostic.endedByRule() {
			continue
		}
		o := opening{diagnostic.stoppedTraffic(), diagnostic}
		i := slices.IndexFunc(openings, func(other opening) bool {
			at, otherAt := o.Stop.Entered, other.Stop.Entered
			return other.Traffic == o.Traffic && other.Stop.Node == o.Stop.Node && other.fromPod() == o.fromPod() &&
				platform.SameTable(at, otherAt) && at.Chain == otherAt.Chain
		})
		switch {
		case i < 0:
			openings = append(openings, o)
		case comesBefore(o.Stop.Entered, openings[i].Stop.Entered):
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
		if o.Stop.Hook == packet.Forward && o.Stop.CatchAll && o.Dst.IsValid() && o.Traffic == (change.Traffic{Dst: o.Dst}) &&
			!slices.ContainsFunc(openings, func(other opening) bool {
				return other.Traffic == out.Traffic && other.Stop.Node == o.Stop.Node && other.Stop.Place == o.Stop.Place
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
	return list(kinds)
}

// exceptions accepts the traffic right before what stops it, and so after any
// NetworkPolicy's chains.
func (group *Group) exceptions(openings []opening) SuggestedFix {
	fix := SuggestedFix{Opens: describe(openings), Persist: group.persistRules()}
	for _, o := range openings {
		run, undo, _ := change.Accept(o.Stop.Place, o.Traffic)
		fix.Commands = append(fix.Commands, Command{Node: o.Stop.Node, Run: run, Undo: undo})
	}
	return fix
}

func (group *Group) persistRules() string {
	if group.First().Stop.Place.Backend == packet.NFTables {
		return "Make the same change in the file that loads this table, usually /etc/nftables.conf."
	}
	return "Make the same change where these rules come from (/etc/iptables, /etc/sysconfig or a boot script). " +
		"Do not save the whole running ruleset: it holds kube-proxy's rules of this moment."
}

// deletions removes the rules that stop the traffic.
func (group *Group) deletions() SuggestedFix {
	fix := SuggestedFix{Persist: group.persistRules(), Opens: "everything that the rule stops"}
	for _, diagnostic := range group.Diagnostics {
		if diagnostic.endedByRule() {
			run, undo, _ := change.Delete(diagnostic.Stop.Step)
			fix.Commands = append(fix.Commands, Command{Node: diagnostic.Stop.Node, Run: run, Undo: undo})
		}
	}
	return fix
}

// suggestRuleFixes proposes fixes for a rule in its owner's own language.
func suggestRuleFixes(group *Group) []SuggestedFix {
	switch group.First().stopper() {
	case platform.Firewalld:
		return suggestFirewalldFixes(group)
	case platform.UFW:
		return suggestUFWFixes(group)
	case nil, platform.Docker:
		return []SuggestedFix{group.exceptions(group.openings())}
	}
	return nil // a controller's rule, which it would write again
}
