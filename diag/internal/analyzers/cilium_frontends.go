package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cilium"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file has the analyzers for an address and port that Cilium does not serve.

var ciliumFrontendMissing = analysis.Analyzer{
	ID:           "proxy-rules-missing",
	Transient:    true,
	CheckPath:    checkCiliumFrontendMissing,
	Describe:     describeCiliumFrontendMissing,
	SuggestFixes: suggestAgentRestart,
	Next:         showAgentLog,
}

// checkCiliumFrontendMissing reports a port that a whole listing has no row for.
func checkCiliumFrontendMissing(pass *analysis.Pass) *analysis.Diagnostic {
	v := viewInCilium(pass)
	if v == nil || !v.usesOuterFrontend() || slices.Contains(v.port.Service.ProxiedIPs, pass.Conn.To.Addr()) {
		return nil
	}
	lacksIt := func(l *cilium.Listing) bool { return l.Whole && len(v.rowsIn(l)) == 0 }
	i := slices.IndexFunc(v.listings, func(l *cilium.Listing) bool { return lacksIt(l) && !v.mayBeCut(l) })
	if i < 0 {
		i = slices.IndexFunc(v.listings, lacksIt)
	}
	if i < 0 || !ciliumServesNodePorts(v.node.Cilium()) {
		return nil
	}
	kind := pass.Conn.Frontend.Kind
	byHostPort := kind == cluster.LoadBalancer && v.port.Service.LoadBalancer == platform.ServiceLB
	if byHostPort || kind == cluster.ExternalIP {
		return nil // Cilium may serve node ports with external IPs switched off
	}
	listing := paraphrase(v.listings[i].Source, fmt.Sprintf("Cilium's listing on %s: no frontend for %s", v.node.Name, pass.Conn.To))
	return v.unlessCut(v.listings[i], v.unlessProxyServes(analysis.New(report.Error, v.node, listing)))
}

// unlessProxyServes returns nil if kube-proxy has rules on the node, as they take what Cilium lets pass.
// The diagnostic is certain only if it is known to have none.
func (v *ciliumView) unlessProxyServes(d *analysis.Diagnostic) *analysis.Diagnostic {
	c := v.cluster
	state, ipv6 := c.State(v.node), v.conn.To.Addr().Is6()
	if state.HasProxyRules(ipv6) {
		return nil
	}
	hasNoProxy := c.LacksKubeProxy() || state.Own.Shows(ipv6).AllBackends
	d.Certain = hasNoProxy && !v.mayHideAnnotations()
	return d
}

func describeCiliumFrontendMissing(group *analysis.Group) (string, []string) {
	return fmt.Sprintf("Cilium on %s has no frontend for %s", group.NodeList(), group.ServiceList()),
		append(group.Notes(), "Its agent serves Services there, and does not list this one. Its log should say why.")
}

var ciliumAddressNotServed = analysis.Analyzer{
	ID:        "address-not-served",
	CheckPath: checkCiliumAddressNotServed,
	Describe:  describeCiliumAddressNotServed,
}

// checkCiliumAddressNotServed reports a node port that a listing has only on other addresses of the node.
func checkCiliumAddressNotServed(pass *analysis.Pass) *analysis.Diagnostic {
	v := viewInCilium(pass)
	if v == nil {
		return nil
	}
	for _, listing := range v.listings {
		rows := v.servedElsewhere(listing)
		if len(rows) == 0 {
			continue
		}
		d := analysis.New(report.Error, v.node, quoteLine(rows[0].Line))
		if status := v.node.Cilium().Status; status != nil {
			d.Evidence = append(d.Evidence, quoteLine(status.DevicesLine))
		}
		d.Note = fmt.Sprintf("On %s it serves %s, and not %s.", v.node.Name, rows[0].Addr.Addr(), pass.Conn.To.Addr())
		return v.unlessCut(listing, v.unlessProxyServes(d))
	}
	return nil
}

func describeCiliumAddressNotServed(group *analysis.Group) (string, []string) {
	const advice = "By default Cilium serves one address of each link that it has picked. " +
		"Add the link to devices, or the address to nodeport-addresses (from 1.16), and restart the agent."
	return fmt.Sprintf("Cilium on %s serves no node ports on the address dialled", group.NodeList()), append(group.Notes(), advice)
}

var nobodyServesNodePorts = analysis.Analyzer{
	ID:        "proxy-rules-missing",
	CheckPath: checkNobodyServesNodePorts,
	Describe:  describeNobodyServesNodePorts,
}

// checkNobodyServesNodePorts reports a data plane that leaves node ports to kube-proxy, in a cluster that has none.
func checkNobodyServesNodePorts(pass *analysis.Pass) *analysis.Diagnostic {
	c, conn, n := pass.Cluster, pass.Conn, pass.ProxyNode()
	if n == nil || !conn.From.IsOutside() || !conn.Frontend.Proxied() || conn.Frontend.Kind == cluster.ClusterIP {
		return nil
	}
	state, ipv6 := c.State(n), conn.To.Addr().Is6()
	if state.Dataplane == nil || !state.Dataplane.BesideProxy || state.HasProxyRules(ipv6) || !c.LacksKubeProxy() {
		return nil
	}
	d := analysis.New(report.Error, n, quoteWhoServes(c, n), quoteNATPrerouting(state.Own, ipv6))
	// kube-proxy may run outside any pod, so only the node's rules prove that it does not.
	d.Certain = state.Own.Shows(ipv6).NAT && !hintsAtOtherBackend(state.Own)
	return d
}

// quoteWhoServes quotes what says that a node's data plane leaves node ports to kube-proxy.
func quoteWhoServes(c *cluster.Cluster, n *cluster.Node) report.Evidence {
	if agent := n.Cilium(); agent != nil && agent.Status != nil && agent.Status.NodePort == cilium.Disabled {
		return quoteLine(agent.Status.NodePortLine)
	}
	setting := c.State(n).Dataplane.ReplacesProxy[0]
	for _, configMap := range c.Objects.ConfigMaps {
		if configMap.Name == setting.ConfigMap {
			return quoteObject(c, configMap, "ConfigMap "+setting.ConfigMap+": "+setting.Name()+" is off")
		}
	}
	return report.Evidence{}
}

func describeNobodyServesNodePorts(group *analysis.Group) (string, []string) {
	dataplane := group.Cluster.State(group.Nodes[0]).Dataplane
	setting := dataplane.ReplacesProxy[0]
	return fmt.Sprintf("nothing serves node ports on %s: %s leaves them to kube-proxy, which has no pod", group.NodeList(), dataplane.Plugin),
		[]string{fmt.Sprintf("Either turn on %s (in the ConfigMap %s, or where that comes from) and restart %s's agents, or install kube-proxy. "+
			"Without kube-proxy the agents also need the API server's own address.", setting.Name(), setting.ConfigMap, dataplane.Plugin)}
}
