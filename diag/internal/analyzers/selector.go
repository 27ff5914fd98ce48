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

// scaledToZero returns a sentence if every workload that the selector matches has no replicas, or else "".
func scaledToZero(c *cluster.Cluster, namespace string, selector labels.Set) (note string) {
	for _, workload := range c.Objects.Workloads {
		// Skip ReplicaSets, because an old one has no replicas in any case.
		if workload.Namespace != namespace || workload.Kind == "ReplicaSet" {
			continue
		}
		if !selector.AsSelector().Matches(labels.Set(workload.Spec.Template.Labels)) {
			continue
		}
		if workload.Spec.Replicas == nil || *workload.Spec.Replicas > 0 {
			return ""
		}
		note = fmt.Sprintf("%s %s has 0 replicas.", workload.Kind, workload.Name)
	}
	return note
}

// closestPod returns the pod that the selector most likely means, or nil if none is even half alike.
func closestPod(c *cluster.Cluster, namespace string, selector labels.Set) (closest *corev1.Pod) {
	best := 0.5
	for _, pod := range c.Objects.Pods {
		score := 0.0
		for key, want := range selector {
			score += similarity(want, pod.Labels[key]) / float64(len(selector))
		}
		if pod.Namespace != namespace { // such a pod counts only if all its labels match
			score = 0.9 * math.Floor(score+1e-9)
		}
		firstGoodEnough := closest == nil && score == best
		if score > best || firstGoodEnough {
			closest, best = pod, score
		}
	}
	return closest
}

// similarity is 1 for equal values and 0 for a missing label. Other values score
// from 0.2 to 0.9, by the length of their common prefix and suffix.
func similarity(want, have string) float64 {
	switch have {
	case want:
		return 1
	case "":
		return 0
	}
	shorter := min(len(want), len(have))
	shared := 0
	for shared < shorter && want[shared] == have[shared] {
		shared++
	}
	for i := 1; shared < shorter && want[len(want)-i] == have[len(have)-i]; i++ {
		shared++
	}
	return 0.2 + 0.7*float64(shared)/float64(max(len(want), len(have)))
}

// nearMiss says how a pod's labels differ from a Service's selector, and returns the patch that makes the selector fit.
func nearMiss(service *cluster.Service, pod *corev1.Pod) (note string, fix []analysis.Command) {
	selector := service.Object.Spec.Selector
	var differences []string
	patch, undo := map[string]any{}, map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		want := selector[key]
		have, labelled := pod.Labels[key]
		switch {
		case !labelled:
			differences = append(differences, "no label "+key)
			patch[key] = nil // in a merge patch, null removes the key
			undo[key] = want
		case have != want:
			differences = append(differences, fmt.Sprintf("%s=%s, not %s", key, have, want))
			patch[key] = have
			undo[key] = want
		}
	}
	patchJSON, _ := json.Marshal(patch)
	undoJSON, _ := json.Marshal(undo)
	note = fmt.Sprintf("Its selector matches no pod. %s/%s comes closest, but has %s.", pod.Namespace, pod.Name, analysis.List(differences))
	return note, []analysis.Command{patchService(service, `"selector":`+string(patchJSON), `"selector":`+string(undoJSON))}
}

// unreadyReason says why a pod is not ready, as far as its status shows.
func unreadyReason(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		if status.State.Waiting != nil {
			return status.State.Waiting.Reason
		}
	}
	if pod.Status.Reason != "" {
		return pod.Status.Reason
	}
	if pod.Status.Phase != corev1.PodRunning && pod.Status.Phase != "" {
		return string(pod.Status.Phase)
	}
	return "its readiness probe fails"
}
