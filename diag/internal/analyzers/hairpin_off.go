package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var hairpinOff = analysis.Analyzer{
	ID: "hairpin-off",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if !pass.EndedBy(packet.HairpinOff) {
			return nil
		}
		return analysis.New(report.Error, pass.Path.Stop.Node, describeAt(pass.Path.Stop.Source, pass.Path.Stop.Out+": hairpin off"))
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("hairpin mode is off on %s, so a backend of %s cannot reach itself through the Service", group.NodeList(), group.ServiceList()), nil
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		return fixForEach(group, `Set "hairpinMode": true in the bridge plugin's file in /etc/cni/net.d; it applies to new pods.`, func(diagnostic *analysis.Diagnostic) []analysis.Command {
			set := func(mode string) string {
				return line("bridge", "link", "set", "dev", diagnostic.Pass.Path.Stop.Out, "hairpin", mode)
			}
			return []analysis.Command{{Node: diagnostic.Node, Run: set("on"), Undo: set("off")}}
		})
	},
}
