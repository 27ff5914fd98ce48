package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var otherDataplane = Analyzer{
	ID: "other-dataplane",

	CheckPath: func(pass *Pass) *Diagnostic {
		if pass.Path.Doubt == nil || pass.Path.Doubt.Node == nil || pass.Cluster.State(pass.Path.Doubt.Node).Dataplane == nil {
			return nil
		}
		d := pass.Cluster.State(pass.Path.Doubt.Node).Dataplane
		return New(report.Warning, pass.Path.Doubt.Node, describeAt(d.Source, pass.Path.Doubt.Node.Name+": "+d.Sign)).As(d.Name)
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("%s handles the packets of %s, so connections there cannot be judged from its rules", group.Variant, group.NodeList()), nil
	},
	Next: func(group *Group) []report.Command {
		d := group.Cluster.State(group.Nodes[0]).Dataplane
		if d.Agent != nil {
			return onKubectl(kubectl(d.Agent.Namespace, "exec", "", d.Agent.Name, append([]string{"--"}, d.Command...)...))
		}
		return []report.Command{{Node: group.Nodes[0].Name, Run: line(d.Command...)}}
	},
}
