package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var replyDiverted = analysis.Analyzer{
	ID:           "reply-diverted",
	CheckPath:    checkReplyDiverted,
	CheckCluster: checkRepliesToDistantClients,
	Describe:     describeReplyDiverted,
	Next: func(group *analysis.Group) []report.Command {
		return []report.Command{{Node: group.Nodes[0].Name, Run: "ip rule; ip route show table all"}}
	},
}

// checkReplyDiverted reports a reply to an outside client that leaves by a tunnel
// by which the request did not come. The variant is the tunnel's name.
func checkReplyDiverted(pass *analysis.Pass) *analysis.Diagnostic {
	hop := divertedReply(pass)
	if hop == nil {
		return nil
	}
	d := analysis.New(report.Warning, hop.Node).As(hop.Out).AsSuspicion()
	if hop.Route != nil {
		d.Evidence = append(d.Evidence, paraphrase(hop.Route.Source, fmt.Sprintf("%s dev %s", hop.Route.Dst, hop.Out)))
	}
	d.Note = fmt.Sprintf("The request arrives on %s, but the route back to the client leads through %s.", pass.Path.Hops[0].In, hop.Out)
	d.ExplainsEnd = true
	return d
}

// divertedReply returns the hop at which the reply enters such a tunnel, or nil.
func divertedReply(pass *analysis.Pass) *sim.Hop {
	path, client := pass.Path, pass.Conn.From
	if !client.IsOutside() || path.Outcome == report.OK || len(path.Hops) == 0 {
		return nil
	}
	arrival := &path.Hops[0]
	for i := range path.Hops {
		hop := &path.Hops[i]
		if hop.Kind != packet.Reply || hop.Node != arrival.Node || hop.Tunnel != "" || hop.Out == arrival.In {
			continue
		}
		out := pass.Cluster.Host(hop.Node).Link(hop.Out)
		if out != nil && hop.Route != nil && sim.IsVPN(out, hop.Route) && hop.Route.Dst.Contains(client.Addr) {
			return hop
		}
	}
	return nil
}

// checkRepliesToDistantClients tries a client beyond the gateway on each node that routes
// such addresses into a tunnel. The default client is on the node's own network, and misses that.
func checkRepliesToDistantClients(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	if scope.OwnClients {
		return nil
	}
	c := scope.Cluster
	for _, n := range scope.Entries {
		distant := cluster.ExternalAddrs[cluster.Family(n.Addrs[0])]
		if !routesIntoTunnel(c.Host(n), distant) {
			continue
		}
		for _, port := range scope.Ports {
			if port.NodePort == 0 || !port.Service.Serves(distant) {
				continue
			}
			conn := sim.NewConnection(c, sim.Client{Addr: distant}, netip.AddrPortFrom(n.Addrs[0], port.NodePort), port.Protocol)
			if d := firstDivertedReply(c, &conn); d != nil {
				d.Port = port
				found = append(found, d)
			}
		}
	}
	return found
}

// routesIntoTunnel reports whether any routing table leads to an address through a tunnel.
func routesIntoTunnel(h *rules.Host, addr netip.Addr) bool {
	return slices.ContainsFunc(h.Routes(), func(r rules.Route) bool {
		if !r.Dst.Contains(addr) || len(r.Hops) == 0 {
			return false
		}
		l := h.Link(r.Hops[0].Link)
		return l != nil && sim.IsVPN(l, &r)
	})
}

func firstDivertedReply(c *cluster.Cluster, conn *sim.Connection) *analysis.Diagnostic {
	paths := (&sim.Walker{Cluster: c, KeepHops: true}).Walk(conn)
	for i := range paths {
		if d := checkReplyDiverted(&analysis.Pass{Cluster: c, Conn: conn, Path: &paths[i]}); d != nil {
			return d
		}
	}
	return nil
}

func describeReplyDiverted(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("replies of %s to clients on other networks leave %s by the tunnel %s",
		group.ServiceList(), group.NodeList(), group.Variant)
	advice := "A VPN's far end seldom passes such a reply on, so the client times out. " +
		"Keep the clients' network out of the tunnel's routes, or route replies by a connection mark."
	return summary, []string{group.First().Note, advice}
}
