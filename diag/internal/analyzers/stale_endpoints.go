package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var staleEndpoints = analysis.Analyzer{
	ID:           "stale-endpoints",
	Transient:    true,
	CheckPath:    checkStaleEndpoints,
	HoldsFor:     analysis.SameDNAT,
	CheckCluster: checkEndpointsInFragments,
	Describe:     describeStaleEndpoints,
	SuggestFixes: suggestProxyRestart,
	Next:         showProxyLogs,
}

// checkStaleEndpoints reports kube-proxy rules that disagree with the API's endpoints.
func checkStaleEndpoints(pass *analysis.Pass) *analysis.Diagnostic {
	switch {
	case !pass.Conn.Frontend.Proxied():
		return nil
	case pass.Translated():
		return checkStaleDNAT(pass)
	}
	return checkStaleRefusal(pass)
}

// checkStaleDNAT reports a rule that sends the connection to a former endpoint.
func checkStaleDNAT(pass *analysis.Pass) *analysis.Diagnostic {
	n, dnat := pass.Path.Translation()
	if dnat.Place.Assumed || platform.OwnerOfRule(pass.Cluster.Host(n), *dnat) != platform.KubeProxy {
		return nil
	}
	port := pass.Conn.Frontend.Port
	to := dnat.Packet.Dst
	// A pod may be unready for a moment and do no harm, so it counts only if it refuses the connection.
	endpoint := port.Endpoint(to)
	unreadyAndClosed := endpoint != nil && !endpoint.Serving && pass.EndedBy(packet.PortClosed)
	if !isStale(port, to) && !unreadyAndClosed {
		return nil
	}
	return staleRule(pass.Cluster, n, port, *dnat, to)
}

// checkStaleRefusal reports a rule that refuses the connection although there is an endpoint for it.
func checkStaleRefusal(pass *analysis.Pass) *analysis.Diagnostic {
	frontend := pass.Conn.Frontend
	port := frontend.Port
	if !pass.RefusedByProxy() || pass.Path.Stop.Place.Assumed || !port.Service.EndpointsKnown {
		return nil
	}
	n := pass.ProxyNode()
	if pass.HasLocalPolicy() {
		if !port.RunsOn(n) || knowsLocalEndpoint(pass.Cluster, n, port) {
			return nil // localPolicy or proxyNodeName reports that
		}
	}
	if len(pass.ProxyMappings(n)) == 0 { // tested last, as it is slow on a large node
		return nil
	}
	d := analysis.New(report.Error, n, pass.QuoteStop())
	d.Note = fmt.Sprintf("The rules turn connections to %s away, though the API lists %s.", frontend.Name(), listEndpoints(port))
	return d
}

// checkEndpointsInFragments compares rules with endpoints, where too few rules are shown to simulate them.
func checkEndpointsInFragments(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, n := range scope.Entries {
		for _, m := range fragmentMappings(c.State(n)) {
			ruleIsFor, named := platform.ServiceOf(&m)
			if !named || !m.To.IsValid() {
				continue
			}
			for _, port := range scope.Ports {
				name := platform.ServicePort{Namespace: port.Service.Namespace, Name: port.Service.Name, Port: port.Name}
				if name == ruleIsFor && isStale(port, m.To) {
					found = append(found, staleRule(c, n, port, m.Rule, m.To).AsSuspicion())
				}
			}
		}
	}
	return found
}

func describeStaleEndpoints(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("the rules on %s are out of date for %s", group.NodeList(), group.ServiceList())
	return summary, append(group.Notes(), describeProxyPod(group))
}

// fragmentMappings returns what a node's rules do with ports, if too few of them
// are shown to simulate. Otherwise it returns nil.
func fragmentMappings(state *cluster.NodeState) []rules.Mapping {
	if state.RuleGaps[0]&cluster.NATUnknown == 0 {
		return nil
	}
	return state.Mappings()
}

// isStale reports whether the API objects show that an address is no longer an endpoint of the port.
func isStale(port *cluster.Port, to netip.AddrPort) bool {
	if endpoint := port.Endpoint(to); endpoint != nil {
		return endpoint.Gone
	}
	return port.Service.EndpointsKnown
}

// staleRule reports a rule that sends a port's connections to an address that should get none.
func staleRule(c *cluster.Cluster, n *cluster.Node, port *cluster.Port, rule packet.Step, to netip.AddrPort) *analysis.Diagnostic {
	d := analysis.New(report.Error, n, sim.Quote(rule)).AsCertain()
	d.Port = port
	endpoint := port.Endpoint(to)
	switch {
	case endpoint == nil:
		d.Note = fmt.Sprintf("They send %s to what is no endpoint; the API lists %s.", port.Service, listEndpoints(port))
		pod := c.PodAt(to.Addr())
		isBackend := slices.ContainsFunc(port.Endpoints, func(e cluster.Endpoint) bool { return e.Pod == pod })
		if pod != nil && pod.Name != "" && !isBackend {
			d.Note += fmt.Sprintf(" %s is now the address of %s.", to.Addr(), pod)
		}
	case endpoint.Gone:
		d.Note = fmt.Sprintf("They send %s to %s, which no pod in the list has.", port.Service, to)
	default:
		d.Note = fmt.Sprintf("They send %s to %s, which the API lists as not ready.", port.Service, to)
	}
	return d
}

// listEndpoints names the addresses of a port's serving endpoints.
func listEndpoints(port *cluster.Port) string {
	var addrs []string
	for _, endpoint := range port.Endpoints {
		if endpoint.Serving {
			addrs = append(addrs, endpoint.Addr.String())
		}
	}
	return analysis.List(addrs)
}
