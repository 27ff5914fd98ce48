package analyzers

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var forwardingOff = analysis.Analyzer{
	ID:           "forwarding-off",
	CheckPath:    checkForwardingOff,
	HoldsFor:     analysis.SameClass,
	Describe:     describeForwardingOff,
	SuggestFixes: suggestForwardingOn,
}

// checkForwardingOff reports a packet that a node would not route because of its sysctls.
func checkForwardingOff(pass *analysis.Pass) *analysis.Diagnostic {
	if !pass.EndedBy(packet.ForwardingOff) {
		return nil
	}
	return pass.BlameStop()
}

func describeForwardingOff(group *analysis.Group) (string, []string) {
	summary := "IP forwarding is off on " + group.NodeList()
	return summary, []string{"Nothing that arrives from outside the node, or from its pods, is passed on."}
}

func suggestForwardingOn(group *analysis.Group) []analysis.SuggestedFix {
	return fixForEach(group, persistSysctl, func(d *analysis.Diagnostic) []analysis.Command {
		return []analysis.Command{setSysctl(d.Node, settingName(d.Pass.Path.Stop.Text), 0, 1)}
	})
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
