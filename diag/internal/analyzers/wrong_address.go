package analyzers

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var wrongAddress = analysis.Analyzer{
	ID:        "wrong-address",
	CheckPath: checkWrongAddress,
	Describe:  describeWrongAddress,
}

// maxIntendedPorts bounds how many Service ports a wrong-address finding lists.
const maxIntendedPorts = 3

// checkWrongAddress reports a connection to an address of the cluster with a port that is
// not offered there, or to a cluster IP from outside.
func checkWrongAddress(pass *analysis.Pass) *analysis.Diagnostic {
	c := pass.Cluster
	conn := pass.Conn
	outsideToClusterIP := conn.Frontend.Kind == cluster.ClusterIP && conn.From.IsOutside() && conn.Entry == nil
	inCluster := conn.Frontend.Node != nil || c.ServiceAt(conn.To.Addr()).Port != nil
	notOffered := inCluster && conn.Frontend.Kind == cluster.NoFrontend
	misdialled := outsideToClusterIP || notOffered
	if !misdialled || pass.Path.TentativeOutcome == report.OK {
		return nil
	}
	ports := intendedPorts(pass)
	surelyNothingThere := c.Objects.Listed["Service"] && pass.EndedBy(packet.PortClosed)
	if len(ports) == 0 && len(podsWithHostPort(pass)) == 0 && !surelyNothingThere {
		return nil
	}
	// Each pair is a finding of its own, except that all nodes count as one address.
	d := analysis.New(report.Error, nil).AsCertain().As(conn.To.String())
	if conn.Frontend.Node != nil {
		d.Variant = fmt.Sprint(conn.To.Port())
	}
	if len(ports) > 0 {
		d.Port = ports[0]
		d.Evidence = []report.Evidence{quoteObject(c, d.Port.Service.Object, "Service "+d.Port.Service.String())}
	}
	return d
}

func describeWrongAddress(group *analysis.Group) (string, []string) {
	pass := group.First().Pass
	to := pass.Conn.To
	protocol := strings.ToUpper(pass.Conn.Protocol.String())
	summary := fmt.Sprintf("nothing is offered on %s port %d of %s", protocol, to.Port(), describeDialled(pass))
	if pass.Conn.Frontend.Kind == cluster.ClusterIP {
		summary = fmt.Sprintf("%s is a cluster IP, which only nodes and pods can reach", to.Addr())
	}
	var details []string
	pods := podsWithHostPort(pass)
	for _, pod := range pods[:min(len(pods), analysis.MaxNamed)] {
		right := netip.AddrPortFrom(pod.Node.Addr(to.Addr()), to.Port())
		details = append(details, fmt.Sprintf("Port %d is a hostPort of %s, and so only on its node: %s.", to.Port(), pod, right))
	}
	if len(details) > 0 {
		return summary, details
	}
	ports := intendedPorts(pass)
	if len(ports) == 1 && pass.Conn.Frontend.Kind == cluster.NoFrontend {
		summary += rightPortThere(pass, ports[0])
	}
	for _, port := range ports[:min(len(ports), maxIntendedPorts)] {
		details = append(details, whereItAnswers(pass, port)...)
	}
	assumesClient := func(a *analysis.Attempt) bool { return a.ClientAssumed && a.Host == to.Addr() && a.Port == to.Port() }
	if !pass.Conn.From.IsOutside() && slices.ContainsFunc(group.Scope.Attempts, assumesClient) {
		details = append(details, "The input does not show where the command ran. The client in the path is assumed.")
	}
	return summary, details
}

// rightPortThere returns the end of a headline: the port to dial at the same address, if there is one.
func rightPortThere(pass *analysis.Pass, port *cluster.Port) string {
	number := port.Port
	if pass.Conn.Frontend.Node != nil {
		number = port.NodePort
	}
	if number == 0 || number == pass.Conn.To.Port() {
		return ""
	}
	advice := fmt.Sprintf("; dial port %d there", number)
	if !slices.Contains(port.Service.ClusterIPs, pass.Conn.To.Addr()) {
		return advice
	}
	advice += " from a node or pod"
	if port.NodePort != 0 {
		advice += fmt.Sprintf(", or a node's port %d from outside", port.NodePort)
	}
	return advice
}

