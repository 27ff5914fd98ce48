package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var bridgeNetfilterOff = analysis.Analyzer{
	ID: "bridge-netfilter-off",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		hop := pass.LastHop()
		if !pass.EndedBy(sim.Stray) || hop == nil || hop.In != hop.Out || hop.Route != nil || hop.In == "" {
			return nil
		}
		h, ipv6 := pass.Cluster.Host(hop.Node), pass.Conn.To.Addr().Is6()
		if at, _ := pass.Path.Translation(); at != hop.Node || h.FiltersFrames(hop.In, ipv6) {
			return nil
		}
		setting, _ := h.Setting(bridgeSetting(ipv6))
		return analysis.New(report.Error, hop.Node, quoteSource(setting.Source, setting.Text))
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("bridge netfilter is off on %s, so pods cannot reach backends of %s on their own node", group.NodeList(), group.ServiceList()),
			[]string{"The backend's reply crosses the bridge without getting the Service's address back."}
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		return fixForEach(group, "List br_netfilter in a file in /etc/modules-load.d. "+persistSysctl, func(diagnostic *analysis.Diagnostic) (commands []analysis.Command) {
			name := bridgeSetting(diagnostic.Pass.Conn.To.Addr().Is6())
			if _, loaded := group.Cluster.Host(diagnostic.Node).Setting(name); !loaded {
				commands = append(commands, analysis.Command{Node: diagnostic.Node, Run: "modprobe br_netfilter", Undo: "modprobe -r br_netfilter"})
			}
			return append(commands, sysctl(diagnostic.Node, name, 0, 1))
		})
	},
}

func bridgeSetting(ipv6 bool) string {
	if ipv6 {
		return "net.bridge.bridge-nf-call-ip6tables"
	}
	return "net.bridge.bridge-nf-call-iptables"
}
