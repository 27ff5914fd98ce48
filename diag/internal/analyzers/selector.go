package analyzers

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
)

// This file works out why a selector yields no endpoint.

// scaledToZero says so if every workload that the selector means has no replicas.
func scaledToZero(c *cluster.Cluster, namespace string, selector labels.Set) (note string) {
	for _, w := range c.Objects.Workloads {
		// An old ReplicaSet has no replicas in any case.
		if w.Namespace != namespace || w.Kind == "ReplicaSet" || !selector.AsSelector().Matches(labels.Set(w.Spec.Template.Labels)) {
			continue
		}
		if w.Spec.Replicas == nil || *w.Spec.Replicas > 0 {
			return ""
		}
		note = fmt.Sprintf("%s %s has 0 replicas.", w.Kind, w.Name)
	}
	return note
}

// closestPod returns the pod that the selector most likely means, or nil.
func closestPod(c *cluster.Cluster, namespace string, selector labels.Set) (closest *corev1.Pod) {
	best := 0.5
	for _, pod := range c.Objects.Pods {
		score := 0.0
		for key, want := range selector {
			score += similarity(want, pod.Labels[key]) / float64(len(selector))
		}
		if pod.Namespace != namespace { // worth naming only if it matches whole
			score = 0.9 * math.Floor(score+1e-9)
		}
		if score > best || score == best && closest == nil {
			closest, best = pod, score
		}
	}
	return closest
}

// similarity is 1 for equal values, and less the less they start and end alike.
// Having the key at all counts for something.
func similarity(want, have string) float64 {
	switch have {
	case want:
		return 1
	case "":
		return 0
	}
	shared, n := 0, min(len(want), len(have))
	for shared < n && want[shared] == have[shared] {
		shared++
	}
	for i := 1; shared < n && want[len(want)-i] == have[len(have)-i]; i++ {
		shared++
	}
	return 0.2 + 0.7*float64(shared)/float64(max(len(want), len(have)))
}

func nearMiss(s *cluster.Service, pod *corev1.Pod) (string, []analysis.Command) {
	var differences []string
	wanted, was := map[string]any{}, map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(s.Object.Spec.Selector)) {
		want := s.Object.Spec.Selector[key]
		if have, labelled := pod.Labels[key]; !labelled {
			differences, wanted[key], was[key] = append(differences, fmt.Sprintf("no label %s", key)), nil, want
		} else if have != want {
			differences, wanted[key], was[key] = append(differences, fmt.Sprintf("%s=%s, not %s", key, have, want)), have, want
		}
	}
	spec, _ := json.Marshal(wanted)
	undo, _ := json.Marshal(was)
	return fmt.Sprintf("Its selector matches no pod. %s/%s comes closest, but has %s.", pod.Namespace, pod.Name, analysis.List(differences)),
		[]analysis.Command{patchService(s, `"selector":`+string(spec), `"selector":`+string(undo))}
}

func unreadyReason(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		if status.State.Waiting != nil {
			return ": " + status.State.Waiting.Reason
		}
	}
	if pod.Status.Reason != "" {
		return ": " + pod.Status.Reason
	}
	if pod.Status.Phase != corev1.PodRunning && pod.Status.Phase != "" {
		return ": " + string(pod.Status.Phase)
	}
	return ": its readiness probe fails"
}
