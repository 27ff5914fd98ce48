package analyzers

import (
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file reads what kube-proxy itself says of a Service, in the comments of its rules. They
// settle a question where a node's rules are shown only in part, so that no path reaches them.

// proxyComment is a rule whose comment says something of a Service.
type proxyComment struct {
	node    *cluster.Node
	rule    packet.Step
	service string
	// port is nil if the comment is all that the input shows of it.
	port *cluster.Port
}

var commentSubject = regexp.MustCompile(`["\s]([a-z\d-]+)/([a-z\d-]+)(?::([a-z\d-]*))? has no `)

// proxyComments returns the comments that end with a phrase, and are about the Services in question.
func proxyComments(scope *analysis.Scope, phrase string) (found []proxyComment) {
	c := scope.Cluster
	anyChain := func(packet.Place) bool { return true } // a fragment need not show the chain's name
	for _, n := range scope.Entries {
		if c.RuleGaps(n, n.Addrs[0])&(cluster.FilterUnknown|cluster.NATUnknown) == 0 {
			continue
		}
		for _, chain := range c.State(n).Own.Chains(anyChain) {
			for _, rule := range chain.Rules() {
				if !strings.Contains(rule.Text, phrase) {
					continue
				}
				comment, inScope := readProxyComment(scope, rule)
				if inScope {
					comment.node = n
					found = append(found, comment)
				}
			}
		}
	}
	return found
}

// readProxyComment reports false if the comment is about no Service in question.
func readProxyComment(scope *analysis.Scope, rule packet.Step) (proxyComment, bool) {
	m := commentSubject.FindStringSubmatch(rule.Text)
	if m == nil {
		return proxyComment{}, false
	}
	namespace, name, portName := m[1], m[2], m[3]
	comment := proxyComment{rule: rule, service: namespace + "/" + name}
	for _, port := range scope.Ports {
		mayBeThatPort := port.Name == portName || port.Name == ""
		if mayBeThatPort && port.Service.String() == comment.service {
			comment.port = port
			return comment, true
		}
	}
	inNamespace := scope.Namespace == "" || scope.Namespace == namespace
	// A check passes over Services that are not exposed, unless they are all that there is.
	worthChecking := !isForClusterIP(rule) || scope.Empty
	return comment, scope.AllServices && inNamespace && worthChecking && !scope.Cluster.Lists("Service", namespace)
}

// isForClusterIP reports whether one of kube-proxy's verdicts is on a cluster IP. Old
// releases have those on node ports in the same chain, for every local address.
func isForClusterIP(rule packet.Step) bool {
	return rule.Place.Chain == platform.ServicesChain && !strings.Contains(rule.Text, "dst-type LOCAL")
}

// saidToHaveNoEndpoints reports the Services that kube-proxy rejects, unless the input shows their endpoints.
func saidToHaveNoEndpoints(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, comment := range proxyComments(scope, platform.NoEndpointsComment) {
		d := analysis.New(report.Error, nil).As(comment.service)
		d.Service = comment.service
		d.Note = onlyRulesSaySo
		if port := comment.port; port != nil {
			if port.Service.EndpointsKnown || len(port.Endpoints) > 0 {
				continue
			}
			d = whyNoEndpoints(scope.Cluster, port)
		}
		d.Evidence = append(d.Evidence, sim.Quote(comment.rule))
		found = append(found, d)
	}
	return found
}

// saidToHaveNoLocalEndpoints reports the nodes on which kube-proxy drops a Service's connections.
func saidToHaveNoLocalEndpoints(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, comment := range proxyComments(scope, platform.NoLocalEndpointsComment) {
		if isForClusterIP(comment.rule) || objectsDenyLocalDrop(scope.Cluster, comment) {
			continue
		}
		d := analysis.New(report.Info, comment.node, sim.Quote(comment.rule)).As(droppedByExternalPolicy)
		d.Service = comment.service
		found = append(found, d)
	}
	return found
}

// objectsDenyLocalDrop reports whether the objects show a backend on the comment's node, or another policy than Local.
func objectsDenyLocalDrop(c *cluster.Cluster, comment proxyComment) bool {
	port := comment.port
	if port == nil {
		return false
	}
	object := port.Service.Object
	hasOtherPolicy := object != nil && !c.Objects.Partial[object] && !port.Service.ExternalPolicyLocal
	runsThere := podsArePlaced(port) && port.RunsOn(comment.node)
	return hasOtherPolicy || runsThere
}
