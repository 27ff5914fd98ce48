package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var forwardDrop = analysis.Analyzer{
	ID:           "forward-drop",
	CheckPath:    checkForwardDrop,
	HoldsFor:     analysis.SameClass,
	Describe:     describeForwardDrop,
	SuggestFixes: suggestForwardAccepts,
}

// checkForwardDrop reports a forwarded packet that a chain's policy or a catch-all rule stopped.
func checkForwardDrop(pass *analysis.Pass) *analysis.Diagnostic {
	stop := pass.Path.Stop
	if !pass.EndedByRule() || stop.Hook != packet.Forward || !stop.CatchAll || pass.StopOwner() == platform.Calico {
		return nil
	}
	return pass.BlameStop()
}

func describeForwardDrop(group *analysis.Group) (string, []string) {
	path := group.First().Pass.Path
	stop := path.Stop
	natNode, _ := path.Translation()
	var why []string
	switch {
	case stop.Kind != packet.Request:
		why = append(why, "The request gets through, but nothing accepts the "+stop.Kind.String()+".")
	case natNode != nil && natNode != stop.Node:
		why = append(why, "kube-proxy lets a connection through FORWARD by a mark, "+
			"which does not travel from "+natNode.Name+" to the pod's node.")
	}
	isPolicy := stop.Place.Position == 0
	if isPolicy && stoppedInDockersTable(group) {
		why = append(why, "Docker sets this policy when it starts.")
	}
	endsOtherwise := func(d *analysis.Diagnostic) bool { return d.Severity != "" && !d.Pass.EndedBy(stop.Action) }
	nodesStop := group.NodesDo("drops", "drop")
	switch {
	case len(group.Nodes) > 1 && slices.ContainsFunc(group.Diagnostics, endsOtherwise):
		nodesStop = group.NodeList() + " drop or reject"
	case stop.Action == packet.Rejected:
		nodesStop = group.NodesDo("rejects", "reject")
	}
	summary := fmt.Sprintf("%s %s in %s", nodesStop, stoppedWhat(group), sim.Where(stop.Step))
	return summary, ruleDetails(group, strings.Join(why, " "))
}

// suggestForwardAccepts accepts the pods' traffic in both directions.
func suggestForwardAccepts(group *analysis.Group) []analysis.SuggestedFix {
	fix := fixByAccepting(group, withTrafficFromPods(openingsOf(group)))
	if stoppedInDockersTable(group) {
		fix.Persist = "Run the same commands at boot, after Docker; " +
			`or, from Docker 28, set "ip-forward-no-drop": true in /etc/docker/daemon.json.`
	}
	return []analysis.SuggestedFix{fix}
}

// stoppedInDockersTable reports whether Docker has chains in the table that stopped the packet.
func stoppedInDockersTable(group *analysis.Group) bool {
	stop := group.First().Pass.Path.Stop
	return platform.Docker.InTable(group.Cluster.Host(stop.Node), stop.Place)
}
