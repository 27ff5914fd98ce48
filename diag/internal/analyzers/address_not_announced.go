package analyzers

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var addressNotAnnounced = analysis.Analyzer{
	ID:           "address-not-announced",
	CheckCluster: checkAddressNotAnnounced,
	Describe:     describeAddressNotAnnounced,
	SuggestFixes: suggestOwnCommands("Whatever set the label may set it again, as Talos does on its control plane."),
	Next:         showAnnouncers,
}

// The variants of addressNotAnnounced.
const (
	noAgent           = "no-agent"
	noLocalAgentReady = "no-local-agent-ready"
	noAgentReady      = "no-agent-ready"
	nodesExcluded     = "nodes-excluded"
	noLocalBackend    = "no-local-backend"
)

// checkAddressNotAnnounced reports a load balancer's address that no node may answer for.
func checkAddressNotAnnounced(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	agentsOf := map[*platform.Component][]*corev1.Pod{}
	isAbsent := map[*platform.Component]bool{}
	for _, balancer := range platform.LoadBalancers {
		agentsOf[balancer] = c.AgentObjects(balancer)
		isAbsent[balancer] = lacksAnnouncer(c, balancer)
	}
	for _, port := range scope.Ports {
		service := port.Service
		agents := agentsOf[service.LoadBalancer]
		if len(service.LoadBalancerIPs) == 0 {
			continue
		}
		if c.AddrOwner(service.LoadBalancerIPs[0]).Node != nil {
			continue // a node that has the address answers for it anyway
		}
		var d *analysis.Diagnostic
		switch {
		case isAbsent[service.LoadBalancer]:
			// Another program may announce what this one only assigns.
			owner := quoteObject(c, service.Object, fmt.Sprintf("Service %s: its address is from %s", service, service.LoadBalancer))
			d = analysis.New(report.Warning, nil, owner).As(noAgent).AsSuspicion()
		case len(agents) > 0 && c.Lists("Pod", agents[0].Namespace):
			d = whyNotAnnounced(c, port, agents)
		}
		if d != nil {
			d.Port = port
			found = append(found, d)
		}
	}
	return found
}

// lacksAnnouncer reports whether a load balancer needs agents, and no pod in any namespace is named like one.
func lacksAnnouncer(c *cluster.Cluster, balancer *platform.Component) bool {
	isAgent := func(pod *corev1.Pod) bool { return balancer.IsAgent(pod.Name) }
	return balancer.LoadBalancer.Announces && c.Objects.Listed["Pod"] && !slices.ContainsFunc(c.Objects.Pods, isAgent)
}

// whyNotAnnounced narrows the nodes down as the load balancer does. It returns nil if one is left, or may be.
func whyNotAnnounced(c *cluster.Cluster, port *cluster.Port, agents []*corev1.Pod) *analysis.Diagnostic {
	service := port.Service
	balancer := service.LoadBalancer.LoadBalancer
	ready := slices.DeleteFunc(slices.Clone(agents), isUnready)
	if len(ready) == 0 {
		// An agent that fails its probe may still announce.
		return analysis.New(report.Warning, nil, quotePod(c, agents[0], "not ready")).As(noAgentReady).AsSuspicion()
	}
	nodes := nodesOfAgents(c, ready)
	if len(nodes) == 0 {
		return nil
	}
	if balancer.BesideBackend && service.ExternalPolicyLocal && backendsArePlaced(port) {
		nodes = slices.DeleteFunc(nodes, func(n *cluster.Node) bool { return !port.RunsOn(n) })
		if len(nodes) == 0 {
			return blameLocalPolicy(c, port, agents)
		}
	}
	if balancer.IgnoreExclusion == nil || slices.ContainsFunc(nodes, func(n *cluster.Node) bool { return !isExcluded(n) }) {
		return nil
	}
	if ignored, _ := balancer.IgnoreExclusion.In(agents[0]); ignored {
		return nil
	}
	// Old releases ignore the label, and the input shows no release.
	label := quoteObject(c, nodes[0].Object, "Node "+nodes[0].Name+": label "+corev1.LabelNodeExcludeBalancers)
	d := analysis.New(report.Warning, nodes[0], label).As(nodesExcluded).AsSuspicion()
	d.Commands = []analysis.Command{removeExclusion(nodes[0])}
	return d
}

