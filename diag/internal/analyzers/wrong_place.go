package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// mayBeWrongAddress is wrong-address for the attempts whose client or host the input does not show.
var mayBeWrongAddress = analysis.Analyzer{
	ID:           "wrong-address",
	CheckCluster: checkAttemptsForWrongAddress,
	Describe:     func(group *analysis.Group) (string, []string) { return group.Variant, group.Notes() },
}

// checkAttemptsForWrongAddress suspects the addresses that are right only from some
// clients, or on some hosts. The variant is the headline.
func checkAttemptsForWrongAddress(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, a := range scope.Attempts {
		meant := portsUsing(scope, a.Port)
		if a.Frontend.Port != nil {
			meant = []*cluster.Port{a.Frontend.Port}
		}
		if !a.Observed.Fails() || len(meant) == 0 {
			continue
		}
		headline := doubtAboutAddress(a, meant[0])
		if headline == "" {
			continue
		}
		d := analysis.New(report.Warning, nil, a.Command).As(headline).AsSuspicion()
		d.Port = meant[0]
		d.Fallback = true
		if d.Port.NodePort != 0 {
			d.Note = fmt.Sprintf("From outside the cluster, dial a node's own address with port %d.", d.Port.NodePort)
		}
		if n, tool := namedLikeNestedNode(scope.Cluster); tool != nil && a.Host.IsLoopback() {
			d.Variant += fmt.Sprintf(", and %s is named like a node of %s, which is a container", n.Name, tool.Name)
			d.Note = fmt.Sprintf("If this is %s, node ports are not on your computer's localhost. %s", tool.Name, tool.WayIn)
		}
		found = append(found, d)
	}
	return found
}

// namedLikeNestedNode returns a node whose name suggests a tool that runs nodes in containers, and that tool, or nils.
func namedLikeNestedNode(c *cluster.Cluster) (*cluster.Node, *platform.Component) {
	for _, n := range c.Nodes {
		if tool := platform.SuggestedBy(n.Name); tool != nil {
			return n, tool
		}
	}
	return nil, nil
}

// doubtAboutAddress says why an attempt may have missed the port that it was meant for, or returns "".
func doubtAboutAddress(a *analysis.Attempt, meant *cluster.Port) string {
	onlyFromInside := a.Frontend.Kind == cluster.ClusterIP || a.Frontend.Kind == cluster.PodPort
	switch {
	case a.FromInside():
		return ""
	case a.Host.IsLoopback() && a.Tentative.Failing() == 0:
		return fmt.Sprintf("%s leads to %s only if the command runs on a node", a.To, meant.Service)
	case onlyFromInside && a.Unexplained() && a.Observed != report.Refused:
		return fmt.Sprintf("%s is a %s, which only nodes and pods can reach; the command may have run elsewhere", a.To, a.Frontend.Kind)
	case !a.Simulated && meant.NodePort != 0 && meant.NodePort != a.Port:
		return fmt.Sprintf("if %s is on a node, the port is wrong: nodes serve %s on port %d", a.To, meant.Service, meant.NodePort)
	}
	return ""
}

// portsUsing returns the scope's ports that have a number in any role.
func portsUsing(scope *analysis.Scope, number uint16) []*cluster.Port {
	return slices.DeleteFunc(slices.Clone(scope.Ports), func(port *cluster.Port) bool { return number == 0 || !port.UsesNumber(number) })
}
