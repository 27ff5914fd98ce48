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
	ID: "proxy-rules-missing",

	Transient: true,
	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		frontend, n := pass.Conn.Frontend, pass.ProxyNode()
		if !frontend.Proxied() || !pass.MissedNAT() || !pass.NATIsShown(n) {
			return nil
		}
		if s, addr := frontend.Port.Service, pass.Conn.To.Addr(); !s.Serves(addr) || slices.Contains(s.ProxiedIPs, addr) {
			return nil
		}
		mappings := pass.ProxyMappings(n)
		if len(mappings) > 0 && (pass.EnteredProxyRules() || mappings[0].Rule.Place.Table == "") {
			return nil
		}
		return analysis.New(report.Error, n, natEntrance(pass.Cluster.Host(n), pass.Conn.To.Addr().Is6()))
	},
	// A whole nat table without them is suspect, though another backend may have them.
	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, n := range scope.Entries {
			if shown := scope.Cluster.Host(n).Shows(false); shown.NAT && scope.Cluster.State(n).RuleGaps[0]&cluster.NATUnknown != 0 && scope.Cluster.State(n).Dataplane == nil {
				for _, p := range scope.Ports {
					diagnostic := analysis.New(report.Warning, n, natEntrance(scope.Cluster.Host(n), false)).As("in these dumps")
					diagnostic.Port, diagnostic.Undecided = p, true
					claims = append(claims, diagnostic)
				}
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a := group.First()
		if group.Variant != "" {
			return fmt.Sprintf("the dumps of %s have no kube-proxy rules for %s", group.NodeList(), group.ServiceList()),
				[]string{"Unless they are in a backend that is not shown (nftables, IPVS, the other iptables), kube-proxy is down there or was flushed.", proxyState(group)}
		}
		details := append([]string{proxyState(group)}, flushedByFirewalld(group.Cluster.Host(a.Node))...)
		if a.Pass.EndedBy(sim.PortHeld) {
			details = append(details, "kube-proxy's own socket still holds the port, so connections open and then hang.")
		}
		return fmt.Sprintf("%s no kube-proxy rules for %s", group.NodesDo("has", "have"), group.ServiceList()), details
	},
	SuggestFixes: restartProxy,
	Next:         proxyLogs,
}

// natEntrance quotes the chain that should have led to the rule.
func natEntrance(h *rules.Host, ipv6 bool) report.Evidence {
	for _, chain := range h.Chains(func(p packet.Place) bool {
		return p.Table == "nat" && p.Chain == "PREROUTING" && (p.Family == packet.IPv6) == ipv6
	}) {
		return sim.Quote(chain.Policy)
	}
	return report.Evidence{}
}
