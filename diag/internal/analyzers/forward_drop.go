package analyzers

import (
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var forwardDrop = analysis.Analyzer{
	ID: "forward-drop",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if !pass.EndedByRule() || pass.Path.Stop.Hook != packet.Forward || !pass.Path.Stop.CatchAll || pass.StopOwner() == platform.Calico {
			return nil
		}
		return pass.BlameStop()
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a := group.First()
		var why, who string
		switch at, _ := a.Pass.Path.Translation(); {
		case a.Pass.Path.Stop.Kind != packet.Request:
			why = "The request gets through, but nothing accepts the " + a.Pass.Path.Stop.Kind.String() + "."
		case at != nil && at != a.Pass.Path.Stop.Node:
			why = "kube-proxy lets a connection through FORWARD by a mark, which does not travel from " + at.Name + " to the pod's node."
		}
		if at := a.Pass.Path.Stop.Place; at.Position == 0 && platform.Docker.InTable(group.Cluster.Host(a.Pass.Path.Stop.Node), at) {
			who = "Docker sets this policy when it starts."
		}
		verb := group.NodesDo("drops", "drop")
		if a.Pass.Path.Stop.Action == packet.Rejected {
			verb = group.NodesDo("rejects", "reject")
		}
		return fmt.Sprintf("%s %s in %s", verb, stoppedWhat(group), sim.Where(a.Pass.Path.Stop.Step)), ruleDetails(group, strings.TrimSpace(why+" "+who))
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		fix := exceptions(group, bothWays(openingsOf(group)))
		if a := group.First(); platform.Docker.InTable(group.Cluster.Host(a.Pass.Path.Stop.Node), a.Pass.Path.Stop.Place) {
			fix.Persist = `Run the same commands at boot, after Docker; or, from Docker 28, set "ip-forward-no-drop": true in /etc/docker/daemon.json.`
		}
		return []analysis.SuggestedFix{fix}
	},
}
