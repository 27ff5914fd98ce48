package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cilium"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var otherDataplane = analysis.Analyzer{
	ID:        "other-dataplane",
	CheckPath: checkOtherDataplane,
	Describe:  describeOtherDataplane,
	Next:      showDataplaneState,
}

// The variants of otherDataplane for connections on which Cilium's listings agree with the API, or only leave endpoints out.
const (
	programmedCorrectly = "programmed-correctly"
	endpointsUnused     = "endpoints-unused"
)

// checkOtherDataplane reports a path that is undecided at a node whose packets bypass
// netfilter. Any other variant is the data plane's name.
func checkOtherDataplane(pass *analysis.Pass) *analysis.Diagnostic {
	doubt := pass.Path.Doubt
	if doubt == nil || doubt.Node == nil {
		return nil
	}
	n := doubt.Node
	dataplane := pass.Cluster.State(n).Dataplane
	if dataplane == nil {
		return nil
	}
	if view := viewInCilium(pass); view != nil && view.isProgrammed() {
		return compareBackends(view)
	}
	return analysis.New(report.Warning, n, paraphrase(dataplane.Source, n.Name+": "+dataplane.Sign)).As(dataplane.Name)
}

// compareBackends is for listings that have nothing wrong in them, and says whether they use every endpoint.
func compareBackends(v *ciliumView) *analysis.Diagnostic {
	for _, view := range v.withNodePort() {
		if line, note := view.unusedEndpoint(); note != "" {
			d := analysis.New(report.Warning, v.node, quoteLine(line)).As(endpointsUnused)
			d.Note = note
			return d
		}
	}
	return analysis.New(report.Warning, v.node, quoteLine(v.frontendIn(v.listings[0]).Line)).As(programmedCorrectly)
}

func describeOtherDataplane(group *analysis.Group) (string, []string) {
	if group.Variant == endpointsUnused {
		const reasons = "That is right if topology hints, weights or a traffic policy ask for it. " +
			"Otherwise the agent is out of date, or the listing is cut short. Whether connections work is not shown."
		return fmt.Sprintf("Cilium on %s uses only some of the ready endpoints of %s", group.NodeList(), group.ServiceList()),
			append(group.Notes(), reasons)
	}
	if group.Variant == programmedCorrectly {
		const limits = "Its listings agree with the API. They do not show whether its programs are attached, " +
			"or whether packets pass between the nodes."
		return fmt.Sprintf("Cilium on %s is programmed correctly for %s, which does not prove that connections work",
			group.NodeList(), group.ServiceList()), []string{limits}
	}
	dataplane := group.Cluster.State(group.Nodes[0]).Dataplane
	return fmt.Sprintf("%s handles the packets of %s, so connections there cannot be judged from its rules",
		dataplane.Name, group.NodeList()), nil
}

// showDataplaneState proposes the data plane's own command, in its agent's pod if that is known.
// It is for the first node whose listing is not in the input.
func showDataplaneState(group *analysis.Group) []report.Command {
	i := slices.IndexFunc(group.Nodes, func(n *cluster.Node) bool {
		return n.Cilium() == nil || !slices.ContainsFunc(listingsOf(n.Cilium()), func(l *cilium.Listing) bool { return l.Whole })
	})
	if i < 0 {
		return nil
	}
	n := group.Nodes[i]
	dataplane := group.Cluster.State(n).Dataplane
	if agent := dataplane.Agent; agent != nil {
		return onKubectl(kubectl(agent.Namespace, "exec", "", agent.Name, append([]string{"--"}, dataplane.Command...)...))
	}
	return []report.Command{{Node: n.Name, Run: shellLine(dataplane.Command...)}}
}
