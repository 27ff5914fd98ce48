package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var otherDataplane = analysis.Analyzer{
	ID: "other-dataplane",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if pass.Path.Doubt == nil || pass.Path.Doubt.Node == nil || pass.Cluster.State(pass.Path.Doubt.Node).Dataplane == nil {
			return nil
		}
		d := pass.Cluster.State(pass.Path.Doubt.Node).Dataplane
		return analysis.New(report.Warning, pass.Path.Doubt.Node, describeAt(d.Source, pass.Path.Doubt.Node.Name+": "+d.Sign)).As(d.Name)
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("%s handles the packets of %s, so connections there cannot be judged from its rules", group.Variant, group.NodeList()), nil
	},
	Next: func(group *analysis.Group) []report.Command {
		d := group.Cluster.State(group.Nodes[0]).Dataplane
		if d.Agent != nil {
			return onKubectl(kubectl(d.Agent.Namespace, "exec", "", d.Agent.Name, append([]string{"--"}, d.Command...)...))
		}
		return []report.Command{{Node: group.Nodes[0].Name, Run: line(d.Command...)}}
	},
}
