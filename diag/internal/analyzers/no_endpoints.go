package analyzers

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Each Service has its own reason, so the variant of noEndpoints is the Service's name.
var noEndpoints = analysis.Analyzer{
	ID:           "no-endpoints",
	Transient:    true,
	CheckPath:    checkNoEndpoints,
	CheckCluster: checkObjectsForEndpoints,
	Describe:     describeNoEndpoints,
	SuggestFixes: suggestOwnCommands(persistManifest),
	Next:         showWhyNoEndpoints,
}

const onlyRulesSaySo = "kube-proxy's rules say so; the Service and its pods would tell why."

// checkNoEndpoints reports a connection to a Service port that has no endpoint to send it to.
func checkNoEndpoints(pass *analysis.Pass) *analysis.Diagnostic {
	if !pass.Conn.Frontend.Proxied() || pass.Path.TentativeOutcome == report.OK || pass.Translated() {
		return nil
	}
	port := pass.Conn.Frontend.Port
	addr := pass.Conn.To.Addr()
	if !port.Service.Serves(addr) || len(port.Usable(addr, nil)) > 0 {
		return nil
	}
	rulesSaySo := pass.RefusedByProxy() && pass.EndedBy(packet.Rejected, packet.NoRealServer)
	if !port.Service.EndpointsKnown && !rulesSaySo {
		return nil
	}
	d := whyNoEndpoints(pass.Cluster, port)
	// Every node has the same rule, so quote only the first node's.
	if pass.RefusedByProxy() && pass.ProxyNode() == pass.Cluster.Nodes[0] {
		d.Evidence = append(d.Evidence, pass.QuoteStop())
	}
	return d
}

// checkObjectsForEndpoints needs no path, because a manifest or a table may show no address to dial.
func checkObjectsForEndpoints(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, port := range scope.Ports {
		usable := len(port.Usable(cluster.ExternalAddrs[0], nil)) + len(port.Usable(cluster.ExternalAddrs[1], nil))
		if port.Service.EndpointsKnown && usable == 0 {
			found = append(found, whyNoEndpoints(scope.Cluster, port))
		}
		found = append(found, onlyUnreadyPods(scope.Cluster, port)...)
	}
	return append(found, saidToHaveNoEndpoints(scope)...)
}

func describeNoEndpoints(group *analysis.Group) (string, []string) {
	if group.Severity == report.Info {
		return group.ServiceList() + " is scaled to zero", group.Notes()
	}
	summary := group.ServiceList() + " has no ready endpoint"
	if group.First().Undecided {
		summary = group.ServiceList() + " seems to have no ready endpoint"
	}
	if pod := unreadyPodOf(group); pod != nil {
		summary += fmt.Sprintf(": pod %s is not ready (%s)", pod.Name, unreadyReason(pod))
	}
	return summary, group.Notes()
}

// showWhyNoEndpoints proposes a look at the Service or its pods, where there is a fault and no fix for it.
func showWhyNoEndpoints(group *analysis.Group) []report.Command {
	first := group.First()
	if group.Severity == report.Info || len(first.Commands) > 0 {
		return nil
	}
	pod := unreadyPodOf(group)
	switch {
	case pod != nil && first.Undecided:
		return nil // the step that asks for the pods' labels settles it
	case pod != nil:
		return showWhyUnready(pod)
	}
	namespace, name, _ := strings.Cut(group.Variant, "/")
	switch {
	case !validNames(namespace, name):
		return nil
	case first.Port == nil || first.Port.Service.Object == nil:
		return onKubectl(shellLine("kubectl", "-n", namespace, "get", "services,endpoints,pods", "-o", "wide", "--show-labels"))
	}
	return onKubectl(shellLine("kubectl", "-n", namespace, "get", "pods", "--show-labels"))
}

// whyNoEndpoints reports a port with no endpoints, and gives the reason as far as the objects show it.
func whyNoEndpoints(c *cluster.Cluster, port *cluster.Port) *analysis.Diagnostic {
	service := port.Service
	d := analysis.New(report.Error, nil).AsCertain().As(service.String())
	d.Port = port
	if service.Object == nil {
		d.Note = onlyRulesSaySo
		return d
	}
	selector := labels.Set(service.Object.Spec.Selector)
	if len(selector) == 0 {
		if !c.Objects.Partial[service.Object] {
			d.Note = "It has no selector, so someone must write its EndpointSlice."
		}
		return d
	}
	d.Evidence = []report.Evidence{quoteObject(c, service.Object, fmt.Sprintf("Service %s: selector %s", service, selector))}
	d.Note = scaledToZero(c, service.Namespace, selector)
	if d.Note != "" {
		d.Severity = report.Info
		return d
	}
	pod := closestPod(c, service.Namespace, selector)
	if pod == nil {
		d.Note = fmt.Sprintf("No pod in the input has the labels %s.", selector)
		if unready := unreadyNamesake(c, service); unready != nil {
			d.Note = goingByName(unready)
		}
		return d
	}
	name := pod.Namespace + "/" + pod.Name
	d.Evidence = append(d.Evidence, quoteObject(c, pod, fmt.Sprintf("Pod %s: labels %s", name, labels.Set(pod.Labels))))
	switch {
	case pod.Namespace != service.Namespace:
		d.Note = fmt.Sprintf("Pod %s has the labels, but a Service selects only in its own namespace.", name)
	case !selector.AsSelector().Matches(labels.Set(pod.Labels)):
		d.Note, d.Commands = nearMiss(service, pod)
	case port.TargetOn(pod) == 0 && !c.Objects.Partial[pod]:
		d.Note = fmt.Sprintf("Pod %s is selected, but has no %s port named %q, which targetPort asks for.",
			name, port.Protocol, port.Target.StrVal)
	case !cluster.IsReady(pod):
		d.Note = fmt.Sprintf("Pod %s is selected, but is not ready: %s.", name, unreadyReason(pod))
	default:
		d.Note = "Pod " + name + " is selected and ready, " +
			"so the endpoint controller is behind, or the pod has no address in the Service's IP family."
	}
	return d
}
