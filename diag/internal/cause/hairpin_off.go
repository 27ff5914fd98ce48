package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var hairpinOff = Analyzer{
	ID:    "hairpin-off",
	Title: "A pod cannot reach itself through a Service, because its bridge port has hairpin mode off",
	Explanation: `When a Service sends a pod's connection to that same pod, the frame must leave the bridge by the port it came in on. A bridge does that only for ports in hairpin mode. Only that share of the pod's own connections fails, so it looks like a flaky Service.

The network plugin sets the mode when it creates the pod: ´"hairpinMode": true´ for the bridge plugin.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.endedBy(packet.HairpinOff) {
			return nil
		}
		return newDiagnostic(report.Error, pass.Stop.Node, describeAt(pass.Stop.Source, pass.Stop.Out+": hairpin off"))
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("hairpin mode is off on %s, so a backend of %s cannot reach itself through the Service", group.nodes(), group.services()), nil
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		return group.each(`Set "hairpinMode": true in the bridge plugin's file in /etc/cni/net.d; it applies to new pods.`, func(diagnostic *Diagnostic) []Command {
			set := func(mode string) string {
				return line("bridge", "link", "set", "dev", diagnostic.Stop.Out, "hairpin", mode)
			}
			return []Command{{Node: diagnostic.Node, Run: set("on"), Undo: set("off")}}
		})
	},
}