// describeDialled says whose address was dialled.
func describeDialled(pass *analysis.Pass) string {
	addr := pass.Conn.To.Addr()
	n := pass.Conn.Frontend.Node
	switch {
	case n == nil:
		frontend := pass.Cluster.ServiceAt(addr)
		return fmt.Sprintf("%s, the %s of %s", addr, frontend.Kind, frontend.Name())
	case n.AddrsArePlaceholders:
		return "a node"
	}
	return fmt.Sprintf("node %s (%s)", n.Name, addr)
}

// intendedPorts guesses which Service ports the caller had in mind: those that use the number
// dialled. If the address is a Service's, only its ports count. Exposed Services are preferred.
func intendedPorts(pass *analysis.Pass) (ports []*cluster.Port) {
	to := pass.Conn.To
	services := pass.Cluster.Services
	addressed := pass.Cluster.ServiceAt(to.Addr()).Port
	if addressed != nil && pass.Conn.Frontend.Node == nil {
		services = []*cluster.Service{addressed.Service}
	}
	var exposed []*cluster.Port
	for _, service := range services {
		for _, port := range service.Ports {
			if !port.UsesNumber(to.Port()) {
				continue
			}
			ports = append(ports, port)
			if service.Exposed() {
				exposed = append(exposed, port)
			}
		}
	}
	switch {
	case len(exposed) > 0:
		return exposed
	case len(ports) == 0 && addressed != nil:
		return addressed.Service.Ports
	}
	return ports
}

// podsWithHostPort returns the pods that have the port dialled as a hostPort, if a node was dialled.
func podsWithHostPort(pass *analysis.Pass) (pods []*cluster.Pod) {
	if pass.Conn.Frontend.Node == nil {
		return nil
	}
	isDialled := func(p corev1.ContainerPort) bool { return uint16(p.HostPort) == pass.Conn.To.Port() }
	for _, pod := range pass.Cluster.Pods {
		if slices.ContainsFunc(pod.HostPorts(), isDialled) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// whereItAnswers returns a table of the addresses at which a Service port can be reached.
func whereItAnswers(pass *analysis.Pass, port *cluster.Port) []string {
	service := port.Service
	rows := []string{fmt.Sprintf("%s answers %s at:", service, strings.ToUpper(port.Protocol.String()))}
	addRow := func(address, what string) { rows = append(rows, fmt.Sprintf("  %-22s %s", address, what)) }
	addRows := func(addrs []netip.Addr, what string) {
		for _, addr := range addrs {
			addRow(netip.AddrPortFrom(addr, port.Port).String(), what)
		}
	}
	addRows(slices.Concat(service.LoadBalancerIPs, service.ProxiedIPs), "the load balancer, with the Service's port")
	addRows(service.ExternalIPs, "an external IP, with the Service's port")
	if port.NodePort != 0 {
		n := cmp.Or(pass.Conn.Frontend.Node, pass.Cluster.Nodes[0])
		if n.AddrsArePlaceholders {
			addRow(fmt.Sprint("NODE:", port.NodePort), "any node, with the node port")
		} else {
			addr := cmp.Or(n.Addr(pass.Conn.To.Addr()), n.Addrs[0])
			addRow(netip.AddrPortFrom(addr, port.NodePort).String(), "or any other node, with the node port")
		}
	}
	addRows(service.ClusterIPs, "the cluster IP, from nodes and pods only")
	if drawing := drawPorts(port); drawing != "" {
		rows = append(rows, "  "+drawing)
	}
	if slices.ContainsFunc(port.Endpoints, func(e cluster.Endpoint) bool { return e.Pod != nil && e.Pod.HostNetwork }) {
		rows = append(rows, "That its pods use hostNetwork changes none of this: the node port works on every node.")
	}
	return rows
}

// drawPorts shows how a port's numbers fit together, as in "node:30080 → pod:8080". It returns
// "" for a port with neither a load balancer nor a node port.
func drawPorts(port *cluster.Port) string {
	var stages []string
	if len(port.Service.LoadBalancerIPs) > 0 || len(port.Service.ProxiedIPs) > 0 {
		stages = append(stages, fmt.Sprintf("load balancer:%d", port.Port))
	}
	if port.NodePort != 0 {
		stages = append(stages, fmt.Sprintf("node:%d", port.NodePort))
	}
	if len(stages) == 0 {
		return ""
	}
	target := port.Target.String()
	if len(port.Endpoints) > 0 {
		target = fmt.Sprint(port.Endpoints[0].Addr.Port())
	} else if target == "0" {
		target = "targetPort"
	}
	return strings.Join(append(stages, "pod:"+target), " → ")
}
