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

var proxyRulesMissing = Cause{
	ID:    "proxy-rules-missing",
	Title: "A node has no rules for the Service: kube-proxy is down, failing, or was flushed",
	Explanation: `A node port is a NAT rule, not a socket. Without the rule the node refuses the connection, and connections to the cluster IP leave by the default route. kube-proxy up to 1.23 holds the port open as well, so there the handshake succeeds and nothing follows.

Either kube-proxy does not run on the node, cannot reach the API server or fails to load its rules; or something flushed them and it has not written them again. Its log tells which.`,

	Transient: true,
	Claim: func(a *Attempt) *Claim {
		offer, n := a.Conn.Offer, a.proxyNode()
		if !offer.Proxied() || !a.missedNAT() || !a.natIsShown(n) {
			return nil
		}
		if s, addr := offer.Port.Service, a.Conn.To.Addr(); !s.Serves(addr) || slices.Contains(s.ProxiedIPs, addr) {
			return nil
		}
		mappings := a.proxyMappings(n)
		if len(mappings) > 0 && (a.enteredProxyRules() || mappings[0].Rule.Place.Table == "") {
			return nil
		}
		return claim(report.Error, n, natEntrance(a.Host(n), a.Conn.To.Addr().Is6()))
	},
	// A whole nat table without them is suspect, though another backend may have them.
	Inspect: func(s *Scope) (claims []*Claim) {
		for _, n := range s.Entries {
			if shown := s.Host(n).Shows(false); shown.NAT && n.Blind[0]&cluster.NoNAT != 0 && n.Dataplane == nil {
				for _, p := range s.Ports {
					found := claim(report.Warning, n, natEntrance(s.Host(n), false)).as("in these dumps")
					found.Port, found.Undecided = p, true
					claims = append(claims, found)
				}
			}
		}
		return claims
	},
	Tell: func(c *Case) (string, []string) {
		a := c.First()
		if c.Variant != "" {
			return fmt.Sprintf("the dumps of %s have no kube-proxy rules for %s", c.nodes(), c.services()),
				[]string{"Unless they are in a backend that is not shown (nftables, IPVS, the other iptables), kube-proxy is down there or was flushed.", c.proxyState()}
		}
		details := append([]string{c.proxyState()}, flushedByFirewalld(c.Host(a.Node))...)
		if a.endedBy(sim.PortHeld) {
			details = append(details, "kube-proxy's own socket still holds the port, so connections open and then hang.")
		}
		return fmt.Sprintf("%s no kube-proxy rules for %s", c.nodesDo("has", "have"), c.services()), details
	},
	Mend: restartProxy,
	Next: proxyLogs,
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
