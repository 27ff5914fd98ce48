package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var ufwBlocks = analysis.Analyzer{
	ID: "ufw-blocks",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if pass.StopOwner() != platform.UFW {
			return nil
		}
		diagnostic := pass.BlameStop()
		if saved := pass.Path.Stop.Node.Saved; pass.Path.Stop.Place.Assumed && saved != nil && saved.UFW != nil {
			diagnostic.Evidence = []report.Evidence{quoteSource(saved.UFW.Source, "Status: active")}
		}
		return diagnostic
	},
	Describe: func(group *analysis.Group) (string, []string) {
		why := ""
		if group.First().Pass.Path.Stop.Tunnel != "" {
			why = "Pods on other nodes cannot be reached, whichever node ports are allowed."
		}
		return fmt.Sprintf("ufw on %s blocks %s", group.NodeList(), stoppedWhat(group)), ruleDetails(group, why)
	},
	SuggestFixes: suggestUFWFixes,
}

// suggestUFWFixes appends its rules, or else puts them ahead of a deny of the user's.
func suggestUFWFixes(group *analysis.Group) (remedies []analysis.SuggestedFix) {
	for _, position := range [][]string{nil, {"prepend"}} {
		openings := bothWays(openingsOf(group))
		fix := analysis.SuggestedFix{Persist: "ufw keeps this rule by itself."}
		for i := range openings {
			o := &openings[i]
			ufw, rule := []string{"ufw"}, []string{"allow"}
			switch o.Pass.Path.Stop.Hook {
			case packet.Forward:
				ufw = append(ufw, "route")
			case packet.Output:
				rule = append(rule, "out")
			}
			// ufw has no word for a connection's state, nor for IP-in-IP.
			if p := o.Pass.Path.Stop.Packet; o.State != change.AnyState {
				o.Traffic = change.Traffic{Protocol: p.Protocol, Dst: o.Pass.NetworkOf(p.Dst.Addr()), Ports: fmt.Sprint(p.Dst.Port())}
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
			fix.Commands = append(fix.Commands, analysis.Command{Node: o.Pass.Path.Stop.Node, Run: line(slices.Concat(ufw, position, rule)...),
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
