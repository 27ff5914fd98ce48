package cause

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var forwardingOff = Cause{
	ID:    "forwarding-off",
	Title: "IP forwarding is off",
	Explanation: `A node passes connections on to pods, which is forwarding. With ´net.ipv4.ip_forward´ or ´net.ipv6.conf.all.forwarding´ at 0, the kernel discards them silently, before any FORWARD rule. Connections from the node itself to its own pods still work, which hides the fault.

It usually shows after a reboot or a hardening run: of several files in /etc/sysctl.d, the one that sorts last wins.`,

	Claim: func(a *Attempt) *Claim {
		if !a.endedBy(packet.ForwardingOff) {
			return nil
		}
		return a.blameStop()
	},
	Tell: func(c *Case) (string, []string) {
		return "IP forwarding is off on " + c.nodes(), []string{"Nothing that arrives from outside the node, or from its pods, is passed on."}
	},
	Mend: func(c *Case) []Remedy {
		return c.each(persistSysctl, func(found *Claim) []Command {
			return []Command{sysctl(found.Node, settingName(found.Stop.Text), 0, 1)}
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
