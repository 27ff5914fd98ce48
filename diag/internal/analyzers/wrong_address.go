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
	ID: "wrong-address",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		frontend, to := pass.Conn.Frontend, pass.Conn.To
		outsideToClusterIP := frontend.Kind == cluster.ClusterIP && pass.Conn.From.IsOutside() && pass.Conn.Entry == nil
		ours := frontend.Node != nil || pass.Cluster.ServiceAt(to.Addr()).Port != nil
		unoffered := ours && frontend.Kind == cluster.NoFrontend
		if pass.Path.TentativeOutcome == report.OK || !outsideToClusterIP && !unoffered {
			return nil
		}
		ports := meantPorts(pass)
		surelyNothing := pass.Cluster.Objects.Listed["Service"] && pass.EndedBy(packet.PortClosed)
		if len(ports) == 0 && len(hostPortPods(pass)) == 0 && !surelyNothing {
			return nil
		}
		diagnostic := analysis.New(report.Error, nil).AsCertain()
		if len(ports) > 0 {
			diagnostic.Port = ports[0]
			diagnostic.Evidence = []report.Evidence{quoteObject(pass.Cluster, ports[0].Service.Object, "Service "+ports[0].Service.String())}
		}
		return diagnostic
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a := group.First()
		to, ports := a.Pass.Conn.To, meantPorts(a.Pass)
		summary := fmt.Sprintf("nothing is offered on %s port %d of %s", strings.ToUpper(a.Pass.Conn.Protocol.String()), to.Port(), whose(a.Pass))
		if a.Pass.Conn.Frontend.Kind == cluster.ClusterIP {
			summary = fmt.Sprintf("%s is a cluster IP, which only nodes and pods can reach", to.Addr())
		}
		var details []string
		for _, pod := range hostPortPods(a.Pass) {
			details = append(details, fmt.Sprintf("Port %d is a hostPort of %s, and so only on its node: %s.",
				to.Port(), pod, netip.AddrPortFrom(pod.Node.Addr(to.Addr()), to.Port())))
		}
		if details = details[:min(len(details), analysis.MaxNamed)]; len(details) > 0 {
			return summary, details
		}
		for _, p := range ports[:min(len(ports), 3)] {
			details = append(details, validPairs(group, p, a.Pass)...)
		}
		return summary, details
	},
}

func whose(pass *analysis.Pass) string {
	addr := pass.Conn.To.Addr()
	if n := pass.Conn.Frontend.Node; n != nil && n.AddrsArePlaceholders {
		return "a node"
	} else if n != nil {
		return fmt.Sprintf("node %s (%s)", n.Name, addr)
	}
	frontend := pass.Cluster.ServiceAt(addr)
	return fmt.Sprintf("%s, the %s of %s", addr, frontend.Kind, frontend.Name())
}

// meantPorts guesses which ports the caller had in mind: those with the number
// dialled in any role, at the Service whose address it is, if it is one.
func meantPorts(pass *analysis.Pass) (ports []*cluster.Port) {
	number, services := pass.Conn.To.Port(), pass.Cluster.Services
	addressed := pass.Cluster.ServiceAt(pass.Conn.To.Addr()).Port
	if addressed != nil && pass.Conn.Frontend.Node == nil {
		services = []*cluster.Service{addressed.Service}
	}
	for _, s := range services {
		for _, p := range s.Ports {
			if p.Port == number || p.NodePort == number || slices.ContainsFunc(p.Endpoints, func(e cluster.Endpoint) bool { return e.Addr.Port() == number }) {
				ports = append(ports, p)
			}
		}
	}
	if len(ports) == 0 && addressed != nil {
		return addressed.Service.Ports
	}
	slices.SortStableFunc(ports, func(x, y *cluster.Port) int { return analysis.TrueFirst(x.Service.Exposed(), y.Service.Exposed()) })
	if len(ports) > 0 && ports[0].Service.Exposed() {
		ports = slices.DeleteFunc(ports, func(p *cluster.Port) bool { return !p.Service.Exposed() })
	}
	return ports
}

// hostPortPods returns the pods that have the port dialled as a hostPort, on other nodes.
func hostPortPods(pass *analysis.Pass) []*cluster.Pod {
	return slices.DeleteFunc(slices.Clone(pass.Cluster.Pods), func(pod *cluster.Pod) bool {
		return pass.Conn.Frontend.Node == nil || !slices.ContainsFunc(pod.HostPorts(), func(p corev1.ContainerPort) bool { return uint16(p.HostPort) == pass.Conn.To.Port() })
	})
}

// validPairs lists where a port does answer, and draws how its numbers fit together.
func validPairs(group *analysis.Group, p *cluster.Port, pass *analysis.Pass) []string {
	s, like := p.Service, pass.Conn.To.Addr()
	rows := []string{fmt.Sprintf("%s answers %s at:", s, strings.ToUpper(p.Protocol.String()))}
	var drawing []string
	row := func(addrs []netip.Addr, port uint16, what string) {
		for _, addr := range addrs {
			rows = append(rows, fmt.Sprintf("  %-22s %s", netip.AddrPortFrom(addr, port), what))
		}
	}
	if balancers := slices.Concat(s.LoadBalancerIPs, s.ProxiedIPs); len(balancers) > 0 {
		row(balancers, p.Port, "the load balancer, with the Service's port")
		drawing = append(drawing, fmt.Sprintf("load balancer:%d", p.Port))
	}
	row(s.ExternalIPs, p.Port, "an external IP, with the Service's port")
	if n := cmp.Or(pass.Conn.Frontend.Node, group.Cluster.Nodes[0]); p.NodePort != 0 {
		if n.AddrsArePlaceholders {
			rows = append(rows, fmt.Sprintf("  %-22s any node, with the node port", fmt.Sprint("NODE:", p.NodePort)))
		} else {
			row([]netip.Addr{cmp.Or(n.Addr(like), n.Addrs[0])}, p.NodePort, "or any other node, with the node port")
		}
		drawing = append(drawing, fmt.Sprintf("node:%d", p.NodePort))
	}
	row(s.ClusterIPs, p.Port, "the cluster IP, from nodes and pods only")
	target := p.Target.String()
	if len(p.Endpoints) > 0 {
		target = fmt.Sprint(p.Endpoints[0].Addr.Port())
	} else if target == "0" {
		target = "targetPort"
	}
	if len(drawing) > 0 {
		rows = append(rows, "  "+strings.Join(append(drawing, "pod:"+target), " → "))
	}
	if slices.ContainsFunc(p.Endpoints, func(e cluster.Endpoint) bool { return e.Pod != nil && e.Pod.HostNetwork }) {
		rows = append(rows, "That its pods use hostNetwork changes none of this: the node port works on every node.")
	}
	return rows
}
