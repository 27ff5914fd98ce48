package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file finds the gaps in the input that no single path shows.

func checkScopeForGaps(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, problem := range scope.Cluster.Problems {
		found = append(found, gap(unreadable, nil, problem.Error()))
	}
	found = slices.Concat(found, hiddenEndpoints(scope), hiddenRules(scope), hiddenControllers(scope), missingNodes(scope))
	if scope.AsIfNATed {
		found = append(found, gap(unknownAddress, nil, ""))
	}
	if scope.Empty {
		found = append(found, nothingToCheck(scope))
	}
	return append(found, unknownAttempts(scope)...)
}

func hiddenEndpoints(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, port := range scope.Ports {
		if awaitsPods(scope.Cluster, port.Service) {
			found = append(found, gapOfPodsToCome(port))
			continue
		}
		if !port.Service.EndpointsKnown && len(port.Endpoints) == 0 && !port.Service.FromRules {
			d := gap(needObjects, nil, "The endpoints of "+port.Service.String()+" are not shown.")
			d.Port = port
			found = append(found, d)
		}
	}
	return found
}

func hiddenRules(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, n := range scope.Entries {
		// Routing rules matter only to the connections that get a mark, so paths report those.
		gaps := c.RuleGaps(n, n.Addrs[0]) &^ cluster.RoutingRulesUnknown
		if gaps != 0 && c.State(n).Dataplane == nil {
			found = append(found, gapInRules(c, n, n.Addrs[0]))
		}
	}
	return found
}

// hiddenControllers notes the Ingresses and Gateways whose first leg cannot be followed for want of pods.
func hiddenControllers(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	if c.Objects.Listed["Pod"] {
		return nil
	}
	for _, route := range c.IngressRoutes() {
		if slices.Contains(scope.Ports, route.Port) && len(c.Controllers(route.Gateway)) == 0 {
			const lead = "Look for its rules in the chain CNI-HOSTPORT-DNAT. Once flushed, they return only when its pod is recreated."
			missing := fmt.Sprintf("The controller of %s is not shown.", route.Gateway)
			found = append(found, gap(noController, nil, lead), gap(needObjects, nil, missing))
		}
	}
	return found
}

func missingNodes(scope *analysis.Scope) []*analysis.Diagnostic {
	ready := 0
	for _, n := range scope.Cluster.Nodes {
		if n.ExcludedReason == "" && !n.Placeholder {
			ready++
		}
	}
	if ready >= scope.ExpectNodes {
		return nil
	}
	headline := fmt.Sprintf("too few nodes are ready: %d of the %d expected", ready, scope.ExpectNodes)
	return []*analysis.Diagnostic{gap(tooFewNodes, nil, headline)}
}

func nothingToCheck(scope *analysis.Scope) *analysis.Diagnostic {
	if !scope.Cluster.Lists("Service", scope.Namespace) {
		return gap(needObjects, nil, "It shows no Service to check.")
	}
	where := ""
	if scope.Namespace != "" {
		where = " in namespace " + scope.Namespace
	}
	return gap(emptyScope, nil, "there is nothing to check: no Service"+where+" has a node port, a load balancer or an external IP")
}

// unknownAttempts notes the failed attempts that cannot be set beside a simulated one.
func unknownAttempts(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, a := range scope.Attempts {
		d := gapInAttempt(a)
		if d == nil {
			continue
		}
		d.Fallback = true
		d.Service = a.Target()
		if meant := portsUsing(scope, a.Port); len(meant) > 0 && !a.Simulated {
			d.Service = meant[0].Service.String()
		}
		found = append(found, d)
	}
	return found
}

// gapInAttempt returns nil if the attempt worked, or if both its target and its end are known.
func gapInAttempt(a *analysis.Attempt) *analysis.Diagnostic {
	switch {
	case a.Observed == report.OK:
		return nil
	case a.To == "":
		return gap(unknownAttempt, nil, "Add the command by itself, with its address and port written out, and its output.", a.Command)
	case !a.Simulated:
		return gap(strangeAttempt, nil, a.To+" is no address that the input shows for this cluster", a.Command)
	case a.Observed == report.Unknown:
		const advice = "Repeat it with curl -v or nc -v. An empty reply or a reset means that something took the connection " +
			"and closed it: a server that speaks another protocol, such as TLS, or a proxy with nothing behind it."
		return gap(unclearAttempt, nil, advice, a.Command)
	}
	return nil
}
