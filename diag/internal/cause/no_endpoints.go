package cause

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var noEndpoints = Cause{
	ID:    "no-endpoints",
	Title: "The Service has no ready endpoint",
	Explanation: `With no endpoint, kube-proxy rejects the connection on every address, and no node is at fault. A pod becomes an endpoint if it is in the Service's namespace, has every label of the selector, is ready, and has the container port that a named ´targetPort´ refers to. The finding says which of these fails, and names the pod that comes closest.

A workload that is scaled to zero is only noted; telling that needs Deployments and StatefulSets in the input.`,

	Claim: func(a *Attempt) *Claim {
		p := a.Conn.Offer.Port
		if !a.Conn.Offer.Proxied() || a.Reading == report.OK || a.translated() || !p.Service.Serves(a.Conn.To.Addr()) ||
			len(p.Usable(a.Conn.To.Addr(), nil)) > 0 || !p.Service.EndpointsKnown && !(a.turnedAway() && a.endedBy(packet.Rejected, packet.NoRealServer)) {
			return nil
		}
		found := whyNoEndpoints(a.Cluster, p)
		if a.turnedAway() && a.proxyNode() == a.Nodes[0] {
			found.Evidence = append(found.Evidence, a.quoteStop())
		}
		return found
	},
	// A manifest or a table may show no address to dial.
	Inspect: func(s *Scope) (claims []*Claim) {
		for _, p := range s.Ports {
			if p.Service.EndpointsKnown && len(p.Usable(cluster.FarAway[0], nil))+len(p.Usable(cluster.FarAway[1], nil)) == 0 {
				claims = append(claims, whyNoEndpoints(s.Cluster, p))
			}
		}
		return claims
	},
	Tell: func(c *Case) (string, []string) {
		if c.Severity == report.Info {
			return c.services() + " is scaled to zero", c.notes()
		}
		return c.services() + " has no ready endpoint", c.notes()
	},
	Mend: ownRemedies("Change the manifest too."),
	Next: func(c *Case) []report.Command {
		s := c.First().Port.Service
		if c.Severity == report.Info || len(c.First().Remedy) > 0 || kubectl(s.Namespace, "get", "service", s.Name) == "" {
			return nil
		}
		return onKubectl(line("kubectl", "-n", s.Namespace, "get", "pods", "--show-labels"))
	},
}

func whyNoEndpoints(c *cluster.Cluster, p *cluster.Port) *Claim {
	s := p.Service
	found := claim(report.Error, nil).certain().as(s.String()) // each Service has its own reason
	if found.Port = p; s.Object == nil {
		found.Note = "kube-proxy's rules say so; the Service and its pods would tell why."
		return found
	}
	selector := labels.Set(s.Object.Spec.Selector)
	if len(selector) == 0 {
		if !c.Objects.Partial[s.Object] {
			found.Note = "It has no selector, so someone must write its EndpointSlice."
		}
		return found
	}
	found.Evidence = []report.Evidence{quoteObject(c, s.Object, fmt.Sprintf("Service %s: selector %s", s, selector))}
	for _, w := range c.Objects.Workloads {
		if w.Namespace == s.Namespace && w.Spec.Replicas != nil && w.Kind != "ReplicaSet" && selector.AsSelector().Matches(labels.Set(w.Spec.Template.Labels)) {
			if *w.Spec.Replicas > 0 {
				found.Severity = report.Error
				break
			}
			found.Severity, found.Note = report.Info, fmt.Sprintf("%s %s has 0 replicas.", w.Kind, w.Name)
		}
	}
	if found.Severity == report.Info {
		return found
	}
	pod := closestPod(c, s.Namespace, selector)
	if pod == nil {
		found.Note = fmt.Sprintf("No pod in the input has the labels %s.", selector)
		return found
	}
	name := pod.Namespace + "/" + pod.Name
	found.Evidence = append(found.Evidence, quoteObject(c, pod, fmt.Sprintf("Pod %s: labels %s", name, labels.Set(pod.Labels))))
	switch {
	case pod.Namespace != s.Namespace:
		found.Note = fmt.Sprintf("Pod %s has the labels, but a Service selects only in its own namespace.", name)
	case !selector.AsSelector().Matches(labels.Set(pod.Labels)):
		found.Note, found.Remedy = nearMiss(s, pod)
	case p.TargetOn(pod) == 0 && !c.Objects.Partial[pod]:
		found.Note = fmt.Sprintf("Pod %s is selected, but has no %s port named %q, which targetPort asks for.", name, p.Protocol, p.Target.StrVal)
	case !cluster.IsReady(pod):
		found.Note = fmt.Sprintf("Pod %s is selected, but is not ready%s.", name, unreadyReason(pod))
	default:
		found.Note = fmt.Sprintf("Pod %s is selected and ready, so the endpoint controller is behind, or the pod has no address in the Service's IP family.", name)
	}
	return found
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
	if want == have || have == "" {
		return float64(btoi(want == have))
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

func nearMiss(s *cluster.Service, pod *corev1.Pod) (string, []Command) {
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
	return fmt.Sprintf("Its selector matches no pod. %s/%s comes closest, but has %s.", pod.Namespace, pod.Name, list(differences)),
		[]Command{patchService(s, `"selector":`+string(spec), `"selector":`+string(undo))}
}

func unreadyReason(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		if status.State.Waiting != nil {
			return ": " + status.State.Waiting.Reason
		}
	}
	if pod.Status.Phase != corev1.PodRunning && pod.Status.Phase != "" {
		return ": " + string(pod.Status.Phase)
	}
	return ": its readiness probe fails"
}
