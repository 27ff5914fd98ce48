package analyzers

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var controllerDown = analysis.Analyzer{
	ID:           "agent-down",
	CheckCluster: checkControllerDown,
	Describe:     describeControllerDown,
	Next:         func(*analysis.Group) []report.Command { return onKubectl("kubectl get ingressclasses,pods -A -o wide") },
}

// checkControllerDown reports an Ingress or a Gateway whose class names a controller that has no ready pod.
// The variant is the controller's name. It is no error, as one that we do not recognise may serve the class.
func checkControllerDown(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	if !c.Objects.Listed["Pod"] {
		return nil
	}
	podsOf := map[*cluster.Gateway][]*corev1.Pod{}
	for _, route := range c.IngressRoutes() {
		kind := route.Gateway.ControllerOfClass()
		if kind == nil || !slices.Contains(scope.Ports, route.Port) {
			continue
		}
		pods, known := podsOf[route.Gateway]
		if !known {
			pods = c.ControllerObjects(route.Gateway, kind)
			podsOf[route.Gateway] = pods
		}
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !isUnready(pod) }) {
			continue
		}
		class := quoteObject(c, route.Object, fmt.Sprintf("%s: its class is that of %s", route.Gateway, kind))
		d := analysis.New(report.Warning, nil, class).As(kind.Name).AsSuspicion()
		d.Port = route.Port
		d.Note = fmt.Sprintf("%s is for %s, of which no namespace has a pod.", route.Gateway, kind)
		if len(pods) > 0 {
			d.Evidence = append(d.Evidence, quotePod(c, pods[0], "not ready"))
			d.Note = fmt.Sprintf("%s is for %s, whose pod %s/%s is not ready.", route.Gateway, kind, pods[0].Namespace, pods[0].Name)
		}
		found = append(found, d)
	}
	return found
}

func describeControllerDown(group *analysis.Group) (string, []string) {
	const advice = "Start that controller, or name the class of one that runs. " +
		"Nothing is wrong if the class is served from outside the cluster, or by a controller of another name."
	return fmt.Sprintf("%s has no ready pod to pass requests on to %s", group.Variant, group.ServiceList()), append(group.Notes(), advice)
}
