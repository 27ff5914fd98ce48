package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var hairpinOff = analysis.Analyzer{
	ID:           "hairpin-off",
	CheckPath:    checkHairpinOff,
	Describe:     describeHairpinOff,
	SuggestFixes: suggestHairpinOn,
}

// checkHairpinOff reports a packet that a bridge would not send back out of the port it came from.
func checkHairpinOff(pass *analysis.Pass) *analysis.Diagnostic {
	if !pass.EndedBy(packet.HairpinOff) {
		return nil
	}
	stop := pass.Path.Stop
	return analysis.New(report.Error, stop.Node, paraphrase(stop.Source, stop.Out+": hairpin off"))
}

func describeHairpinOff(group *analysis.Group) (string, []string) {
	return fmt.Sprintf("hairpin mode is off on %s, so a backend of %s cannot reach itself through the Service",
		group.NodeList(), group.ServiceList()), nil
}

func suggestHairpinOn(group *analysis.Group) []analysis.SuggestedFix {
	const persist = `Set "hairpinMode": true in the bridge plugin's file in /etc/cni/net.d; it applies to new pods.`
	return fixForEach(group, persist, func(d *analysis.Diagnostic) []analysis.Command {
		set := func(mode string) string {
			return shellLine("bridge", "link", "set", "dev", d.Pass.Path.Stop.Out, "hairpin", mode)
		}
		return []analysis.Command{{Node: d.Node, Run: set("on"), Undo: set("off")}}
	})
}
