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
	ID:        "address-not-served",
	CheckPath: checkAddressNotServed,
	Describe:  describeAddressNotServed,
	Next:      showNodePortAddresses,
}

// The variants of addressNotServed. With neither, nodePortAddresses leaves the address out.
const (
	loopbackAddress = "loopback"
	otherIPFamily   = "family"
)

// checkAddressNotServed reports a node port that is dialled on an address where kube-proxy does not serve it.
func checkAddressNotServed(pass *analysis.Pass) *analysis.Diagnostic {
	frontend := pass.Conn.Frontend
	if frontend.Kind != cluster.NodePort || pass.Path.Stop == nil {
		return nil
	}
	n := pass.ProxyNode()
	addr := pass.Conn.To.Addr()
	if addr.IsLoopback() && pass.EndedBy(packet.Martian) {
		return analysis.New(report.Info, n, pass.QuoteStop()).As(loopbackAddress)
	}
	if !pass.MissedNAT() || pass.RefusedByProxy() {
		return nil
	}
	mappings := pass.ProxyMappings(n)
	hasFamily := frontend.Port.Service.Serves(addr)
	rulesMissing := len(mappings) == 0 && hasFamily
	servedHere := slices.ContainsFunc(mappings, func(m rules.Mapping) bool { return m.Addr == addr })
	if rulesMissing || servedHere {
		return nil
	}
	d := analysis.New(report.Info, n, quoteNodePortsRule(pass, n, mappings))
	if pass.Conn.WorkedBefore {
		d.Severity = report.Error
	}
	switch {
	case !hasFamily:
		d.Variant = otherIPFamily
	case addr.IsLoopback():
		d.Variant = loopbackAddress
	case addr == n.Addr(addr):
		d.Severity = report.Error
	}
	return d
}

func describeAddressNotServed(group *analysis.Group) (string, []string) {
	first := group.First()
	to := first.Pass.Conn.To
	if group.Variant == otherIPFamily {
		summary := fmt.Sprintf("%s no node port in the IP family of %s", group.ServicesDo("has", "have"), to.Addr())
		return summary, []string{"For both families, set ipFamilyPolicy: PreferDualStack in a dual-stack cluster."}
	}
	where := to.Addr().String()
	useInstead := fmt.Sprintf("Use %s instead.", netip.AddrPortFrom(first.Node.Addrs[0], to.Port()))
	var why string
	switch {
	case group.Variant == loopbackAddress:
		why = "Only iptables mode serves 127.0.0.1, and only if nodePortAddresses allows it; " +
			"no sysctl changes that for the other modes. " + useInstead
	case group.Severity == report.Error && !first.Pass.Conn.WorkedBefore:
		why = "Its nodePortAddresses leaves out the address in the Node's status, " +
			"which is the one that clients and load balancers use."
		if len(group.Nodes) > 1 {
			where = "the nodes' own addresses"
		}
	default:
		why = "Its nodePortAddresses leaves that address out; in nftables mode the default is the primary address only. " + useInstead
	}
	return fmt.Sprintf("kube-proxy on %s serves no node ports on %s", group.NodeList(), where), []string{why}
}

// showNodePortAddresses proposes a look at kube-proxy's setting, where that is the cause.
func showNodePortAddresses(group *analysis.Group) []report.Command {
	if group.Variant != "" {
		return nil
	}
	return onKubectl("kubectl -n kube-system get configmap kube-proxy -o yaml | grep -A3 nodePortAddresses")
}

// quoteNodePortsRule quotes the rule that says on which addresses node ports are served.
func quoteNodePortsRule(pass *analysis.Pass, n *cluster.Node, mappings []rules.Mapping) report.Evidence {
	isServicesChain := func(p packet.Place) bool {
		inIPTables := p.Chain == platform.ServicesChain && p.Table == "nat"
		inNFTables := p.Chain == platform.ServicesChainNFT
		sameFamily := (p.Family == packet.IPv6) == pass.Conn.To.Addr().Is6()
		return sameFamily && (inIPTables || inNFTables)
	}
	for _, chain := range pass.Cluster.Host(n).Chains(isServicesChain) {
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
