package cause

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var proxyRulesMissing = Analyzer{
	ID:    "proxy-rules-missing",
	Title: "A node has no rules for the Service: kube-proxy is down, failing, or was flushed",
	Explanation: `A node port is a NAT rule, not a socket. Without the rule the node refuses the connection, and connections to the cluster IP leave by the default route. kube-proxy up to 1.23 holds the port open as well, so there the handshake succeeds and nothing follows.

Either kube-proxy does not run on the node, cannot reach the API server or fails to load its rules; or something flushed them and it has not written them again. Its log tells which.`,

	Transient: true,
	CheckPath: func(pass *Pass) *Diagnostic {
		frontend, n := pass.Conn.Frontend, pass.proxyNode()
		if !frontend.Proxied() || !pass.missedNAT() || !pass.natIsShown(n) {
			return nil
		}
		if s, addr := frontend.Port.Service, pass.Conn.To.Addr(); !s.Serves(addr) || slices.Contains(s.ProxiedIPs, addr) {
			return nil
		}
		mappings := pass.proxyMappings(n)
		if len(mappings) > 0 && (pass.enteredProxyRules() || mappings[0].Rule.Place.Table == "") {
			return nil
		}
		return newDiagnostic(report.Error, n, natEntrance(pass.Host(n), pass.Conn.To.Addr().Is6()))
	},
	// A whole nat table without them is suspect, though another backend may have them.
	CheckCluster: func(s *Scope) (claims []*Diagnostic) {
		for _, n := range s.Entries {
			if shown := s.Host(n).Shows(false); shown.NAT && s.State(n).RuleGaps[0]&cluster.NATUnknown != 0 && s.State(n).Dataplane == nil {
				for _, p := range s.Ports {
					diagnostic := newDiagnostic(report.Warning, n, natEntrance(s.Host(n), false)).as("in these dumps")
					diagnostic.Port, diagnostic.Undecided = p, true
					claims = append(claims, diagnostic)
				}
			}
		}
		return claims
	},
	Describe: func(group *Group) (string, []string) {
		a := group.First()
		if group.Variant != "" {
			return fmt.Sprintf("the dumps of %s have no kube-proxy rules for %s", group.nodes(), group.services()),
				[]string{"Unless they are in a backend that is not shown (nftables, IPVS, the other iptables), kube-proxy is down there or was flushed.", group.proxyState()}
		}
		details := append([]string{group.proxyState()}, flushedByFirewalld(group.Host(a.Node))...)
		if a.endedBy(sim.PortHeld) {
			details = append(details, "kube-proxy's own socket still holds the port, so connections open and then hang.")
		}
		return fmt.Sprintf("%s no kube-proxy rules for %s", group.nodesDo("has", "have"), group.services()), details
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
