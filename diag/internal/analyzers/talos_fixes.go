package analyzers

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file builds the fix for Talos's firewall, which is written from the machine's configuration.

// talosRule is a NetworkRuleConfig. Its parameters are the protocol, the port, and the source network.
const talosRule = `{"apiVersion":"v1alpha1","kind":"NetworkRuleConfig","name":"allow-%[1]s-%[2]d",` +
	`"portSelector":{"ports":[%[2]d],"protocol":"%[1]s"},"ingress":[{"subnet":"%[3]s"}]}`

// suggestTalosRules opens each port that the firewall's default action blocks.
func suggestTalosRules(group *analysis.Group) []analysis.SuggestedFix {
	fix := analysis.SuggestedFix{NotSimulated: true, Persist: "Add the same documents to the files that you make the configuration from."}
	var opens []string
	for _, o := range openingsOf(group) {
		stop := o.stop()
		protocol, dst := stop.Packet.Protocol, stop.Packet.Dst
		// A drop that names ports comes from a rule of the user's own, which a second rule does not undo.
		byDefaultAction := !strings.Contains(stop.Text, "dport")
		isServerPort := (protocol == packet.TCP || protocol == packet.UDP) && dst.Port() != sim.ClientPort
		if !byDefaultAction || !isServerPort || stop.Node.AddrsArePlaceholders {
			return nil
		}
		source := cmp.Or(o.traffic.Src, netip.PrefixFrom(dst.Addr(), 0).Masked())
		rule := fmt.Sprintf(talosRule, protocol, dst.Port(), source)
		run := shellLine("talosctl", "-n", stop.Node.Addrs[0].String(), "patch", "machineconfig", "--patch", rule)
		fix.Commands = append(fix.Commands, analysis.Command{Run: run})
		opens = appendNew(opens, fmt.Sprintf("%s port %d from %s", protocol, dst.Port(), source))
	}
	fix.Opens = analysis.List(opens)
	return []analysis.SuggestedFix{fix}
}
