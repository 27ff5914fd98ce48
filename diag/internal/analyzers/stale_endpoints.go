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
	ID: "stale-endpoints",

	Transient: true,
	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		frontend := pass.Conn.Frontend
		if !frontend.Proxied() {
			return nil
		}
		if n, dnat := pass.Path.Translation(); n != nil {
			if dnat.Place.Assumed || platform.OwnerOfRule(pass.Cluster.Host(n), *dnat) != platform.KubeProxy {
				return nil
			}
			// A pod that is not ready may be so for a moment only, and do no harm.
			e := frontend.Port.Endpoint(dnat.Packet.Dst)
			if isStale(frontend.Port, dnat.Packet.Dst) || e != nil && !e.Serving && pass.EndedBy(packet.PortClosed) {
				return staleRule(pass.Cluster, n, frontend.Port, *dnat, dnat.Packet.Dst)
			}
			return nil
		}
		n := pass.ProxyNode()
		if !pass.RefusedByProxy() || pass.Path.Stop.Place.Assumed || !frontend.Port.Service.EndpointsKnown {
			return nil
		}
		if pass.HasLocalPolicy() && (!frontend.Port.RunsOn(n) || knowsLocalEndpoint(pass.Cluster, n, frontend.Port)) {
			return nil
		}
		if len(pass.ProxyMappings(n)) == 0 { // last, as it is slow on a large node
			return nil
		}
		diagnostic := analysis.New(report.Error, n, pass.QuoteStop())
		diagnostic.Note = fmt.Sprintf("The rules turn connections to %s away, though the API lists %s.", frontend.Name(), endpointList(frontend.Port))
		return diagnostic
	},
	// A fragment cannot be walked, but it can be compared.
	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, n := range scope.Entries {
			for _, m := range fragmentMappings(scope.Cluster.State(n)) {
				name, named := platform.ServiceOf(&m)
				for _, p := range scope.Ports {
					if named && m.To.IsValid() && name == (platform.ServicePort{Namespace: p.Service.Namespace, Name: p.Service.Name, Port: p.Name}) && isStale(p, m.To) {
						claims = append(claims, staleRule(scope.Cluster, n, p, m.Rule, m.To).AsSuspicion())
					}
				}
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("the rules on %s are out of date for %s", group.NodeList(), group.ServiceList()), append(group.Notes(), proxyState(group))
	},
	SuggestFixes: restartProxy,
	Next:         proxyLogs,
}

// fragmentMappings returns what a node's rules do with ports, if too few of them
// are shown to walk through.
func fragmentMappings(state *cluster.NodeState) []rules.Mapping {
	if state.RuleGaps[0]&cluster.NATUnknown == 0 {
		return nil
	}
	return state.Mappings()
}

func isStale(p *cluster.Port, to netip.AddrPort) bool {
	if e := p.Endpoint(to); e != nil {
		return e.Gone
	}
	return p.Service.EndpointsKnown
}

func staleRule(c *cluster.Cluster, n *cluster.Node, p *cluster.Port, rule packet.Step, to netip.AddrPort) *analysis.Diagnostic {
	diagnostic := analysis.New(report.Error, n, sim.Quote(rule)).AsCertain()
	diagnostic.Port, diagnostic.Note = p, fmt.Sprintf("They send %s to what is no endpoint; the API lists %s.", p.Service, endpointList(p))
	switch e, other := p.Endpoint(to), c.PodAt(to.Addr()); {
	case e != nil && e.Gone:
		diagnostic.Note = fmt.Sprintf("They send %s to %s, which no pod in the list has.", p.Service, to)
	case e != nil:
		diagnostic.Note = fmt.Sprintf("They send %s to %s, which the API lists as not ready.", p.Service, to)
	case other != nil && other.Name != "" && !slices.ContainsFunc(p.Endpoints, func(e cluster.Endpoint) bool { return e.Pod == other }):
		diagnostic.Note += fmt.Sprintf(" %s is now the address of %s.", to.Addr(), other)
	}
	return diagnostic
}

func endpointList(p *cluster.Port) string {
	var addrs []string
	for _, e := range p.Endpoints {
		if e.Serving {
			addrs = append(addrs, e.Addr.String())
		}
	}
	return analysis.List(addrs)
}
