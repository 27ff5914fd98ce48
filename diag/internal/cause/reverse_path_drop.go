package cause

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var reversePathDrop = Analyzer{
	ID:    "reverse-path-drop",
	Title: "rp_filter discards a packet that arrives on another link than replies would leave by",
	Explanation: `In strict mode (´rp_filter´ 1) the kernel silently discards a packet unless its route back to the sender uses the link that the packet came in on. On a node with two network cards and one default route, that shuts out distant clients on the second card. The same test exists as a rule: ´-m rpfilter´ in iptables, ´fib´ in nftables.

Loose mode (2) asks only that some route back exists. The larger of the link's value and that of ´all´ counts, so setting 2 on the one link is enough. The other way out is a routing table for that card, chosen by an ´ip rule´.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.failedReversePath() {
			return nil
		}
		return pass.blameStop()
	},
	Describe: func(group *Group) (string, []string) {
		s := group.First().Stop
		back := "There is no route back to it."
		if r := group.Host(s.Node).RouteTo(s.Packet.Src.Addr(), netip.Addr{}); r != nil {
			back = "The route back to it leaves by " + r.Hops[0].Link + "."
		}
		return fmt.Sprintf("reverse-path filtering on %s discards packets for %s", group.nodes(), group.services()),
			[]string{fmt.Sprintf("A packet from %s arrives on %s. %s", s.Packet.Src.Addr(), s.In, back)}
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		remedies := group.each(persistSysctl, func(diagnostic *Diagnostic) []Command {
			name := rules.LinkSetting(diagnostic.Stop.In, "rp_filter")
			old, _ := group.Host(diagnostic.Node).Setting(name)
			return []Command{sysctl(diagnostic.Node, name, old.Value, 2)}
		})
		remedies[0].Opens = "that link, to any source that the node has a route to"
		return remedies
	},
}

func (pass *Pass) failedReversePath() bool {
	if !pass.endedByRule() {
		return pass.endedBy(packet.ReversePath)
	}
	rule := pass.Stop.Text
	return strings.Contains(rule, "-m rpfilter") || strings.Contains(rule, "fib saddr") && strings.Contains(rule, "iif oif")
}
