package cause

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/path"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var proxyRulesMissing = Cause{
	ID:    "proxy-rules-missing",
	Title: "A node has no rules for the Service: kube-proxy is down, failing, or was flushed",
	Explanation: `A node port is a NAT rule, not a socket. Without the rule the node refuses the connection, and connections to the cluster IP leave by the default route. kube-proxy up to 1.23 holds the port open as well, so there the handshake succeeds and nothing follows.

Either kube-proxy does not run on the node, cannot reach the API server or fails to load its rules; or something flushed them and it has not written them again. Its log tells which.`,

	Claim: func(a *Attempt) *Claim {
		offer, n := a.Conn.Offer, a.proxyNode()
		if !offer.Proxied() || !a.missedNAT() || !a.natIsShown(n) || !offer.Port.Service.Serves(a.Conn.To.Addr()) || a.sidestep() != nil ||
			slices.Contains(offer.Port.Service.ProxiedIPs, a.Conn.To.Addr()) {
			return nil
		}
		mappings := a.proxyMappings(n)
		if len(mappings) > 0 && (a.enteredProxyRules() || mappings[0].Rule.Place.Table == "") {
			return nil
		}
		return claim(report.Error, n, a.missingEvidence(n))
	},
	Tell: func(c *Case) (string, []string) {
		a := c.First()
		details := append([]string{c.proxyState()}, flushedByFirewalld(c.Host(a.Node))...)
		if a.endedBy(path.PortHeld) {
			details = append(details, "kube-proxy's own socket still holds the port, so connections open and then hang.")
		}
		return fmt.Sprintf("%s no kube-proxy rules for %s", c.nodesDo("has", "have"), c.services()), details
	},
	Mend: restartProxy,
	Next: proxyLogs,
}

// missingEvidence quotes the chain that should have led to the rule.
func (a *Attempt) missingEvidence(n *cluster.Node) report.Evidence {
	for _, chain := range a.Host(n).Chains(func(p packet.Place) bool {
		return p.Table == "nat" && p.Chain == "PREROUTING" && (p.Family == packet.IPv6) == a.Conn.To.Addr().Is6()
	}) {
		return path.Quote(chain.Policy)
	}
	return report.Evidence{}
}
