package analyzers

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var reversePathDrop = analysis.Analyzer{
	ID: "reverse-path-drop",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if !failedReversePath(pass) {
			return nil
		}
		return pass.BlameStop()
	},
	Describe: func(group *analysis.Group) (string, []string) {
		s := group.First().Pass.Path.Stop
		back := "There is no route back to it."
		if r := group.Cluster.Host(s.Node).RouteTo(s.Packet.Src.Addr(), netip.Addr{}); r != nil {
			back = "The route back to it leaves by " + r.Hops[0].Link + "."
		}
		return fmt.Sprintf("reverse-path filtering on %s discards packets for %s", group.NodeList(), group.ServiceList()),
			[]string{fmt.Sprintf("A packet from %s arrives on %s. %s", s.Packet.Src.Addr(), s.In, back)}
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		remedies := fixForEach(group, persistSysctl, func(diagnostic *analysis.Diagnostic) []analysis.Command {
			name := rules.LinkSetting(diagnostic.Pass.Path.Stop.In, "rp_filter")
			old, _ := group.Cluster.Host(diagnostic.Node).Setting(name)
			return []analysis.Command{sysctl(diagnostic.Node, name, old.Value, 2)}
		})
		remedies[0].Opens = "that link, to any source that the node has a route to"
		return remedies
	},
}

func failedReversePath(pass *analysis.Pass) bool {
	if !pass.EndedByRule() {
		return pass.EndedBy(packet.ReversePath)
	}
	rule := pass.Path.Stop.Text
	return strings.Contains(rule, "-m rpfilter") || strings.Contains(rule, "fib saddr") && strings.Contains(rule, "iif oif")
}
