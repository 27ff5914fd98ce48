package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var otherDataplane = Cause{
	ID:    "other-dataplane",
	Title: "eBPF, Open vSwitch or Windows decides this Service's traffic, not netfilter",
	Explanation: `Cilium, Calico's eBPF mode, Antrea, OVN and Windows handle packets in programs and tables that no firewall dump shows. A simulation of the node's iptables rules would describe something that does not happen, so every connection through such a node is unknown.

What the API objects alone show, such as a Service without endpoints, is still reported. The finding names the command that shows that data plane's own view.`,

	Claim: func(a *Attempt) *Claim {
		if a.Doubt == nil || a.Doubt.Node == nil || a.Doubt.Node.Dataplane == nil {
			return nil
		}
		d := a.Doubt.Node.Dataplane
		return claim(report.Warning, a.Doubt.Node, describeAt(d.Source, a.Doubt.Node.Name+": "+d.Sign)).as(d.Name)
	},
	Tell: func(c *Case) (string, []string) {
		return fmt.Sprintf("%s handles the packets of %s, so connections there cannot be judged from its rules", c.Variant, c.nodes()), nil
	},
	Next: func(c *Case) []report.Command {
		d := c.Nodes[0].Dataplane
		if d.Agent != nil {
			return onKubectl(kubectl(d.Agent.Namespace, "exec", "", d.Agent.Name, append([]string{"--"}, d.Command...)...))
		}
		return []report.Command{{Node: c.Nodes[0].Name, Run: line(d.Command...)}}
	},
}
