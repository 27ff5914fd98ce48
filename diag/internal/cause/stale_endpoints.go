package cause

import (
	"fmt"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/owner"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/path"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var staleEndpoints = Cause{
	ID:    "stale-endpoints",
	Title: "A node's rules disagree with the API about a Service's endpoints",
	Explanation: `kube-proxy rewrites a node's rules within seconds of a change. If it is down, hung or cut off from the API server, the rules go on sending connections to pods that are gone, or go on rejecting them after pods have come. The node looks healthy until the next rollout.

Rules may rightly differ from the list of ready endpoints: for terminating pods, topology hints and traffic policies. So this is reported only if a rule sends to an address that the API does not list at all, or turns away connections that it could serve. If the dumps and the API objects were taken at different times, take both again.`,

	Claim: func(a *Attempt) *Claim {
		offer := a.Conn.Offer
		if !offer.Proxied() {
			return nil
		}
		n, dnat := a.Translation()
		if n != nil && owner.Of(a.Host(n), *dnat) == owner.KubeProxy && isStale(offer.Port, dnat.Packet.Dst) && !dnat.Place.Assumed {
			return staleRule(a.Cluster, n, offer.Port, *dnat, dnat.Packet.Dst)
		}
		if n = a.proxyNode(); !a.turnedAway() || a.Stop.Place.Assumed || !offer.Port.Service.EndpointsKnown ||
			a.wantsLocal() && (!offer.Port.RunsOn(n) || knowsLocalEndpoint(n, offer.Port)) || len(a.proxyMappings(n)) == 0 {
			return nil
		}
		found := claim(report.Error, n, a.quoteStop())
		found.Note = fmt.Sprintf("The rules turn connections to %s away, though the API lists %s.", offer.Name(), endpointList(offer.Port))
		return found
	},
	// A fragment cannot be walked, but it can be compared.
	Inspect: func(s *Scope) (claims []*Claim) {
		for _, n := range s.Entries {
			for i := 0; n.Blind[0]&cluster.NoNAT != 0 && i < len(n.Mappings()); i++ {
				m := &n.Mappings()[i]
				name, named := owner.ServiceOf(m)
				for _, p := range s.Ports {
					if named && m.To.IsValid() && name == (owner.ServicePort{Namespace: p.Service.Namespace, Name: p.Service.Name, Port: p.Name}) && isStale(p, m.To) {
						found := staleRule(s.Cluster, n, p, m.Rule, m.To)
						found.Severity, found.Undecided = report.Warning, true
						claims = append(claims, found)
					}
				}
			}
		}
		return claims
	},
	Tell: func(c *Case) (string, []string) {
		return fmt.Sprintf("the rules on %s are out of date for %s", c.nodes(), c.services()), append(c.notes(), c.proxyState())
	},
	Mend: restartProxy,
	Next: proxyLogs,
}

func isStale(p *cluster.Port, to netip.AddrPort) bool {
	if e := p.Endpoint(to); e != nil {
		return e.Gone
	}
	return p.Service.EndpointsKnown
}

func staleRule(c *cluster.Cluster, n *cluster.Node, p *cluster.Port, rule packet.Step, to netip.AddrPort) *Claim {
	found := claim(report.Error, n, path.Quote(rule)).certain()
	found.Port, found.Note = p, fmt.Sprintf("They send %s to %s; the API lists %s.", p.Service, to, endpointList(p))
	if e := p.Endpoint(to); e != nil {
		found.Note = fmt.Sprintf("They send %s to %s, which no pod in the list has.", p.Service, to)
	}
	if other := c.PodAt(to.Addr()); other != nil && other.Name != "" {
		found.Note += fmt.Sprintf(" That address is now %s's.", other)
	}
	return found
}

func endpointList(p *cluster.Port) string {
	var addrs []string
	for _, e := range p.Endpoints {
		if e.Serving {
			addrs = append(addrs, e.Addr.String())
		}
	}
	return list(addrs)
}
