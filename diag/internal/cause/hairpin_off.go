package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var hairpinOff = Analyzer{
	ID: "hairpin-off",

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.EndedBy(packet.HairpinOff) {
			return nil
		}
		return New(report.Error, pass.Path.Stop.Node, describeAt(pass.Path.Stop.Source, pass.Path.Stop.Out+": hairpin off"))
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("hairpin mode is off on %s, so a backend of %s cannot reach itself through the Service", group.NodeList(), group.ServiceList()), nil
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		return fixForEach(group, `Set "hairpinMode": true in the bridge plugin's file in /etc/cni/net.d; it applies to new pods.`, func(diagnostic *Diagnostic) []Command {
			set := func(mode string) string {
				return line("bridge", "link", "set", "dev", diagnostic.Pass.Path.Stop.Out, "hairpin", mode)
			}
			return []Command{{Node: diagnostic.Node, Run: set("on"), Undo: set("off")}}
		})
	},
}
