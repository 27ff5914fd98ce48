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

var localPolicy = analysis.Analyzer{
	ID:           "local-policy",
	CheckPath:    checkLocalPolicy,
	CheckCluster: checkLocalPolicyWithoutEndpoints,
	Describe:     describeLocalPolicy,
	SuggestFixes: suggestClusterPolicy,
	Next:         showPodsNodes,
}

// The variants of localPolicy.
const (
	// A node with no backend drops connections, under externalTrafficPolicy or internalTrafficPolicy.
	droppedByExternalPolicy = "external"
	droppedByInternalPolicy = "internal"
	// Clients inside the cluster reach all backends, despite externalTrafficPolicy.
	insideClientsExempt = "inside-clients"
)

// checkLocalPolicy reports the two surprises of a Local traffic policy: a node with no
// backend drops the connection, or a client inside the cluster reaches another node's backend.
func checkLocalPolicy(pass *analysis.Pass) *analysis.Diagnostic {
	if !pass.HasLocalPolicy() {
		return nil
	}
	frontend := pass.Conn.Frontend
	proxyNode := pass.ProxyNode()
	if pass.RefusedByProxy() && !frontend.Port.RunsOn(proxyNode) {
		d := analysis.New(report.Info, proxyNode, pass.QuoteStop()).AsCertain()
		if frontend.Kind == cluster.ClusterIP {
			return d.As(droppedByInternalPolicy)
		}
		return d.As(droppedByExternalPolicy)
	}
	path := pass.Path
	natNode, dnat := path.Translation()
	if natNode == nil || path.TentativeOutcome != report.OK || path.Backend == nil || path.Backend.Node == natNode {
		return nil
	}
	_, jump := path.Find(func(hop *sim.Hop, step *packet.Step) bool {
		return hop.Node == natNode && step.Action == packet.Jumped && leadsToAllEndpoints(step.Text)
	})
	return analysis.New(report.Info, natNode, sim.Quote(*cmp.Or(jump, dnat))).AsCertain().As(insideClientsExempt)
}

// leadsToAllEndpoints reports whether a rule names kube-proxy's chain that picks among all of a Service's endpoints.
func leadsToAllEndpoints(rule string) bool {
	return strings.Contains(rule, platform.ServiceChain) || strings.Contains(rule, "goto "+platform.ServiceChainNFT)
}

// checkLocalPolicyWithoutEndpoints mentions the policy where no endpoints are shown, so that no path can show its effect.
func checkLocalPolicyWithoutEndpoints(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, port := range scope.Ports {
		service := port.Service
		if !service.ExternalPolicyLocal || service.FromRules || service.EndpointsKnown || len(port.Endpoints) > 0 {
			continue
		}
		policy := quoteObject(scope.Cluster, service.Object, "Service "+service.String()+": externalTrafficPolicy Local")
		d := analysis.New(report.Info, nil, policy).As(insideClientsExempt)
		d.Port = port
		found = append(found, d)
	}
	return append(found, saidToHaveNoLocalEndpoints(scope)...)
}

// showPodsNodes proposes a look at where the pods run, if only kube-proxy's comment tells of the policy.
func showPodsNodes(group *analysis.Group) []report.Command {
	first := group.First()
	if group.Variant != droppedByExternalPolicy || first.Pass != nil {
		return nil
	}
	namespace, name, _ := strings.Cut(first.Service, "/")
	return onKubectl(kubectl(namespace, "get", "endpoints", name, "-o", "yaml"))
}

func describeLocalPolicy(group *analysis.Group) (string, []string) {
	if group.Variant == insideClientsExempt {
		return describeInsideClients(group)
	}
	field := "externalTrafficPolicy"
	advice := "Use a node that runs one, or let every node pass connections on, at the price of the client's address."
	if group.Variant == droppedByInternalPolicy {
		field = "internalTrafficPolicy"
		advice = "It suits a Service that has a pod on every node."
	}
	summary := fmt.Sprintf("%s no pod of %s, so with %s: Local connections are dropped there",
		group.NodesDo("runs", "run"), group.ServiceList(), field)
	return summary, []string{"This is as configured. " + advice}
}

