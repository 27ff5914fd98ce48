package analyzers

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// The variants: a node with no backend under either policy, and the exception for clients inside.
const (
	externalPolicy = "externalTrafficPolicy"
	internalPolicy = "internalTrafficPolicy"
	shortcut       = "shortcut"
)

var localPolicy = analysis.Analyzer{
	ID: "local-policy",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if !pass.HasLocalPolicy() {
			return nil
		}
		if n := pass.ProxyNode(); pass.RefusedByProxy() && !pass.Conn.Frontend.Port.RunsOn(n) {
			diagnostic := analysis.New(report.Info, n, pass.QuoteStop()).AsCertain()
			if pass.Conn.Frontend.Kind == cluster.ClusterIP {
				return diagnostic.As(internalPolicy)
			}
			return diagnostic.As(externalPolicy)
		}
		n, dnat := pass.Path.Translation()
		if n == nil || pass.Path.TentativeOutcome != report.OK || pass.Path.Backend == nil || pass.Path.Backend.Node == n {
			return nil
		}
		_, rule := pass.Path.Find(func(h *sim.Hop, s *packet.Step) bool {
			return h.Node == n && s.Action == packet.Jumped && (strings.Contains(s.Text, platform.ServiceChain) || strings.Contains(s.Text, "goto "+platform.ServiceChainNFT))
		})
		return analysis.New(report.Info, n, sim.Quote(*cmp.Or(rule, dnat))).AsCertain().As(shortcut)
	},
	// With no endpoints to walk to, the policy alone is worth a word.
	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, p := range scope.Ports {
			if p.Service.ExternalPolicyLocal && !p.Service.EndpointsKnown && len(p.Endpoints) == 0 {
				diagnostic := analysis.New(report.Info, nil, quoteObject(scope.Cluster, p.Service.Object, "Service "+p.Service.String()+": externalTrafficPolicy Local"))
				diagnostic.Port = p
				claims = append(claims, diagnostic.As(shortcut))
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a := group.First()
		if group.Variant != shortcut {
			details := "This is as configured. Use a node that runs one, or let every node pass connections on, at the price of the client's address."
			if group.Variant == internalPolicy {
				details = "This is as configured. It suits a Service that has a pod on every node."
			}
			return fmt.Sprintf("%s no pod of %s, so with %s: Local connections are dropped there", group.NodesDo("runs", "run"), group.ServiceList(), group.Variant), []string{details}
		}
		details := []string{"The policy covers outside clients only. kube-proxy treats a connection from the node itself, " +
			"or from an address in its clusterCIDR, as one that went out to a load balancer and came back. " +
			"Where kube-proxy is not told the clusterCIDR, pods count as outside clients; that is why clusters differ."}
		if a.Pass != nil {
			details = append(details, backendsByClient(group, a.Pass)...)
		}
		return fmt.Sprintf("%s connections from inside the cluster over all pods, despite externalTrafficPolicy: Local", group.ServicesDo("spreads", "spread")), details
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		return fixForEach(group, "Change the manifest too.", func(diagnostic *analysis.Diagnostic) []analysis.Command {
			if group.Variant != externalPolicy {
				return nil
			}
			return []analysis.Command{patchService(diagnostic.Pass.Conn.Frontend.Port.Service, `"externalTrafficPolicy":"Cluster"`, `"externalTrafficPolicy":"Local"`)}
		})
	},
}

// backendsByClient shows which pods each kind of client gets at one address, on a node
// that has a backend if there is one.
func backendsByClient(group *analysis.Group, pass *analysis.Pass) []string {
	conn, n := *pass.Conn, pass.ProxyNode()
	for _, e := range conn.Frontend.Port.Usable(conn.To.Addr(), nil) {
		if e.Node != nil && !conn.Frontend.Port.RunsOn(n) {
			n = e.Node
		}
	}
	if conn.Entry = n; conn.Frontend.Kind == cluster.NodePort {
		conn.To, conn.Frontend.Node = netip.AddrPortFrom(n.Addr(conn.To.Addr()), conn.To.Port()), n
	}
	clients := map[string]sim.Client{"from outside": {Addr: group.Cluster.ExternalClientIP(n, conn.To.Addr())}, "from the node": {Node: n}}
	for _, pod := range group.Cluster.Pods {
		switch {
		case pod.HostNetwork || !pod.Addr(conn.To.Addr()).IsValid():
		case pod.Node == n:
			clients["from a pod there"] = sim.PodClient(pod)
		default:
			clients["from a pod elsewhere"] = sim.PodClient(pod)
		}
	}
	gets := map[string]string{}
	rows := []string{fmt.Sprintf("At %s (%s):", conn.To, n.Name)}
	for _, kind := range []string{"from outside", "from the node", "from a pod there", "from a pod elsewhere"} {
		var found bool
		if conn.From, found = clients[kind]; !found {
			continue
		}
		shares := map[string]float64{}
		for _, p := range (&sim.Walker{Cluster: group.Cluster}).Walk(&conn) {
			end := string(p.TentativeOutcome)
			if p.TentativeOutcome == report.OK {
				end = p.BackendName()
			}
			shares[end] += p.Share
		}
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(shares)) {
			parts = append(parts, fmt.Sprintf("%.0f%% %s", 100*shares[name], name))
		}
		gets[kind] = analysis.List(parts)
		rows = append(rows, fmt.Sprintf("  %-21s %s", kind, gets[kind]))
	}
	if elsewhere := gets["from a pod elsewhere"]; elsewhere == gets["from outside"] && elsewhere != gets["from the node"] {
		rows = append(rows, "A pod elsewhere is taken for an outside client, as happens when its own node masquerades it.")
	}
	return rows
}
