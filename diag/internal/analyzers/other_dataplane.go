package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var otherDataplane = analysis.Analyzer{
	ID:        "other-dataplane",
	CheckPath: checkOtherDataplane,
	Describe:  describeOtherDataplane,
	Next:      showDataplaneState,
}

// checkOtherDataplane reports a path that is undecided at a node whose packets bypass
// netfilter. The variant is the data plane's name.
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
	return analysis.New(report.Warning, n, paraphrase(dataplane.Source, n.Name+": "+dataplane.Sign)).As(dataplane.Name)
}

func describeOtherDataplane(group *analysis.Group) (string, []string) {
	dataplane := group.Cluster.State(group.Nodes[0]).Dataplane
	return fmt.Sprintf("%s handles the packets of %s, so connections there cannot be judged from its rules",
		dataplane.Name, group.NodeList()), nil
}

// showDataplaneState proposes the data plane's own command, in its agent's pod if that is known.
func showDataplaneState(group *analysis.Group) []report.Command {
	n := group.Nodes[0]
	dataplane := group.Cluster.State(n).Dataplane
	if agent := dataplane.Agent; agent != nil {
		return onKubectl(kubectl(agent.Namespace, "exec", "", agent.Name, append([]string{"--"}, dataplane.Command...)...))
	}
	return []report.Command{{Node: n.Name, Run: shellLine(dataplane.Command...)}}
}
