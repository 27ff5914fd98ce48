package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var outsideTheNodes = analysis.Analyzer{
	ID:           "outside-the-nodes",
	CheckCluster: checkRealFailures,
	Describe:     describeOutsideTheNodes,
	Next:         readUnseenSuspects,
}

// The variants of outsideTheNodes.
const (
	allLost         = "all-lost"
	someLost        = "some-lost"
	reallyRefused   = "really-refused"
	noRouteFromHere = "no-route-from-here"
)

var realFailureHeadlines = map[string]string{
	allLost:       "real connections to %s fail",
	someLost:      "some real connections to %s fail",
	reallyRefused: "real connections to %s are refused",
}

var realFailureAdvice = map[string]string{
	allLost: "Look at security groups, network ACLs and routers between the client and the nodes.",
	someLost: "The port is open, since others get through. Look at what filters the pod network's traffic between the nodes: " +
		"UDP 8472 or 4789 for VXLAN, IP protocol 4 for IP-in-IP, or the pods' own addresses.",
	reallyRefused: "Either a pod does not listen on the target port, or a firewall on the way rejects the connection.",
}

// checkRealFailures reports real connections that fail where the simulation passes every one.
func checkRealFailures(scope *analysis.Scope) []*analysis.Diagnostic {
	return append(failedProbes(scope.Probes), failedAttempts(scope)...)
}

func failedProbes(probes []*analysis.Probe) (found []*analysis.Diagnostic) {
	partlyWorks := map[string]bool{}
	for _, p := range probes {
		if !p.ByCanary && p.Predicted.OK == 1 && p.Observed.OK > 0 && p.Observed.OK < 1 {
			partlyWorks[p.Service] = true
		}
	}
	for _, p := range probes {
		switch {
		case p.Observed.OK == 1, p.ByCanary:
		case !p.Source.IsValid():
			found = append(found, probeDiagnostic(p, report.Warning).As(noRouteFromHere).AsSuspicion())
		case p.Predicted.OK < 1:
		case p.Observed.Refused > 0:
			found = append(found, probeDiagnostic(p, report.Error).As(reallyRefused))
		case partlyWorks[p.Service]:
			found = append(found, probeDiagnostic(p, report.Error).As(someLost))
		default:
			d := probeDiagnostic(p, report.Error).As(allLost)
			d.Note = whatToOpen(p)
			found = append(found, d)
		}
	}
	return found
}

// failedAttempts gives only suspicions, because an attempt may be older than the dumps.
func failedAttempts(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, a := range scope.Attempts {
		if !a.Unexplained() || a.Predicted.OK < 1 {
			continue
		}
		d := a.Diagnostic().AsSuspicion()
		d.Fallback = true
		d.Node = a.Frontend.Node
		switch {
		case a.Observed == report.Refused:
			d.Variant = reallyRefused
		case !a.Client.IsOutside() || worksOnlyOnPodsNode(scope, a):
			d.Variant = someLost
		default:
			d.Variant = allLost
			d.Note = fmt.Sprintf("Allow port %d from the client's address.", a.Port)
		}
		found = append(found, d)
	}
	return found
}

func describeOutsideTheNodes(group *analysis.Group) (string, []string) {
	where := group.ServiceList()
	if len(group.Nodes) > 0 {
		where += " at " + group.NodeList()
	}
	if group.Variant == noRouteFromHere {
		return fmt.Sprintf("this machine has no route to %s, so it could not be probed", where), nil
	}
	summary := fmt.Sprintf(realFailureHeadlines[group.Variant], where)
	details := append([]string{realFailureAdvice[group.Variant]}, group.Notes()...)
	var unread []string
	for _, unseen := range unseenSuspects(group) {
		unread = append(unread, unseen.What)
	}
	if group.Variant == allLost && group.First().Fallback {
		if len(unread) > 0 {
			details = append(details, fmt.Sprintf("The cause may also be in what was not read (%s).", strings.Join(unread, "; ")))
		}
		const likely = "a firewall or security group in front of the nodes likely blocks %s: all that was read of them lets it pass"
		return fmt.Sprintf(likely, where), details
	}
	if len(unread) == 0 {
		return summary + ", though the nodes would pass them", details
	}
	summary += fmt.Sprintf(": the cause is in what was not read (%s), or else outside the nodes", strings.Join(unread, "; "))
	return summary, slices.Insert(details, 0, "All that was read of the nodes would pass them. Rule out the rest first.")
}

// unseenSuspects returns what was not read, and could end connections in the way that the group's did.
func unseenSuspects(group *analysis.Group) []report.Unseen {
	if group.Variant == noRouteFromHere {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(group.Scope.Unseen), func(unseen report.Unseen) bool {
		if group.Variant == reallyRefused {
			return !cluster.MayRefuse(unseen)
		}
		return !cluster.MayDrop(unseen)
	})
}

// readUnseenSuspects proposes to read what could explain the failures.
func readUnseenSuspects(group *analysis.Group) []report.Command {
	suspects := unseenSuspects(group)
	if !slices.ContainsFunc(suspects, func(unseen report.Unseen) bool { return unseen.Get == cluster.ReadByPod }) {
		return nil
	}
	// The step on a node shows all that may drop a packet, but no pod's sockets.
	step := readNodes(group.Scope, nil)
	if len(step) == 0 || group.Variant == reallyRefused {
		return onKubectl(cluster.ReadByPod)
	}
	return step
}

func probeDiagnostic(p *analysis.Probe, severity report.Severity) *analysis.Diagnostic {
	succeeded := p.Observed.OK * float64(p.Tries)
	count := report.Evidence{Text: fmt.Sprintf("%.0f of %d real connections to %s succeeded", succeeded, p.Tries, p.To)}
	d := analysis.New(severity, p.Frontend.Node, count)
	d.Service = p.Service
	return d
}

// whatToOpen names the port and the source for a security group.
func whatToOpen(p *analysis.Probe) string {
	to := p.Address.Addr()
	isNATedToNode := p.Frontend.Node != nil && slices.Contains(p.Frontend.Node.Public, to)
	isPublic := !to.IsPrivate() || isNATedToNode
	source := p.Client.Addr.String()
	switch {
	case !p.Client.IsOutside():
		source = "the other nodes, and the pod network's traffic between them"
	case p.Client.Addr.IsPrivate() && isPublic:
		source = p.Source.String() + ", or the public address that it is NATed to"
	}
	return fmt.Sprintf("Allow TCP port %d from %s.", p.Address.Port(), source)
}
