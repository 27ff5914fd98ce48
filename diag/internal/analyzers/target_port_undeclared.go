package analyzers

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// targetPortUndeclared is the other half of target-port-closed, for pods whose sockets
// are not shown. containerPort binds nothing, so it is only ever a warning.
var targetPortUndeclared = analysis.Analyzer{
	ID:           "target-port-closed",
	CheckCluster: checkTargetPortsDeclared,
	Describe:     describeUndeclaredTargetPort,
	Next:         func(*analysis.Group) []report.Command { return onKubectl(cluster.ReadByPod) },
}

// checkTargetPortsDeclared reports endpoints whose pods declare ports, but not
// the target port. The variant is the Service and that port.
func checkTargetPortsDeclared(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, port := range scope.Ports {
		for _, e := range port.Endpoints {
			if e.Pod == nil || e.Pod.Object == nil || !e.Serving || c.ShowsSocketsOf(e.Pod) || platform.HidesSockets(e.Pod.Object) {
				continue
			}
			target := e.Addr.Port()
			declared := declaredPorts(e.Pod.Object, port.Protocol)
			if len(declared) == 0 || slices.Contains(declared, fmt.Sprint(target)) || passesProbeOn(e.Pod.Object, port.Protocol, target) {
				continue
			}
			ports := analysis.List(declared)
			d := analysis.New(report.Warning, e.Node, quoteObject(c, e.Pod.Object, fmt.Sprintf("Pod %s: containerPort %s", e.Pod, ports)))
			d.Port = port
			d.Note = fmt.Sprintf("%s sends to port %d, but its pods declare %s", port.Service, target, ports)
			found = append(found, d.As(fmt.Sprintf("%s:%d", port.Service, target)))
		}
	}
	return found
}

// declaredPorts returns the numbers of the application's container ports, in order.
func declaredPorts(pod *corev1.Pod, protocol packet.Protocol) (numbers []string) {
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			for _, port := range containers[i].Ports {
				if cluster.ProtocolOf(port.Protocol) == protocol && !platform.IsSidecar(containers[i].Name) {
					numbers = append(numbers, fmt.Sprint(port.ContainerPort))
				}
			}
		}
	}
	return numbers
}

// passesProbeOn reports whether the kubelet's readiness probe shows that the pod listens on a port.
func passesProbeOn(pod *corev1.Pod, protocol packet.Protocol, port uint16) bool {
	if protocol != packet.TCP || !cluster.IsReady(pod) {
		return false
	}
	return slices.ContainsFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(c corev1.Container) bool {
		return c.ReadinessProbe != nil && probedPort(c.ReadinessProbe) == int32(port)
	})
}

// probedPort returns 0 for a probe of a named port, which is declared in any case.
func probedPort(probe *corev1.Probe) int32 {
	switch {
	case probe.HTTPGet != nil:
		return probe.HTTPGet.Port.IntVal
	case probe.TCPSocket != nil:
		return probe.TCPSocket.Port.IntVal
	case probe.GRPC != nil:
		return probe.GRPC.Port
	}
	return 0
}

func describeUndeclaredTargetPort(group *analysis.Group) (string, []string) {
	detail := "A pod may listen on a port that it does not declare, and these pods' sockets were not read. " +
		"If they do not, every connection is refused: set the Service's targetPort to the port that they listen on."
	return "the targetPort may be wrong: " + group.First().Note, []string{detail}
}
