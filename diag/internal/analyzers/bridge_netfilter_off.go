package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var bridgeNetfilterOff = analysis.Analyzer{
	ID:           "bridge-netfilter-off",
	CheckPath:    checkBridgeNetfilterOff,
	HoldsFor:     analysis.SameClass,
	Describe:     describeBridgeNetfilterOff,
	SuggestFixes: suggestBridgeNetfilter,
}

// checkBridgeNetfilterOff reports a reply that crossed a bridge unseen by netfilter, so that its DNAT was not undone.
func checkBridgeNetfilterOff(pass *analysis.Pass) *analysis.Diagnostic {
	hop := pass.LastHop()
	bridged := hop != nil && hop.In != "" && hop.In == hop.Out && hop.Route == nil
	if !bridged || !pass.EndedBy(sim.Stray) {
		return nil
	}
	host := pass.Cluster.Host(hop.Node)
	ipv6 := pass.Conn.To.Addr().Is6()
	natNode, _ := pass.Path.Translation()
	if natNode != hop.Node || host.FiltersFrames(hop.In, ipv6) {
		return nil
	}
	setting, _ := host.Setting(bridgeSetting(ipv6))
	return analysis.New(report.Error, hop.Node, quoteSource(setting.Source, setting.Text))
}

func describeBridgeNetfilterOff(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("bridge netfilter is off on %s, so pods cannot reach backends of %s on their own node",
		group.NodeList(), group.ServiceList())
	return summary, []string{"The backend's reply crosses the bridge without getting the Service's address back."}
}

// suggestBridgeNetfilter turns the setting on, and first loads its module if need be.
func suggestBridgeNetfilter(group *analysis.Group) []analysis.SuggestedFix {
	const persist = "List br_netfilter in a file in /etc/modules-load.d. " + persistSysctl
	return fixForEach(group, persist, func(d *analysis.Diagnostic) (commands []analysis.Command) {
		name := bridgeSetting(d.Pass.Conn.To.Addr().Is6())
		_, moduleLoaded := group.Cluster.Host(d.Node).Setting(name)
		if !moduleLoaded {
			commands = append(commands, analysis.Command{Node: d.Node, Run: "modprobe br_netfilter", Undo: "modprobe -r br_netfilter"})
		}
		return append(commands, setSysctl(d.Node, name, 0, 1))
	})
}

// bridgeSetting names the sysctl that passes bridged packets through netfilter.
func bridgeSetting(ipv6 bool) string {
	if ipv6 {
		return "net.bridge.bridge-nf-call-ip6tables"
	}
	return "net.bridge.bridge-nf-call-iptables"
}
