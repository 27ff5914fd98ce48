package analyzers

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var noEndpoints = analysis.Analyzer{
	ID: "no-endpoints",

	Transient: true,
	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		p := pass.Conn.Frontend.Port
		if !pass.Conn.Frontend.Proxied() || pass.Path.TentativeOutcome == report.OK || pass.Translated() {
			return nil
		}
		rulesSaySo := pass.RefusedByProxy() && pass.EndedBy(packet.Rejected, packet.NoRealServer)
		if addr := pass.Conn.To.Addr(); !p.Service.Serves(addr) || len(p.Usable(addr, nil)) > 0 || !p.Service.EndpointsKnown && !rulesSaySo {
			return nil
		}
		diagnostic := whyNoEndpoints(pass.Cluster, p)
		if pass.RefusedByProxy() && pass.ProxyNode() == pass.Cluster.Nodes[0] {
			diagnostic.Evidence = append(diagnostic.Evidence, pass.QuoteStop())
		}
		return diagnostic
	},
	// A manifest or a table may show no address to dial.
	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, p := range scope.Ports {
			if p.Service.EndpointsKnown && len(p.Usable(cluster.ExternalAddrs[0], nil))+len(p.Usable(cluster.ExternalAddrs[1], nil)) == 0 {
				claims = append(claims, whyNoEndpoints(scope.Cluster, p))
			}
		}
		for _, route := range scope.Dangling {
			claims = append(claims, danglingRoute(scope.Cluster, route))
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		if group.First().Port == nil {
			return "an Ingress leads to " + group.ServiceList() + ", where there is no such port or Service", group.Notes()
		}
		if group.Severity == report.Info {
			return group.ServiceList() + " is scaled to zero", group.Notes()
		}
		return group.ServiceList() + " has no ready endpoint", group.Notes()
	},
	SuggestFixes: suggestOwnCommands("Change the manifest too."),
	Next: func(group *analysis.Group) []report.Command {
		if group.First().Port == nil {
			return nil
		}
		s := group.First().Port.Service
		if group.Severity == report.Info || len(group.First().Commands) > 0 || kubectl(s.Namespace, "get", "service", s.Name) == "" {
			return nil
		}
		return onKubectl(line("kubectl", "-n", s.Namespace, "get", "pods", "--show-labels"))
	},
}

func danglingRoute(c *cluster.Cluster, route cluster.IngressRoute) *analysis.Diagnostic {
	ing := route.Ingress
	diagnostic := analysis.New(report.Error, nil, quoteObject(c, ing, "Ingress "+ing.Namespace+"/"+ing.Name))
	diagnostic.Service = ing.Namespace + "/" + route.Service
	diagnostic.Note = fmt.Sprintf("The controller of Ingress %s/%s has nowhere to send %s%s.", ing.Namespace, ing.Name, cmp.Or(route.Host, "*"), route.Path)
	return diagnostic.As("Ingress to " + diagnostic.Service)
}

func whyNoEndpoints(c *cluster.Cluster, p *cluster.Port) *analysis.Diagnostic {
	s := p.Service
	diagnostic := analysis.New(report.Error, nil).AsCertain().As(s.String()) // each Service has its own reason
	if diagnostic.Port = p; s.Object == nil {
		diagnostic.Note = "kube-proxy's rules say so; the Service and its pods would tell why."
		return diagnostic
	}
	selector := labels.Set(s.Object.Spec.Selector)
	if len(selector) == 0 {
		if !c.Objects.Partial[s.Object] {
			diagnostic.Note = "It has no selector, so someone must write its EndpointSlice."
		}
		return diagnostic
	}
	diagnostic.Evidence = []report.Evidence{quoteObject(c, s.Object, fmt.Sprintf("Service %s: selector %s", s, selector))}
	if diagnostic.Note = scaledToZero(c, s.Namespace, selector); diagnostic.Note != "" {
		diagnostic.Severity = report.Info
		return diagnostic
	}
	pod := closestPod(c, s.Namespace, selector)
	if pod == nil {
		diagnostic.Note = fmt.Sprintf("No pod in the input has the labels %s.", selector)
		return diagnostic
	}
	name := pod.Namespace + "/" + pod.Name
	diagnostic.Evidence = append(diagnostic.Evidence, quoteObject(c, pod, fmt.Sprintf("Pod %s: labels %s", name, labels.Set(pod.Labels))))
	switch {
	case pod.Namespace != s.Namespace:
		diagnostic.Note = fmt.Sprintf("Pod %s has the labels, but a Service selects only in its own namespace.", name)
	case !selector.AsSelector().Matches(labels.Set(pod.Labels)):
		diagnostic.Note, diagnostic.Commands = nearMiss(s, pod)
	case p.TargetOn(pod) == 0 && !c.Objects.Partial[pod]:
		diagnostic.Note = fmt.Sprintf("Pod %s is selected, but has no %s port named %q, which targetPort asks for.", name, p.Protocol, p.Target.StrVal)
	case !cluster.IsReady(pod):
		diagnostic.Note = fmt.Sprintf("Pod %s is selected, but is not ready%s.", name, unreadyReason(pod))
	default:
		diagnostic.Note = fmt.Sprintf("Pod %s is selected and ready, so the endpoint controller is behind, or the pod has no address in the Service's IP family.", name)
	}
	return diagnostic
}
