package cause

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var ufwBlocks = Analyzer{
	ID:    "ufw-blocks",
	Title: "ufw stops it",
	Explanation: `By default ufw drops incoming and routed packets. Allowing the node port is rarely the answer: after NAT that connection is routed, not incoming. What needs allowing is the tunnel between nodes (UDP 8472 for flannel, 4789 for Calico), routed pod traffic if the pod network does not accept it itself, and the target port of a hostNetwork pod.

ufw keeps its rules over a reboot.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if pass.stopper() != platform.UFW {
			return nil
		}
		diagnostic := pass.blameStop()
		if saved := pass.Stop.Node.Saved; pass.Stop.Place.Assumed && saved != nil && saved.UFW != nil {
			diagnostic.Evidence = []report.Evidence{quoteSource(saved.UFW.Source, "Status: active")}
		}
		return diagnostic
	},
	Describe: func(group *Group) (string, []string) {
		why := ""
		if group.First().Stop.Tunnel != "" {
			why = "Pods on other nodes cannot be reached, whichever node ports are allowed."
		}
		return fmt.Sprintf("ufw on %s blocks %s", group.nodes(), group.stoppedWhat()), group.ruleDetails(why)
	},
	SuggestFixes: suggestUFWFixes,
}

// suggestUFWFixes appends its rules, or else puts them ahead of a deny of the user's.
func suggestUFWFixes(group *Group) (remedies []SuggestedFix) {
	for _, position := range [][]string{nil, {"prepend"}} {
		openings := bothWays(group.openings())
		fix := SuggestedFix{Persist: "ufw keeps this rule by itself."}
		for i := range openings {
			o := &openings[i]
			ufw, rule := []string{"ufw"}, []string{"allow"}
			switch o.Stop.Hook {
			case packet.Forward:
				ufw = append(ufw, "route")
			case packet.Output:
				rule = append(rule, "out")
			}
			// ufw has no word for a connection's state, nor for IP-in-IP.
			if p := o.Stop.Packet; o.State != change.AnyState {
				o.Traffic = change.Traffic{Protocol: p.Protocol, Dst: o.networkOf(p.Dst.Addr()), Ports: fmt.Sprint(p.Dst.Port())}
			}
			if o.Ports == "" {
				o.Protocol = 0
			} else {
				rule = append(rule, "proto", o.Protocol.String())
			}
			if rule = append(rule, "from", anyOr(o.Src)); position != nil && o.Ports != "" {
				rule = append(rule, "port", change.EveryPort)
			}
			rule = append(rule, "to", anyOr(o.Dst))
			if o.Ports != "" {
				rule = append(rule, "port", o.Ports)
			}
			fix.Commands = append(fix.Commands, Command{Node: o.Stop.Node, Run: line(slices.Concat(ufw, position, rule)...),
				Undo: line(slices.Concat(ufw, []string{"delete"}, rule)...)})
		}
		fix.Opens = describe(openings)
		remedies = append(remedies, fix)
	}
	return remedies
}

func anyOr(network netip.Prefix) string {
	if network.IsValid() {
		return network.String()
	}
	return "any"
}
