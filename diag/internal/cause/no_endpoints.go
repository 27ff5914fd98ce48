package cause

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var noEndpoints = Cause{
	ID:    "no-endpoints",
	Title: "The Service has no ready endpoint",
	Explanation: `With no endpoint, kube-proxy rejects the connection on every address, and no node is at fault. A pod becomes an endpoint if it is in the Service's namespace, has every label of the selector, is ready, and has the container port that a named ´targetPort´ refers to. The finding says which of these fails, and names the pod that comes closest.

An Ingress that names a Service or port that does not exist is reported here too.

A workload that is scaled to zero is only noted; telling that needs Deployments and StatefulSets in the input.`,

	Transient: true,
	Claim: func(a *Attempt) *Claim {
		p := a.Conn.Offer.Port
		if !a.Conn.Offer.Proxied() || a.Reading == report.OK || a.translated() {
			return nil
		}
		rulesSaySo := a.turnedAway() && a.endedBy(packet.Rejected, packet.NoRealServer)
		if addr := a.Conn.To.Addr(); !p.Service.Serves(addr) || len(p.Usable(addr, nil)) > 0 || !p.Service.EndpointsKnown && !rulesSaySo {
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
		for _, route := range s.Dangling {
			claims = append(claims, danglingRoute(s.Cluster, route))
		}
		return claims
	},
	Tell: func(c *Case) (string, []string) {
		if c.First().Port == nil {
			return "an Ingress leads to " + c.services() + ", where there is no such port or Service", c.notes()
		}
		if c.Severity == report.Info {
			return c.services() + " is scaled to zero", c.notes()
		}
		return c.services() + " has no ready endpoint", c.notes()
	},
	Mend: ownRemedies("Change the manifest too."),
	Next: func(c *Case) []report.Command {
		if c.First().Port == nil {
			return nil
		}
		s := c.First().Port.Service
		if c.Severity == report.Info || len(c.First().Remedy) > 0 || kubectl(s.Namespace, "get", "service", s.Name) == "" {
			return nil
		}
		return onKubectl(line("kubectl", "-n", s.Namespace, "get", "pods", "--show-labels"))
	},
}

func danglingRoute(c *cluster.Cluster, route cluster.Route) *Claim {
	ing := route.Ingress
	found := claim(report.Error, nil, quoteObject(c, ing, "Ingress "+ing.Namespace+"/"+ing.Name))
	found.Service = ing.Namespace + "/" + route.Service
	found.Note = fmt.Sprintf("The controller of Ingress %s/%s has nowhere to send %s%s.", ing.Namespace, ing.Name, cmp.Or(route.Host, "*"), route.Path)
	return found.as("Ingress to " + found.Service)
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
	if found.Note = scaledToZero(c, s.Namespace, selector); found.Note != "" {
		found.Severity = report.Info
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
