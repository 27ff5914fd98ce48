package analyzers

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var splitBackends = analysis.Analyzer{
	ID: "split-backends",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		n, dnat := pass.Path.Translation()
		if n == nil || !pass.Conn.Frontend.Proxied() || pass.Conn.Frontend.Port.Endpoint(dnat.Packet.Dst) != nil || platform.OwnerOfRule(pass.Cluster.Host(n), *dnat) != platform.KubeProxy {
			return nil
		}
		for _, m := range pass.ProxyMappings(n) {
			if m.Rule.Place.Backend != dnat.Place.Backend && !m.Detached && pass.Conn.Frontend.Port.Endpoint(m.To) != nil {
				diagnostic := analysis.New(report.Error, n, sim.Quote(*dnat), sim.Quote(m.Rule))
				diagnostic.Note = fmt.Sprintf("The rules in %s send to %s, which is no endpoint. Those in %s are current.",
					cmp.Or(string(dnat.Place.Backend), "IPVS"), dnat.Packet.Dst, cmp.Or(string(m.Rule.Place.Backend), "IPVS"))
				return diagnostic
			}
		}
		return nil
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("%s kube-proxy rules for %s in two backends, and they disagree", group.NodesDo("has", "have"), group.ServiceList()), []string{group.First().Note}
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		return fixForEach(group, "Reboot the node, and make sure that no saved ruleset restores these rules.", func(diagnostic *analysis.Diagnostic) (commands []analysis.Command) {
			_, dnat := diagnostic.Pass.Path.Translation()
			if at := dnat.Place; at.Backend == packet.NFTables {
				return []analysis.Command{{Node: diagnostic.Node, Run: line("nft", "flush", "table", string(at.Family), platform.ProxyTable)}}
			}
			for _, chain := range group.Cluster.Host(diagnostic.Node).Chains(func(p packet.Place) bool { return platform.SameTable(p, dnat.Place) }) {
				for _, rule := range chain.Rules() {
					if chain.Hooked && strings.HasSuffix(rule.Text, "-j "+platform.ServicesChain) {
						run, undo, _ := change.Delete(rule)
						commands = append(commands, analysis.Command{Node: diagnostic.Node, Run: run, Undo: undo})
					}
				}
			}
			return commands
		})
	},
}
