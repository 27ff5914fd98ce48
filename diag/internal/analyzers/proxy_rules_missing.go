package analyzers

import (
	"fmt"
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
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

// The variants of proxyRulesMissing that are only suspicions.
const (
	// The rules may be in a backend that is not shown.
	notInDumps = "not-in-dumps"
	// Other nodes have them, but a data plane may make them needless.
	unlikeOtherNodes = "unlike-other-nodes"
)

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
	c := scope.Cluster
	anyHasRules := sync.OnceValue(func() bool {
		return slices.ContainsFunc(c.Nodes, func(n *cluster.Node) bool { return c.State(n).HasProxyRules(false) })
	})
	for _, n := range scope.Entries {
		state := c.State(n)
		dataplane := state.Dataplane
		leftToProxy := dataplane != nil && dataplane.BesideProxy && !c.LacksKubeProxy()
		needsProxy := dataplane == nil || leftToProxy
		var variant string
		switch {
		case !state.Own.Shows(false).NAT || hintsAtOtherBackend(state.Own):
			continue
		case needsProxy && state.RuleGaps[0]&cluster.NATUnknown != 0:
			variant = notInDumps
		case mayLeaveNodePortsToProxy(c, n) && !state.HasProxyRules(false) && anyHasRules():
			variant = unlikeOtherNodes
		default:
			continue
		}
		for _, port := range scope.Ports {
			d := analysis.New(report.Warning, n, quoteNATPrerouting(state.Own, false)).As(variant).AsSuspicion()
			d.Port = port
			found = append(found, d)
		}
	}
	return found
}

// hintsAtOtherBackend reports whether the dumps themselves point at rules that they do not show.
func hintsAtOtherBackend(host *rules.Host) bool {
	shown := host.Shows(false)
	ipvsChains := host.Chains(func(p packet.Place) bool { return p.Chain == platform.IPVSNodePortChain })
	ipvsNotShown := len(ipvsChains) > 0 && !shown.IPVS
	return ipvsNotShown || shown.LegacyHint.File != ""
}

// mayLeaveNodePortsToProxy reports whether the input does not say who serves the node ports beside a node's data plane.
func mayLeaveNodePortsToProxy(c *cluster.Cluster, n *cluster.Node) bool {
	dataplane := c.State(n).Dataplane
	if dataplane == nil || dataplane.BesideProxy || ciliumServesNodePorts(n.Cilium()) {
		return false
	}
	return slices.ContainsFunc(dataplane.ReplacesProxy, func(setting platform.Setting) bool {
		_, shown := setting.In(c.Objects.ConfigMaps)
		return !shown
	})
}

func describeProxyRulesMissing(group *analysis.Group) (string, []string) {
	dataplane := group.Cluster.State(group.Nodes[0]).Dataplane
	if group.Variant == unlikeOtherNodes {
		why := fmt.Sprintf("Unless %s is set to replace kube-proxy (%s), node ports are closed there.",
			dataplane.Plugin, dataplane.ReplacesProxy[0].Name())
		return group.NodesDo("has", "have") + " no kube-proxy rules, though other nodes do", []string{why, describeProxyPod(group)}
	}
	if group.Variant == notInDumps {
		const why = "Unless they are in a backend that is not shown (nftables, IPVS, the other iptables), " +
			"kube-proxy is down there or was flushed."
		summary := fmt.Sprintf("the dumps of %s have no kube-proxy rules for %s", group.NodeList(), group.ServiceList())
		return summary, []string{why, describeProxyPod(group)}
	}
	first := group.First()
	details := append([]string{describeProxyPod(group)}, flushedByFirewalld(group.Cluster.Host(first.Node))...)
	if dataplane != nil {
		details = append(details, dataplane.Plugin.Name+" is set to leave node ports to kube-proxy.")
	}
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
