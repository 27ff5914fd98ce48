package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var proxyRulesMissing = analysis.Analyzer{
	ID:           "proxy-rules-missing",
	Transient:    true,
	CheckPath:    checkProxyRulesMissing,
	CheckCluster: checkDumpsForProxyRules,
	Describe:     describeProxyRulesMissing,
	SuggestFixes: suggestProxyRestart,
	Next:         showProxyLogs,
}

// notInDumps is the variant of proxyRulesMissing for rules that may be in a backend that is not shown.
const notInDumps = "not-in-dumps"

// checkProxyRulesMissing reports a connection for which kube-proxy has no rule, or whose rule nothing leads to.
func checkProxyRulesMissing(pass *analysis.Pass) *analysis.Diagnostic {
	frontend := pass.Conn.Frontend
	n := pass.ProxyNode()
	if !frontend.Proxied() || !pass.MissedNAT() || !pass.NATIsShown(n) {
		return nil
	}
	service := frontend.Port.Service
	addr := pass.Conn.To.Addr()
	if !service.Serves(addr) || slices.Contains(service.ProxiedIPs, addr) {
		return nil
	}
	mappings := pass.ProxyMappings(n)
	if len(mappings) > 0 {
		inIPVS := mappings[0].Rule.Place.Table == ""
		if inIPVS || pass.EnteredProxyRules() {
			return nil
		}
	}
	return analysis.New(report.Error, n, quoteNATPrerouting(pass.Cluster.Host(n), addr.Is6()))
}

// checkDumpsForProxyRules suspects a node whose whole nat table is shown and has none of kube-proxy's rules.
func checkDumpsForProxyRules(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, n := range scope.Entries {
		host := scope.Cluster.Host(n)
		state := scope.Cluster.State(n)
		noProxyRules := state.RuleGaps[0]&cluster.NATUnknown != 0
		if !noProxyRules || !host.Shows(false).NAT || state.Dataplane != nil {
			continue
		}
		for _, port := range scope.Ports {
			d := analysis.New(report.Warning, n, quoteNATPrerouting(host, false)).As(notInDumps).AsSuspicion()
			d.Port = port
			found = append(found, d)
		}
	}
	return found
}

func describeProxyRulesMissing(group *analysis.Group) (string, []string) {
	if group.Variant == notInDumps {
		const why = "Unless they are in a backend that is not shown (nftables, IPVS, the other iptables), " +
			"kube-proxy is down there or was flushed."
		summary := fmt.Sprintf("the dumps of %s have no kube-proxy rules for %s", group.NodeList(), group.ServiceList())
		return summary, []string{why, describeProxyPod(group)}
	}
	first := group.First()
	details := append([]string{describeProxyPod(group)}, flushedByFirewalld(group.Cluster.Host(first.Node))...)
	if first.Pass.EndedBy(sim.PortHeld) {
		details = append(details, "kube-proxy's own socket still holds the port, so connections open and then hang.")
	}
	return fmt.Sprintf("%s no kube-proxy rules for %s", group.NodesDo("has", "have"), group.ServiceList()), details
}

// quoteNATPrerouting quotes the chain that should have led to kube-proxy's rules.
func quoteNATPrerouting(host *rules.Host, ipv6 bool) report.Evidence {
	chains := host.Chains(func(p packet.Place) bool {
		return p.Table == "nat" && p.Chain == "PREROUTING" && (p.Family == packet.IPv6) == ipv6
	})
	if len(chains) == 0 {
		return report.Evidence{}
	}
	return sim.Quote(chains[0].Policy)
}
