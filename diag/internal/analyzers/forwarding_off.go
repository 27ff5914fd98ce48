package analyzers

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var forwardingOff = analysis.Analyzer{
	ID: "forwarding-off",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if !pass.EndedBy(packet.ForwardingOff) {
			return nil
		}
		return pass.BlameStop()
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return "IP forwarding is off on " + group.NodeList(), []string{"Nothing that arrives from outside the node, or from its pods, is passed on."}
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		return fixForEach(group, persistSysctl, func(diagnostic *analysis.Diagnostic) []analysis.Command {
			return []analysis.Command{sysctl(diagnostic.Node, settingName(diagnostic.Pass.Path.Stop.Text), 0, 1)}
		})
	},
}

// settingName returns the name in a line of sysctl's output, or of grep's in /proc/sys.
func settingName(text string) string {
	if path, ok := strings.CutPrefix(text, "/proc/sys/"); ok {
		path, _, _ = strings.Cut(path, ":")
		return strings.NewReplacer("/", ".", ".", "/").Replace(path)
	}
	name, _, _ := strings.Cut(text, "=")
	return strings.TrimSpace(name)
}
