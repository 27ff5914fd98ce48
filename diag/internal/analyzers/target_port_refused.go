package analyzers

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// targetPortRefused is target-port-closed as an attempt shows it: the pod's own address refuses the port.
var targetPortRefused = analysis.Analyzer{
	ID:           "target-port-closed",
	CheckCluster: checkPodsThatRefuse,
	Describe:     describeRefusingPod,
	SuggestFixes: suggestOwnCommands(persistManifest),
}

func checkPodsThatRefuse(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, a := range scope.Attempts {
		pod := podDialled(a)
		// Where the sockets are shown, or a rule rejects the connection, its path has the cause.
		if pod == nil || a.Observed != report.Refused || a.Tentative.Failing() > 0 || scope.Cluster.ShowsSocketsOf(pod) {
			continue
		}
		for _, port := range scope.Ports {
			isTarget := func(e cluster.Endpoint) bool { return e.Pod == pod && e.Addr.Port() == a.Port }
			if slices.ContainsFunc(port.Endpoints, isTarget) {
				found = append(found, refusingPod(scope, a, port))
			}
		}
	}
	return found
}

// podDialled returns the pod at whose own address or loopback an attempt was aimed, or nil.
func podDialled(a *analysis.Attempt) *cluster.Pod {
	if a.Host.IsLoopback() {
		return a.Client.Pod
	}
	if a.Frontend.Kind == cluster.PodPort {
		return a.Frontend.Pod
	}
	return nil
}

// refusingPod reports an attempt at a port's target, with what the pod did answer. The variant is the headline.
func refusingPod(scope *analysis.Scope, refused *analysis.Attempt, port *cluster.Port) *analysis.Diagnostic {
	pod := podDialled(refused)
	d := analysis.New(report.Error, pod.Node, refused.Command)
	d.Port = port
	d.Note = fmt.Sprintf("Pod %s refuses that port at %s too.", pod, refused.To)
	if refused.Predicted.OK < 1 && !refused.Host.IsLoopback() {
		d.AsSuspicion() // a rule that is not shown may have rejected it
	}
	headline := fmt.Sprintf("nothing listens on port %d, the target of %s", refused.Port, port.Service)
	for _, a := range scope.Attempts {
		if podDialled(a) != pod || a.Observed != report.OK {
			continue
		}
		d.Evidence = append(d.Evidence, a.Command)
		switch {
		case a.Port == refused.Port && a.Host.IsLoopback():
			d.Note = fmt.Sprintf("Make the application in %s listen on 0.0.0.0 or ::.", pod)
			return d.As(fmt.Sprintf("a backend of %s listens on port %d, but not on its pod's address", port.Service, a.Port))
		case a.Port == refused.Port:
			d.AsSuspicion()
		case port.Service.Object != nil:
			undo := cmp.Or(port.Target, intstr.FromInt32(int32(refused.Port)))
			d.Commands = []analysis.Command{{Run: patchTargetPort(port, a.Port), Undo: patchTargetPort(port, undo)}}
			return d.As(fmt.Sprintf("%s; its pod answers on %d", headline, a.Port))
		}
	}
	return d.As(headline)
}

func describeRefusingPod(group *analysis.Group) (string, []string) {
	return group.Variant, group.Notes()
}
