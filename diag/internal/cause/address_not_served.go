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

var addressNotServed = Analyzer{
	ID:    "address-not-served",
	Title: "kube-proxy serves no node ports on that address",
	Explanation: `kube-proxy's ´nodePortAddresses´ says on which of a node's addresses it serves node ports. In iptables mode the default is all of them, 127.0.0.1 included. In nftables mode it is the node's primary address only. In nftables and IPVS mode, and for IPv6, loopback is never served. A Service also has node ports only in its own ´ipFamilies´.

Use the address in the Node's status, or widen ´nodePortAddresses´ in the ConfigMap kube-system/kube-proxy and restart kube-proxy. This is an error if the node's primary address is the one left out.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		frontend, n, addr := pass.Conn.Frontend, pass.proxyNode(), pass.Conn.To.Addr()
		if frontend.Kind != cluster.NodePort || pass.Stop == nil {
			return nil
		}
		if addr.IsLoopback() && pass.endedBy(packet.Martian) {
			return newDiagnostic(report.Info, n, pass.quoteStop()).as("loopback")
		}
		if !pass.missedNAT() || pass.turnedAway() {
			return nil
		}
		mappings := pass.proxyMappings(n)
		hasNoRules := len(mappings) == 0 && frontend.Port.Service.Serves(addr)
		servedHere := slices.ContainsFunc(mappings, func(m rules.Mapping) bool { return m.Addr == addr })
		if hasNoRules || servedHere {
			return nil
		}
		diagnostic := newDiagnostic(report.Info, n, pass.addressCondition(n, mappings))
		switch {
		case !frontend.Port.Service.Serves(addr):
			return diagnostic.as("family")
		case addr.IsLoopback():
			return diagnostic.as("loopback")
		case addr == n.Addr(addr):
			diagnostic.Severity = report.Error
		}
		return diagnostic
	},
	Describe: func(group *Group) (string, []string) {
		a := group.First()
		addr := a.Conn.To.Addr()
		use := fmt.Sprintf("Use %s instead.", netip.AddrPortFrom(a.Node.Addrs[0], a.Conn.To.Port()))
		switch {
		case group.Variant == "family":
			return fmt.Sprintf("%s no node port in the IP family of %s", group.servicesDo("has", "have"), addr),
				[]string{"For both families, set ipFamilyPolicy: PreferDualStack in a dual-stack cluster."}
		case group.Variant == "loopback":
			return fmt.Sprintf("kube-proxy on %s serves no node ports on %s", group.nodes(), addr),
				[]string{"Only iptables mode serves 127.0.0.1, and only if nodePortAddresses allows it; no sysctl changes that for the other modes. " + use}
		case group.Severity == report.Error:
			where := addr.String()
			if len(group.Nodes) > 1 {
				where = "the nodes' own addresses"
			}
			return fmt.Sprintf("kube-proxy on %s serves no node ports on %s", group.nodes(), where),
				[]string{"Its nodePortAddresses leaves out the address in the Node's status, which is the one that clients and load balancers use."}
		}
		return fmt.Sprintf("kube-proxy on %s serves no node ports on %s", group.nodes(), addr),
			[]string{"Its nodePortAddresses leaves that address out; in nftables mode the default is the primary address only. " + use}
	},
	Next: func(group *Group) []report.Command {
		if group.Variant != "" {
			return nil
		}
		return onKubectl("kubectl -n kube-system get configmap kube-proxy -o yaml | grep -A3 nodePortAddresses")
	},
}

// addressCondition quotes the rule that says where node ports are served.
func (pass *Pass) addressCondition(n *cluster.Node, mappings []rules.Mapping) report.Evidence {
	for _, chain := range pass.Host(n).Chains(func(p packet.Place) bool {
		return (p.Chain == platform.ServicesChain && p.Table == "nat" || p.Chain == platform.ServicesChainNFT) && (p.Family == packet.IPv6) == pass.Conn.To.Addr().Is6()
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
