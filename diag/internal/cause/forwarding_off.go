package cause

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var forwardingOff = Analyzer{
	ID:    "forwarding-off",
	Title: "IP forwarding is off",
	Explanation: `A node passes connections on to pods, which is forwarding. With ´net.ipv4.ip_forward´ or ´net.ipv6.conf.all.forwarding´ at 0, the kernel discards them silently, before any FORWARD rule. Connections from the node itself to its own pods still work, which hides the fault.

It usually shows after a reboot or a hardening run: of several files in /etc/sysctl.d, the one that sorts last wins.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.endedBy(packet.ForwardingOff) {
			return nil
		}
		return pass.blameStop()
	},
	Describe: func(group *Group) (string, []string) {
		return "IP forwarding is off on " + group.nodes(), []string{"Nothing that arrives from outside the node, or from its pods, is passed on."}
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		return group.each(persistSysctl, func(diagnostic *Diagnostic) []Command {
			return []Command{sysctl(diagnostic.Node, settingName(diagnostic.Stop.Text), 0, 1)}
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
