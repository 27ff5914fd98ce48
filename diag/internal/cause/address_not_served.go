package cause

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var addressNotServed = Cause{
	ID:    "address-not-served",
	Title: "kube-proxy serves no node ports on that address",
	Explanation: `kube-proxy's ´nodePortAddresses´ says on which of a node's addresses it serves node ports. In iptables mode the default is all of them, 127.0.0.1 included. In nftables mode it is the node's primary address only. In nftables and IPVS mode, and for IPv6, loopback is never served. A Service also has node ports only in its own ´ipFamilies´.

Use the address in the Node's status, or widen ´nodePortAddresses´ in the ConfigMap kube-system/kube-proxy and restart kube-proxy. This is an error if the node's primary address is the one left out.`,

	Claim: func(a *Attempt) *Claim {
		offer, n, addr := a.Conn.Offer, a.proxyNode(), a.Conn.To.Addr()
		if offer.Kind != cluster.NodePort || a.Stop == nil {
			return nil
		}
		if addr.IsLoopback() && a.endedBy(packet.Martian) {
			return claim(report.Info, n, a.quoteStop()).as("loopback")
		}
		if !a.missedNAT() || a.turnedAway() {
			return nil
		}
		mappings := a.proxyMappings(n)
		hasNoRules := len(mappings) == 0 && offer.Port.Service.Serves(addr)
		servedHere := slices.ContainsFunc(mappings, func(m rules.Mapping) bool { return m.Addr == addr })
		if hasNoRules || servedHere {
			return nil
		}
		found := claim(report.Info, n, a.addressCondition(n, mappings))
		switch {
		case !offer.Port.Service.Serves(addr):
			return found.as("family")
		case addr.IsLoopback():
			return found.as("loopback")
		case addr == n.Addr(addr):
			found.Severity = report.Error
		}
		return found
	},
	Tell: func(c *Case) (string, []string) {
		a := c.First()
		addr := a.Conn.To.Addr()
		use := fmt.Sprintf("Use %s instead.", netip.AddrPortFrom(a.Node.Addrs[0], a.Conn.To.Port()))
		switch {
		case c.Variant == "family":
			return fmt.Sprintf("%s no node port in the IP family of %s", c.servicesDo("has", "have"), addr),
				[]string{"For both families, set ipFamilyPolicy: PreferDualStack in a dual-stack cluster."}
		case c.Variant == "loopback":
			return fmt.Sprintf("kube-proxy on %s serves no node ports on %s", c.nodes(), addr),
				[]string{"Only iptables mode serves 127.0.0.1, and only if nodePortAddresses allows it; no sysctl changes that for the other modes. " + use}
		case c.Severity == report.Error:
			where := addr.String()
			if len(c.Nodes) > 1 {
				where = "the nodes' own addresses"
			}
			return fmt.Sprintf("kube-proxy on %s serves no node ports on %s", c.nodes(), where),
				[]string{"Its nodePortAddresses leaves out the address in the Node's status, which is the one that clients and load balancers use."}
		}
		return fmt.Sprintf("kube-proxy on %s serves no node ports on %s", c.nodes(), addr),
			[]string{"Its nodePortAddresses leaves that address out; in nftables mode the default is the primary address only. " + use}
	},
	Next: func(c *Case) []report.Command {
		if c.Variant != "" {
			return nil
		}
		return onKubectl("kubectl -n kube-system get configmap kube-proxy -o yaml | grep -A3 nodePortAddresses")
	},
}

// addressCondition quotes the rule that says where node ports are served.
func (a *Attempt) addressCondition(n *cluster.Node, mappings []rules.Mapping) report.Evidence {
	for _, chain := range a.Host(n).Chains(func(p packet.Place) bool {
		return (p.Chain == platform.ServicesChain && p.Table == "nat" || p.Chain == platform.ServicesChainNFT) && (p.Family == packet.IPv6) == a.Conn.To.Addr().Is6()
	}) {
		for _, rule := range chain.Rules() {
			if strings.Contains(rule.Text, platform.NodePortsChain) || strings.Contains(rule.Text, platform.NodePortsMapNFT) {
				return sim.Quote(rule)
			}
		}
	}
	if len(mappings) > 0 {
		return sim.Quote(mappings[0].Rule)
	}
	return report.Evidence{}
}
