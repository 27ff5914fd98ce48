package cause

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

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

var localPolicy = Analyzer{
	ID:    "local-policy",
	Title: "externalTrafficPolicy: Local on a node with no backend, or its shortcut for pods",
	Explanation: `With ´externalTrafficPolicy: Local´, a node hands outside connections only to its own pods, and keeps the client's address. A node without such a pod drops them, so that a load balancer's health check takes it out. That is as configured, but a plain node port then works on some nodes only.

The policy is about external traffic. A connection from the node itself, or from a pod, is treated as if it had gone out to the load balancer and come back: it is spread over all pods. kube-proxy tells pods by their source address, so the exception for pods exists only if it knows ´clusterCIDR´. To keep pods' own traffic on their node, use ´internalTrafficPolicy: Local´ and call the cluster IP.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.wantsLocal() {
			return nil
		}
		if n := pass.proxyNode(); pass.turnedAway() && !pass.Conn.Frontend.Port.RunsOn(n) {
			diagnostic := newDiagnostic(report.Info, n, pass.quoteStop()).certain()
			if pass.Conn.Frontend.Kind == cluster.ClusterIP {
				return diagnostic.as(internalPolicy)
			}
			return diagnostic.as(externalPolicy)
		}
		n, dnat := pass.Translation()
		if n == nil || pass.TentativeOutcome != report.OK || pass.Backend == nil || pass.Backend.Node == n {
			return nil
		}
		_, rule := pass.Find(func(h *sim.Hop, s *packet.Step) bool {
			return h.Node == n && s.Action == packet.Jumped && (strings.Contains(s.Text, platform.ServiceChain) || strings.Contains(s.Text, "goto "+platform.ServiceChainNFT))
		})
		return newDiagnostic(report.Info, n, sim.Quote(*cmp.Or(rule, dnat))).certain().as(shortcut)
	},
	// With no endpoints to walk to, the policy alone is worth a word.
	CheckCluster: func(s *Scope) (claims []*Diagnostic) {
		for _, p := range s.Ports {
			if p.Service.ExternalPolicyLocal && !p.Service.EndpointsKnown && len(p.Endpoints) == 0 {
				diagnostic := newDiagnostic(report.Info, nil, quoteObject(s.Cluster, p.Service.Object, "Service "+p.Service.String()+": externalTrafficPolicy Local"))
				diagnostic.Port = p
				claims = append(claims, diagnostic.as(shortcut))
			}
		}
		return claims
	},
	Describe: func(group *Group) (string, []string) {
		a := group.First()
		if group.Variant != shortcut {
			details := "This is as configured. Use a node that runs one, or let every node pass connections on, at the price of the client's address."
			if group.Variant == internalPolicy {
				details = "This is as configured. It suits a Service that has a pod on every node."
			}
			return fmt.Sprintf("%s no pod of %s, so with %s: Local connections are dropped there", group.nodesDo("runs", "run"), group.services(), group.Variant), []string{details}
		}
		details := []string{"The policy covers outside clients only. kube-proxy treats a connection from the node itself, " +
			"or from an address in its clusterCIDR, as one that went out to a load balancer and came back. " +
			"Where kube-proxy is not told the clusterCIDR, pods count as outside clients; that is why clusters differ."}
		if a.Pass != nil {
			details = append(details, group.spread(a.Pass)...)
		}
		return fmt.Sprintf("%s connections from inside the cluster over all pods, despite externalTrafficPolicy: Local", group.servicesDo("spreads", "spread")), details
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		return group.each("Change the manifest too.", func(diagnostic *Diagnostic) []Command {
			if group.Variant != externalPolicy {
				return nil
			}
			return []Command{patchService(diagnostic.Conn.Frontend.Port.Service, `"externalTrafficPolicy":"Cluster"`, `"externalTrafficPolicy":"Local"`)}
		})
	},
}

// spread shows which pods each kind of client gets at one address, on a node
// that has a backend if there is one.
func (group *Group) spread(pass *Pass) []string {
	conn, n := *pass.Conn, pass.proxyNode()
	for _, e := range conn.Frontend.Port.Usable(conn.To.Addr(), nil) {
		if e.Node != nil && !conn.Frontend.Port.RunsOn(n) {
			n = e.Node
		}
	}
	if conn.Entry = n; conn.Frontend.Kind == cluster.NodePort {
		conn.To, conn.Frontend.Node = netip.AddrPortFrom(n.Addr(conn.To.Addr()), conn.To.Port()), n
	}
	clients := map[string]sim.Client{"from outside": {Addr: group.ExternalClientIP(n, conn.To.Addr())}, "from the node": {Node: n}}
	for _, pod := range group.Pods {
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
		gets[kind] = list(parts)
		rows = append(rows, fmt.Sprintf("  %-21s %s", kind, gets[kind]))
	}
	if elsewhere := gets["from a pod elsewhere"]; elsewhere == gets["from outside"] && elsewhere != gets["from the node"] {
		rows = append(rows, "A pod elsewhere is taken for an outside client, as happens when its own node masquerades it.")
	}
	return rows
}
