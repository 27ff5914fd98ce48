package cause

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var splitBackends = Analyzer{
	ID:    "split-backends",
	Title: "NAT rules in iptables-legacy, iptables-nft or native nftables compete for one connection",
	Explanation: `The kernel runs the NAT chains of all three backends, and the first to translate a connection wins. After kube-proxy changes its mode or backend, the rules it leaves in the old one stay, and go out of date. At equal priority the chain registered last runs first. No dump shows which that is, so the share on which they disagree is unknown, and may change at the next reload.

The fix detaches the rules that disagree with the API. A reboot removes them for good, unless a saved ruleset brings them back. Rules in two backends that do not compete for a connection are not reported.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		n, dnat := pass.Translation()
		if n == nil || !pass.Conn.Frontend.Proxied() || pass.Conn.Frontend.Port.Endpoint(dnat.Packet.Dst) != nil || platform.OwnerOfRule(pass.Host(n), *dnat) != platform.KubeProxy {
			return nil
		}
		for _, m := range pass.proxyMappings(n) {
			if m.Rule.Place.Backend != dnat.Place.Backend && !m.Detached && pass.Conn.Frontend.Port.Endpoint(m.To) != nil {
				diagnostic := newDiagnostic(report.Error, n, sim.Quote(*dnat), sim.Quote(m.Rule))
				diagnostic.Note = fmt.Sprintf("The rules in %s send to %s, which is no endpoint. Those in %s are current.",
					cmp.Or(string(dnat.Place.Backend), "IPVS"), dnat.Packet.Dst, cmp.Or(string(m.Rule.Place.Backend), "IPVS"))
				return diagnostic
			}
		}
		return nil
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("%s kube-proxy rules for %s in two backends, and they disagree", group.nodesDo("has", "have"), group.services()), []string{group.First().Note}
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		return group.each("Reboot the node, and make sure that no saved ruleset restores these rules.", func(diagnostic *Diagnostic) (commands []Command) {
			_, dnat := diagnostic.Translation()
			if at := dnat.Place; at.Backend == packet.NFTables {
				return []Command{{Node: diagnostic.Node, Run: line("nft", "flush", "table", string(at.Family), platform.ProxyTable)}}
			}
			for _, chain := range group.Host(diagnostic.Node).Chains(func(p packet.Place) bool { return platform.SameTable(p, dnat.Place) }) {
				for _, rule := range chain.Rules() {
					if chain.Hooked && strings.HasSuffix(rule.Text, "-j "+platform.ServicesChain) {
						run, undo, _ := change.Delete(rule)
						commands = append(commands, Command{Node: diagnostic.Node, Run: run, Undo: undo})
					}
				}
			}
			return commands
		})
	},
}
