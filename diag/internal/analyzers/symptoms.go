package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file names the likely causes of a failed attempt that the input cannot settle.

// symptom is a failed attempt at a Service's port, and what the other attempts add to it.
type symptom struct {
	*analysis.Attempt
	scope *analysis.Scope
	port  *cluster.Port
}

// likelyCauses are in the order of their likelihood, whichever of them fit.
var likelyCauses = []*analysis.Analyzer{
	likelyCause("outside-the-nodes", "a cloud security group or another firewall in front of the nodes may keep clients from %s",
		func(s symptom) bool { return s.timedOut() && s.Client.IsOutside() && !s.onlyOnPodsNode() }),
	likelyCause("overlay-blocked", "a firewall between the nodes may block the tunnel to the pods of %s (UDP 8472 or 4789, or IP-in-IP)",
		func(s symptom) bool { return s.timedOut() && s.mayCrossNodes() }),
	likelyCause("forward-drop", "a FORWARD policy of DROP, such as Docker sets, may stop connections to %s",
		func(s symptom) bool { return s.timedOut() && s.crosses(cluster.FilterUnknown) }),
	likelyCause("local-policy", "%s may have externalTrafficPolicy: Local, which serves it only on the nodes that run its pods",
		func(s symptom) bool { return s.timedOut() && s.onlyOnPodsNode() && s.policyIsHidden() }),
	likelyCause("no-endpoints", "%s may have no ready endpoint: its selector matches no pod, or the pods are not ready",
		func(s symptom) bool {
			return s.alwaysRefused() && !s.port.Service.EndpointsKnown && len(s.port.Endpoints) == 0
		}),
	likelyCause("target-port-closed", "the pods of %s may not listen on its targetPort, or only on 127.0.0.1",
		func(s symptom) bool { return s.alwaysRefused() && s.socketsAreHidden() }),
	likelyCause("proxy-rules-missing", "kube-proxy may not be running on the node dialled, so that nothing there serves %s",
		func(s symptom) bool { return s.Observed == report.Refused && s.crossesUnreadNode() }),
	likelyCause("firewalld-blocks", `firewalld or a like firewall on a node may reject connections to %s, with "No route to host"`,
		func(s symptom) bool { return s.Observed == report.Unreachable && s.crosses(cluster.FilterUnknown) }),
	likelyCause("route-missing", "the client may have no route to the node, or the node none to the pods of %s",
		func(s symptom) bool { return s.Observed == report.Unreachable && s.Predicted.OK < 1 }),
}

// likelyCause returns an analyzer that suspects a cause wherever the symptoms fit it.
// The headline has a %s for the Services.
func likelyCause(id, headline string, fits func(symptom) bool) *analysis.Analyzer {
	check := func(scope *analysis.Scope) (found []*analysis.Diagnostic) {
		for _, a := range scope.Attempts {
			if a.Unexplained() && a.Frontend.Proxied() && fits(symptom{a, scope, a.Frontend.Port}) {
				d := a.Diagnostic().AsSuspicion()
				d.Fallback = true
				found = append(found, d)
			}
		}
		return found
	}
	describe := func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf(headline, group.ServiceList()), []string{"This only fits how the attempts ended. Nothing in the input shows it."}
	}
	return &analysis.Analyzer{ID: id, CheckCluster: check, Describe: describe}
}

// timedOut leaves out an attempt whose whole way is shown, which outsideTheNodes reports.
func (s symptom) timedOut() bool { return s.Observed == report.Timeout && s.Predicted.OK < 1 }

// alwaysRefused reports whether it was refused, and no attempt shows that a backend answers.
func (s symptom) alwaysRefused() bool {
	return s.Observed == report.Refused && !slices.ContainsFunc(s.scope.Attempts, func(other *analysis.Attempt) bool {
		atEndpoint := s.port.Endpoint(netip.AddrPortFrom(other.Host, other.Port)) != nil
		atBackend := other.Frontend.Port == s.port || atEndpoint
		return atBackend && other.Observed == report.OK
	})
}

func (s symptom) onlyOnPodsNode() bool { return worksOnlyOnPodsNode(s.scope, s.Attempt) }

// worksOnlyOnPodsNode reports whether an attempt that failed differs from one that worked in the node
// that it entered at, and not in being from outside. The one that worked must have a backend there.
func worksOnlyOnPodsNode(scope *analysis.Scope, failed *analysis.Attempt) bool {
	port := failed.Frontend.Port
	return port != nil && slices.ContainsFunc(scope.Attempts, func(worked *analysis.Attempt) bool {
		if worked.Observed != report.OK || worked.Frontend.Port != port {
			return false
		}
		if worked.FromInside() && !failed.FromInside() {
			return false
		}
		entry := entryOf(worked)
		if entry == nil {
			return worked.To != failed.To
		}
		mayRunBackend := port.RunsOn(entry) || !podsArePlaced(port)
		return mayRunBackend && entry != entryOf(failed)
	})
}

// entryOf returns the node that sends an attempt on to a backend, or nil if the input does not tell.
func entryOf(a *analysis.Attempt) *cluster.Node {
	if a.Frontend.Node == nil && a.FromInside() && a.Frontend.Kind == cluster.ClusterIP {
		return a.Client.Node
	}
	return a.Frontend.Node
}

// podsArePlaced reports whether the input says which nodes run a port's backends.
func podsArePlaced(port *cluster.Port) bool {
	return len(port.Endpoints) > 0 && !slices.ContainsFunc(port.Endpoints, func(e cluster.Endpoint) bool {
		return e.Pod != nil && e.Pod.NodeGuessed
	})
}

// mayCrossNodes reports whether the connection may go from one node to another.
func (s symptom) mayCrossNodes() bool {
	if hasOneNode(s.scope.Cluster) {
		return false
	}
	return len(s.Nodes) > 1 || entryOf(s.Attempt) == nil || !podsArePlaced(s.port)
}

func hasOneNode(c *cluster.Cluster) bool { return c.Objects.Listed["Node"] && len(c.Nodes) == 1 }

// crosses reports whether a node on the way has that gap in its rules.
func (s symptom) crosses(gap cluster.RuleGaps) bool {
	return slices.ContainsFunc(s.Nodes, func(n *cluster.Node) bool { return s.scope.Cluster.RuleGaps(n, n.Addrs[0])&gap != 0 })
}

// crossesUnreadNode reports whether the input has no dump at all of the first node on the way.
func (s symptom) crossesUnreadNode() bool { return len(s.Nodes) > 0 && s.Nodes[0].Saved == nil }

// policyIsHidden reports whether the Service is known only from a table, which does not show its traffic policy.
func (s symptom) policyIsHidden() bool {
	object := s.port.Service.Object
	isExternal := s.Frontend.Kind != cluster.ClusterIP
	return isExternal && object != nil && s.scope.Cluster.Objects.Partial[object] && object.Spec.ExternalTrafficPolicy == ""
}

func (s symptom) socketsAreHidden() bool {
	return !slices.ContainsFunc(s.port.Endpoints, func(e cluster.Endpoint) bool {
		return e.Pod != nil && s.scope.Cluster.ShowsSocketsOf(e.Pod)
	})
}
