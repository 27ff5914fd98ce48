package analyzers

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var splitBackends = analysis.Analyzer{
	ID:           "split-backends",
	CheckPath:    checkSplitBackends,
	Describe:     describeSplitBackends,
	SuggestFixes: suggestDetachingOldRules,
}

// checkSplitBackends reports old kube-proxy rules in one netfilter backend that win over the current ones in another.
func checkSplitBackends(pass *analysis.Pass) *analysis.Diagnostic {
	n, dnat := pass.Path.Translation()
	if n == nil || !pass.Conn.Frontend.Proxied() {
		return nil
	}
	port := pass.Conn.Frontend.Port
	if port.Endpoint(dnat.Packet.Dst) != nil || platform.OwnerOfRule(pass.Cluster.Host(n), *dnat) != platform.KubeProxy {
		return nil
	}
	if pass.Cluster.State(n).ProxyBackends() < 2 { // this spares a search of all rules for each stale endpoint
		return nil
	}
	for _, m := range pass.ProxyMappings(n) {
		if m.Rule.Place.Backend != dnat.Place.Backend && !m.Detached && port.Endpoint(m.To) != nil {
			d := analysis.New(report.Error, n, sim.Quote(*dnat), sim.Quote(m.Rule))
			d.Note = fmt.Sprintf("The rules in %s send to %s, which is no endpoint. Those in %s are current.",
				backendName(dnat.Place), dnat.Packet.Dst, backendName(m.Rule.Place))
			return d
		}
	}
	return nil
}

// backendName names the backend that holds a rule of kube-proxy's.
func backendName(p packet.Place) string { return cmp.Or(string(p.Backend), "IPVS") }

func describeSplitBackends(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("%s kube-proxy rules for %s in two backends, and they disagree",
		group.NodesDo("has", "have"), group.ServiceList())
	return summary, []string{group.First().Note}
}

// suggestDetachingOldRules flushes kube-proxy's old nft table, or deletes the jumps to its old iptables chains.
func suggestDetachingOldRules(group *analysis.Group) []analysis.SuggestedFix {
	const persist = "Reboot the node, and make sure that no saved ruleset restores these rules."
	return fixForEach(group, persist, func(d *analysis.Diagnostic) []analysis.Command {
		_, dnat := d.Pass.Path.Translation()
		old := dnat.Place
		if old.Backend == packet.NFTables {
			return []analysis.Command{{Node: d.Node, Run: shellLine("nft", "flush", "table", string(old.Family), platform.ProxyTable)}}
		}
		return deleteJumpsToServices(group.Cluster, d.Node, old)
	})
}

// deleteJumpsToServices returns the commands that delete the jumps from a table's base chains to kube-proxy's rules.
func deleteJumpsToServices(c *cluster.Cluster, n *cluster.Node, table packet.Place) (commands []analysis.Command) {
	inTable := func(p packet.Place) bool { return platform.SameTable(p, table) }
	for _, chain := range c.Host(n).Chains(inTable) {
		for _, rule := range chain.Rules() {
			if chain.Hooked && strings.HasSuffix(rule.Text, "-j "+platform.ServicesChain) {
				run, undo, _ := change.Delete(rule)
				commands = append(commands, analysis.Command{Node: n, Run: run, Undo: undo})
			}
		}
	}
	return commands
}
