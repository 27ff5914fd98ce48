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

var localPolicy = Cause{
	ID:    "local-policy",
	Title: "externalTrafficPolicy: Local on a node with no backend, or its shortcut for pods",
	Explanation: `With ´externalTrafficPolicy: Local´, a node hands outside connections only to its own pods, and keeps the client's address. A node without such a pod drops them, so that a load balancer's health check takes it out. That is as configured, but a plain node port then works on some nodes only.

The policy is about external traffic. A connection from the node itself, or from a pod, is treated as if it had gone out to the load balancer and come back: it is spread over all pods. kube-proxy tells pods by their source address, so the exception for pods exists only if it knows ´clusterCIDR´. To keep pods' own traffic on their node, use ´internalTrafficPolicy: Local´ and call the cluster IP.`,

	Claim: func(a *Attempt) *Claim {
		if !a.wantsLocal() {
			return nil
		}
		if n := a.proxyNode(); a.turnedAway() && !a.Conn.Offer.Port.RunsOn(n) {
			found := claim(report.Info, n, a.quoteStop()).certain()
			if a.Conn.Offer.Kind == cluster.ClusterIP {
				return found.as(internalPolicy)
			}
			return found.as(externalPolicy)
		}
		n, dnat := a.Translation()
		if n == nil || a.Reading != report.OK || a.Backend == nil || a.Backend.Node == n {
			return nil
		}
		_, rule := a.Find(func(h *sim.Hop, s *packet.Step) bool {
			return h.Node == n && s.Action == packet.Jumped && (strings.Contains(s.Text, platform.ServiceChain) || strings.Contains(s.Text, "goto "+platform.ServiceChainNFT))
		})
		return claim(report.Info, n, sim.Quote(*cmp.Or(rule, dnat))).certain().as(shortcut)
	},
	// With no endpoints to walk to, the policy alone is worth a word.
	Inspect: func(s *Scope) (claims []*Claim) {
		for _, p := range s.Ports {
			if p.Service.Local && !p.Service.EndpointsKnown && len(p.Endpoints) == 0 {
				found := claim(report.Info, nil, quoteObject(s.Cluster, p.Service.Object, "Service "+p.Service.String()+": externalTrafficPolicy Local"))
				found.Port = p
				claims = append(claims, found.as(shortcut))
			}
		}
		return claims
	},
	Tell: func(c *Case) (string, []string) {
		a := c.First()
		if c.Variant != shortcut {
			details := "This is as configured. Use a node that runs one, or let every node pass connections on, at the price of the client's address."
			if c.Variant == internalPolicy {
				details = "This is as configured. It suits a Service that has a pod on every node."
			}
			return fmt.Sprintf("%s no pod of %s, so with %s: Local connections are dropped there", c.nodesDo("runs", "run"), c.services(), c.Variant), []string{details}
		}
		details := []string{"The policy covers outside clients only. kube-proxy treats a connection from the node itself, " +
			"or from an address in its clusterCIDR, as one that went out to a load balancer and came back. " +
			"Where kube-proxy is not told the clusterCIDR, pods count as outside clients; that is why clusters differ."}
		if a.Attempt != nil {
			details = append(details, c.spread(a.Attempt)...)
		}
		return fmt.Sprintf("%s connections from inside the cluster over all pods, despite externalTrafficPolicy: Local", c.servicesDo("spreads", "spread")), details
	},
	Mend: func(c *Case) []Remedy {
		return c.each("Change the manifest too.", func(found *Claim) []Command {
			if c.Variant != externalPolicy {
				return nil
			}
			return []Command{patchService(found.Conn.Offer.Port.Service, `"externalTrafficPolicy":"Cluster"`, `"externalTrafficPolicy":"Local"`)}
		})
	},
}

// spread shows which pods each kind of client gets at one address, on a node
// that has a backend if there is one.
func (c *Case) spread(a *Attempt) []string {
	conn, n := *a.Conn, a.proxyNode()
	for _, e := range conn.Offer.Port.Usable(conn.To.Addr(), nil) {
		if e.Node != nil && !conn.Offer.Port.RunsOn(n) {
			n = e.Node
		}
	}
	if conn.Entry = n; conn.Offer.Kind == cluster.NodePort {
		conn.To, conn.Offer.Node = netip.AddrPortFrom(n.Addr(conn.To.Addr()), conn.To.Port()), n
	}
	clients := map[string]sim.Client{"from outside": {Addr: c.Outsider(n, conn.To.Addr())}, "from the node": {Node: n}}
	for _, pod := range c.Pods {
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
		for _, p := range (&sim.Walker{Cluster: c.Cluster}).Walk(&conn) {
			end := string(p.Reading)
			if p.Reading == report.OK {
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
