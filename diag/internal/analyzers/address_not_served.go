package analyzers

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var addressNotServed = analysis.Analyzer{
	ID: "address-not-served",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		frontend, n, addr := pass.Conn.Frontend, pass.ProxyNode(), pass.Conn.To.Addr()
		if frontend.Kind != cluster.NodePort || pass.Path.Stop == nil {
			return nil
		}
		if addr.IsLoopback() && pass.EndedBy(packet.Martian) {
			return analysis.New(report.Info, n, pass.QuoteStop()).As("loopback")
		}
		if !pass.MissedNAT() || pass.RefusedByProxy() {
			return nil
		}
		mappings := pass.ProxyMappings(n)
		hasNoRules := len(mappings) == 0 && frontend.Port.Service.Serves(addr)
		servedHere := slices.ContainsFunc(mappings, func(m rules.Mapping) bool { return m.Addr == addr })
		if hasNoRules || servedHere {
			return nil
		}
		diagnostic := analysis.New(report.Info, n, addressCondition(pass, n, mappings))
		switch {
		case !frontend.Port.Service.Serves(addr):
			return diagnostic.As("family")
		case addr.IsLoopback():
			return diagnostic.As("loopback")
		case addr == n.Addr(addr):
			diagnostic.Severity = report.Error
		}
		return diagnostic
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a := group.First()
		addr := a.Pass.Conn.To.Addr()
		use := fmt.Sprintf("Use %s instead.", netip.AddrPortFrom(a.Node.Addrs[0], a.Pass.Conn.To.Port()))
		switch {
		case group.Variant == "family":
			return fmt.Sprintf("%s no node port in the IP family of %s", group.ServicesDo("has", "have"), addr),
				[]string{"For both families, set ipFamilyPolicy: PreferDualStack in a dual-stack cluster."}
		case group.Variant == "loopback":
			return fmt.Sprintf("kube-proxy on %s serves no node ports on %s", group.NodeList(), addr),
				[]string{"Only iptables mode serves 127.0.0.1, and only if nodePortAddresses allows it; no sysctl changes that for the other modes. " + use}
		case group.Severity == report.Error:
			where := addr.String()
			if len(group.Nodes) > 1 {
				where = "the nodes' own addresses"
			}
			return fmt.Sprintf("kube-proxy on %s serves no node ports on %s", group.NodeList(), where),
				[]string{"Its nodePortAddresses leaves out the address in the Node's status, which is the one that clients and load balancers use."}
		}
		return fmt.Sprintf("kube-proxy on %s serves no node ports on %s", group.NodeList(), addr),
			[]string{"Its nodePortAddresses leaves that address out; in nftables mode the default is the primary address only. " + use}
	},
	Next: func(group *analysis.Group) []report.Command {
		if group.Variant != "" {
			return nil
		}
		return onKubectl("kubectl -n kube-system get configmap kube-proxy -o yaml | grep -A3 nodePortAddresses")
	},
}

// addressCondition quotes the rule that says where node ports are served.
func addressCondition(pass *analysis.Pass, n *cluster.Node, mappings []rules.Mapping) report.Evidence {
	for _, chain := range pass.Cluster.Host(n).Chains(func(p packet.Place) bool {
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