// blameLocalPolicy is for a port none of whose backends runs beside a ready agent.
func blameLocalPolicy(c *cluster.Cluster, port *cluster.Port, agents []*corev1.Pod) *analysis.Diagnostic {
	policy := quoteObject(c, port.Service.Object, "Service "+port.Service.String()+": externalTrafficPolicy Local")
	for _, agent := range agents {
		if slices.ContainsFunc(nodesOfAgents(c, []*corev1.Pod{agent}), port.RunsOn) {
			return analysis.New(report.Warning, nil, policy, quotePod(c, agent, "not ready")).As(noLocalAgentReady).AsSuspicion()
		}
	}
	return analysis.New(report.Error, nil, policy, quotePod(c, agents[0], "on "+agents[0].Spec.NodeName)).As(noLocalBackend)
}

func quotePod(c *cluster.Cluster, pod *corev1.Pod, state string) report.Evidence {
	return quoteObject(c, pod, "Pod "+pod.Namespace+"/"+pod.Name+": "+state)
}

// nodesOfAgents returns the nodes that run the agents. Where the pods do not say,
// that may be any node. It returns nil if the input does not show those nodes.
func nodesOfAgents(c *cluster.Cluster, agents []*corev1.Pod) (nodes []*cluster.Node) {
	for _, pod := range agents {
		n := c.Node(pod.Spec.NodeName)
		switch {
		case n != nil:
			nodes = append(nodes, n)
		case pod.Status.Phase == corev1.PodPending:
		case c.Objects.Listed["Node"]:
			return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return n.Placeholder })
		default:
			return nil
		}
	}
	return nodes
}

// backendsArePlaced reports whether a port has backends, and the input says which node runs each.
func backendsArePlaced(port *cluster.Port) bool {
	serves := func(e cluster.Endpoint) bool { return e.Ready || e.Serving }
	isUnplaced := func(e cluster.Endpoint) bool {
		isGuessed := e.Pod != nil && e.Pod.NodeGuessed
		return e.Node == nil || isGuessed
	}
	return port.Service.EndpointsKnown && slices.ContainsFunc(port.Endpoints, serves) && !slices.ContainsFunc(port.Endpoints, isUnplaced)
}

// isUnready reports whether a pod's status says that it is not ready. One without a status is not known to be.
func isUnready(pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		return true
	}
	return len(pod.Status.Conditions) > 0 && !cluster.IsReady(pod)
}

func isExcluded(n *cluster.Node) bool {
	if n.Object == nil {
		return false
	}
	_, labelled := n.Object.Labels[corev1.LabelNodeExcludeBalancers]
	return labelled
}

// removeExclusion lets a node announce addresses.
func removeExclusion(n *cluster.Node) analysis.Command {
	if !validNames(metav1.NamespaceDefault, n.Name) {
		return analysis.Command{}
	}
	label := func(suffix string) string {
		return shellLine("kubectl", "label", "node", n.Name, corev1.LabelNodeExcludeBalancers+suffix)
	}
	return analysis.Command{Run: label("-"), Undo: label("=")}
}

func describeAddressNotAnnounced(group *analysis.Group) (string, []string) {
	balancer := group.First().Port.Service.LoadBalancer
	var why string
	switch group.Variant {
	case noAgent:
		why = fmt.Sprintf("The address is from %s, which has no pod on any node to announce it. "+
			"That is sound only if something else does, such as the network plugin with BGP.", balancer)
	case noLocalAgentReady:
		why = fmt.Sprintf("With externalTrafficPolicy: Local, %s announces only from a node with a backend, "+
			"and none of its pods on those nodes is ready.", balancer)
	case noAgentReady:
		why = fmt.Sprintf("None of %s's pods on the nodes is ready.", balancer)
	case noLocalBackend:
		why = fmt.Sprintf("With externalTrafficPolicy: Local, %s announces only from a node with a backend, and it runs on none of those. "+
			"Let its DaemonSet run there, or move the backends.", balancer)
	case nodesExcluded:
		why = fmt.Sprintf("Every node that could has the label %s. %s obeys that from release 0.14, unless it runs with %s.",
			corev1.LabelNodeExcludeBalancers, balancer, balancer.LoadBalancer.IgnoreExclusion.Name)
	}
	return "no node may announce the load-balancer address of " + group.ServiceList(),
		[]string{why, "Packets from outside then never arrive. Node ports, and clients inside the cluster, are not affected."}
}

// showAnnouncers proposes a look at the load balancer's pods.
func showAnnouncers(group *analysis.Group) []report.Command {
	if group.Variant == noAgent {
		return onKubectl("kubectl get daemonsets -A")
	}
	agent := group.Cluster.AgentObjects(group.First().Port.Service.LoadBalancer)[0]
	if group.Variant == nodesExcluded || !validNames(agent.Namespace, agent.Name) {
		return nil
	}
	return onKubectl(shellLine("kubectl", "-n", agent.Namespace, "get", "pods", "-o", "wide"))
}
