package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var bridgeNetfilterOff = Analyzer{
	ID:    "bridge-netfilter-off",
	Title: "Bridged packets skip netfilter, so replies between pods of one node keep the wrong address",
	Explanation: `When a pod calls a Service whose backend is on the same bridge, the backend answers it directly, across the bridge. Only with ´net.bridge.bridge-nf-call-iptables´ at 1 does that reply meet conntrack and get the Service's address back. Otherwise the client receives an answer from an address it never called, and ignores it.

The setting exists only while the module ´br_netfilter´ is loaded.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		hop := pass.lastHop()
		if !pass.endedBy(sim.Stray) || hop == nil || hop.In != hop.Out || hop.Route != nil || hop.In == "" {
			return nil
		}
		h, ipv6 := pass.Host(hop.Node), pass.Conn.To.Addr().Is6()
		if at, _ := pass.Translation(); at != hop.Node || h.FiltersFrames(hop.In, ipv6) {
			return nil
		}
		setting, _ := h.Setting(bridgeSetting(ipv6))
		return newDiagnostic(report.Error, hop.Node, quoteSource(setting.Source, setting.Text))
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("bridge netfilter is off on %s, so pods cannot reach backends of %s on their own node", group.nodes(), group.services()),
			[]string{"The backend's reply crosses the bridge without getting the Service's address back."}
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		return group.each("List br_netfilter in a file in /etc/modules-load.d. "+persistSysctl, func(diagnostic *Diagnostic) (commands []Command) {
			name := bridgeSetting(diagnostic.Conn.To.Addr().Is6())
			if _, loaded := group.Host(diagnostic.Node).Setting(name); !loaded {
				commands = append(commands, Command{Node: diagnostic.Node, Run: "modprobe br_netfilter", Undo: "modprobe -r br_netfilter"})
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
