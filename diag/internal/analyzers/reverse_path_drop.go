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
	ID:           "reverse-path-drop",
	CheckPath:    checkReversePathDrop,
	HoldsFor:     analysis.SameClass,
	Describe:     describeReversePathDrop,
	SuggestFixes: suggestLooseReversePath,
}

// checkReversePathDrop reports a packet that came in by another link than the route back to its source.
func checkReversePathDrop(pass *analysis.Pass) *analysis.Diagnostic {
	if !failedReversePath(pass) {
		return nil
	}
	return pass.BlameStop()
}

func describeReversePathDrop(group *analysis.Group) (string, []string) {
	stop := group.First().Pass.Path.Stop
	src := stop.Packet.Src.Addr()
	wayBack := "There is no route back to it."
	route := group.Cluster.Host(stop.Node).RouteTo(src, netip.Addr{})
	if route != nil {
		wayBack = "The route back to it leaves by " + route.Hops[0].Link + "."
	}
	summary := fmt.Sprintf("reverse-path filtering on %s discards packets for %s", group.NodeList(), group.ServiceList())
	return summary, []string{fmt.Sprintf("A packet from %s arrives on %s. %s", src, stop.In, wayBack)}
}

// suggestLooseReversePath sets rp_filter to loose mode on the link where the packet arrives.
func suggestLooseReversePath(group *analysis.Group) []analysis.SuggestedFix {
	const loose = 2
	fixes := fixForEach(group, persistSysctl, func(d *analysis.Diagnostic) []analysis.Command {
		name := rules.LinkSetting(d.Pass.Path.Stop.In, "rp_filter")
		old, _ := group.Cluster.Host(d.Node).Setting(name)
		return []analysis.Command{setSysctl(d.Node, name, old.Value, loose)}
	})
	fixes[0].Opens = "that link, to any source that the node has a route to"
	return fixes
}

// failedReversePath reports whether rp_filter stopped the path, or a rule that makes the same test.
func failedReversePath(pass *analysis.Pass) bool {
	if !pass.EndedByRule() {
		return pass.EndedBy(packet.ReversePath)
	}
	rule := pass.Path.Stop.Text
	inIPTables := strings.Contains(rule, "-m rpfilter")
	inNFTables := strings.Contains(rule, "fib saddr") && strings.Contains(rule, "iif oif")
	return inIPTables || inNFTables
}
