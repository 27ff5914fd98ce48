package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var otherDataplane = Analyzer{
	ID:    "other-dataplane",
	Title: "eBPF, Open vSwitch or Windows decides this Service's traffic, not netfilter",
	Explanation: `Cilium, Calico's eBPF mode, Antrea, OVN and Windows handle packets in programs and tables that no firewall dump shows. A simulation of the node's iptables rules would describe something that does not happen, so every connection through such a node is unknown.

What the API objects alone show, such as a Service without endpoints, is still reported. The finding names the command that shows that data plane's own view.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if pass.Doubt == nil || pass.Doubt.Node == nil || pass.State(pass.Doubt.Node).Dataplane == nil {
			return nil
		}
		d := pass.State(pass.Doubt.Node).Dataplane
		return newDiagnostic(report.Warning, pass.Doubt.Node, describeAt(d.Source, pass.Doubt.Node.Name+": "+d.Sign)).as(d.Name)
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("%s handles the packets of %s, so connections there cannot be judged from its rules", group.Variant, group.nodes()), nil
	},
	Next: func(group *Group) []report.Command {
		d := group.State(group.Nodes[0]).Dataplane
		if d.Agent != nil {
			return onKubectl(kubectl(d.Agent.Namespace, "exec", "", d.Agent.Name, append([]string{"--"}, d.Command...)...))
		}
		return []report.Command{{Node: group.Nodes[0].Name, Run: line(d.Command...)}}
	},
}