// describeInsideClients explains why externalTrafficPolicy does not hold for nodes and pods.
func describeInsideClients(group *analysis.Group) (string, []string) {
	summary := group.ServicesDo("spreads", "spread") +
		" connections from inside the cluster over all pods, despite externalTrafficPolicy: Local"
	details := []string{"The policy covers outside clients only. kube-proxy treats a connection from the node itself, " +
		"or from an address in its clusterCIDR, as one that went out to a load balancer and came back. " +
		"Where kube-proxy is not told the clusterCIDR, pods count as outside clients; that is why clusters differ."}
	if pass := group.First().Pass; pass != nil {
		details = append(details, backendsByClient(group.Cluster, pass)...)
	}
	return summary, details
}

// suggestClusterPolicy sets externalTrafficPolicy to Cluster, where that policy drops connections.
func suggestClusterPolicy(group *analysis.Group) []analysis.SuggestedFix {
	return fixForEach(group, persistManifest, func(d *analysis.Diagnostic) []analysis.Command {
		if group.Variant != droppedByExternalPolicy || d.Pass == nil {
			return nil
		}
		service := d.Pass.Conn.Frontend.Port.Service
		return []analysis.Command{patchService(service, `"externalTrafficPolicy":"Cluster"`, `"externalTrafficPolicy":"Local"`)}
	})
}

// The rows of the table that backendsByClient returns.
const (
	fromOutside      = "from outside"
	fromNode         = "from the node"
	fromPodThere     = "from a pod there"
	fromPodElsewhere = "from a pod elsewhere"
)

// backendsByClient returns a table of which pods each kind of client gets at one address.
func backendsByClient(c *cluster.Cluster, pass *analysis.Pass) []string {
	conn := viaNodeWithBackend(pass)
	clients := sampleClients(c, conn.Entry, conn.To.Addr())
	backends := map[string]string{}
	rows := []string{fmt.Sprintf("At %s (%s):", conn.To, conn.Entry.Name)}
	for _, kind := range []string{fromOutside, fromNode, fromPodThere, fromPodElsewhere} {
		client, exists := clients[kind]
		if !exists {
			continue
		}
		conn.From = client
		backends[kind] = listShares(c, &conn)
		rows = append(rows, fmt.Sprintf("  %-21s %s", kind, backends[kind]))
	}
	if backends[fromPodElsewhere] == backends[fromOutside] && backends[fromPodElsewhere] != backends[fromNode] {
		rows = append(rows, "A pod elsewhere is taken for an outside client, as happens when its own node masquerades it.")
	}
	return rows
}

// viaNodeWithBackend returns the pass's connection, made to enter at a node that has a backend if there is one.
func viaNodeWithBackend(pass *analysis.Pass) sim.Connection {
	conn := *pass.Conn
	port := conn.Frontend.Port
	n := pass.ProxyNode()
	for _, endpoint := range port.Usable(conn.To.Addr(), nil) {
		if endpoint.Node != nil && !port.RunsOn(n) {
			n = endpoint.Node
		}
	}
	conn.Entry = n
	if conn.Frontend.Kind == cluster.NodePort {
		conn.Frontend.Node = n
		conn.To = netip.AddrPortFrom(n.Addr(conn.To.Addr()), conn.To.Port())
	}
	return conn
}

// sampleClients returns one client of each kind that the cluster has, for an address at a node.
func sampleClients(c *cluster.Cluster, n *cluster.Node, to netip.Addr) map[string]sim.Client {
	clients := map[string]sim.Client{
		fromOutside: {Addr: c.ExternalClientIP(n, to)},
		fromNode:    {Node: n},
	}
	for _, pod := range c.Pods {
		if pod.HostNetwork || !pod.Addr(to).IsValid() {
			continue
		}
		if pod.Node == n {
			clients[fromPodThere] = sim.PodClient(pod)
		} else {
			clients[fromPodElsewhere] = sim.PodClient(pod)
		}
	}
	return clients
}

// listShares simulates a connection, and says what share of it ends at each backend or fails in each way.
func listShares(c *cluster.Cluster, conn *sim.Connection) string {
	walker := sim.Walker{Cluster: c}
	shares := map[string]float64{}
	for _, path := range walker.Walk(conn) {
		end := string(path.TentativeOutcome)
		if path.TentativeOutcome == report.OK {
			end = path.BackendName()
		}
		shares[end] += path.Share
	}
	var parts []string
	for _, end := range slices.Sorted(maps.Keys(shares)) {
		parts = append(parts, fmt.Sprintf("%.0f%% %s", 100*shares[end], end))
	}
	return analysis.List(parts)
}
