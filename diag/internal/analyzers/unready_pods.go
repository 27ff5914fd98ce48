package analyzers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file finds a Service's pods in a table that does not show their labels.

// onlyUnreadyPods reports a port whose endpoints are not shown, if none of the pods
// that its Service can mean is ready.
func onlyUnreadyPods(c *cluster.Cluster, port *cluster.Port) []*analysis.Diagnostic {
	service := port.Service
	if service.EndpointsKnown || len(port.Endpoints) > 0 {
		return nil
	}
	pod := unreadyNamesake(c, service)
	if pod == nil {
		return nil
	}
	d := analysis.New(report.Error, nil, quoteObject(c, pod, fmt.Sprintf("Pod %s/%s: %s", pod.Namespace, pod.Name, unreadyReason(pod))))
	d.Port = port
	if len(service.Object.Spec.Selector) > 0 && hasNoReadyPod(c, service.Namespace) {
		d.Note = "No pod in its namespace is ready, so kube-proxy refuses every connection."
	} else {
		d.Note = goingByName(pod)
		d.AsSuspicion()
	}
	return []*analysis.Diagnostic{d.As(service.String())}
}

func goingByName(pod *corev1.Pod) string {
	return fmt.Sprintf("The pods' labels are not shown. Going by its name, %s is the Service's pod.", pod.Name)
}

// hasNoReadyPod reports whether the input lists all pods of a namespace, and none is ready.
func hasNoReadyPod(c *cluster.Cluster, namespace string) bool {
	isReadyThere := func(pod *corev1.Pod) bool { return pod.Namespace == namespace && cluster.IsReady(pod) }
	return c.Lists("Pod", namespace) && !slices.ContainsFunc(c.Objects.Pods, isReadyThere)
}

// unreadyNamesake returns the first of the pods that a Service seems to mean, if their labels
// are not shown and none is ready. Those are the ones named like it, or else all that there are.
func unreadyNamesake(c *cluster.Cluster, service *cluster.Service) *corev1.Pod {
	if service.Object == nil || service.Object.Spec.PublishNotReadyAddresses {
		return nil
	}
	var unlabelled, namesakes []*corev1.Pod
	for _, pod := range c.Objects.Pods {
		if pod.Namespace != service.Namespace || pod.Labels != nil || !c.Objects.Partial[pod] {
			continue
		}
		unlabelled = append(unlabelled, pod)
		if isNamedLike(pod, service.Object) {
			namesakes = append(namesakes, pod)
		}
	}
	if len(namesakes) == 0 && hasNoReadyPod(c, service.Namespace) {
		namesakes = unlabelled
	}
	if len(namesakes) == 0 || slices.ContainsFunc(namesakes, cluster.IsReady) {
		return nil
	}
	return namesakes[0]
}

// isNamedLike reports whether a pod's name starts with the Service's, or with a value of its selector.
func isNamedLike(pod *corev1.Pod, service *corev1.Service) bool {
	names := []string{strings.TrimSuffix(strings.TrimSuffix(service.Name, "-service"), "-svc")}
	names = slices.AppendSeq(names, maps.Values(service.Spec.Selector))
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(pod.Name+"-", name+"-") })
}

// unreadyPodOf returns the pod that a finding of noEndpoints blames by its name, or nil.
func unreadyPodOf(group *analysis.Group) *corev1.Pod {
	if port := group.First().Port; port != nil {
		return unreadyNamesake(group.Cluster, port.Service)
	}
	return nil
}

// showWhyUnready proposes the log of a pod that crashes, and the events of any other.
func showWhyUnready(pod *corev1.Pod) []report.Command {
	if slices.Contains([]string{"CrashLoopBackOff", "Error", "OOMKilled"}, unreadyReason(pod)) {
		return onKubectl(kubectl(pod.Namespace, "logs", "", pod.Name, "--previous"))
	}
	if !validNames(pod.Namespace, pod.Name) {
		return nil
	}
	return onKubectl(shellLine("kubectl", "-n", pod.Namespace, "get", "events", "--field-selector=involvedObject.name="+pod.Name))
}
