package cause

import (
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var forwardDrop = Analyzer{
	ID:    "forward-drop",
	Title: "The policy or closing catch-all of a forward chain stops Service traffic",
	Explanation: `A connection to a node port is translated to a pod's address and then forwarded, so it meets the FORWARD chain on the node it entered at and again on the pod's node. kube-proxy accepts what it has just marked, but a mark never leaves its node. On the pod's node the connection is an ordinary forwarded one, and a policy of DROP stops it. That is why the port works only on the node that runs the pod.

Docker sets that policy when it turns forwarding on; so do hardening guides and the stock rules of RHEL. Most pod networks add accept rules that make it harmless. Those help only in the same table: iptables-legacy, iptables-nft and each nftables table judge a packet one after another, and any of them can drop it.

The fix accepts the pod network's traffic at the end of the chain, after any NetworkPolicy's rules. A policy of DROP that no connection dies of is not reported.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.endedByRule() || pass.Stop.Hook != packet.Forward || !pass.Stop.CatchAll || pass.stopper() == platform.Calico {
			return nil
		}
		return pass.blameStop()
	},
	Describe: func(group *Group) (string, []string) {
		a := group.First()
		var why, who string
		switch at, _ := a.Translation(); {
		case a.Stop.Kind != packet.Request:
			why = "The request gets through, but nothing accepts the " + a.Stop.Kind.String() + "."
		case at != nil && at != a.Stop.Node:
			why = "kube-proxy lets a connection through FORWARD by a mark, which does not travel from " + at.Name + " to the pod's node."
		}
		if at := a.Stop.Place; at.Position == 0 && platform.Docker.InTable(group.Host(a.Stop.Node), at) {
			who = "Docker sets this policy when it starts."
		}
		verb := group.nodesDo("drops", "drop")
		if a.Stop.Action == packet.Rejected {
			verb = group.nodesDo("rejects", "reject")
		}
		return fmt.Sprintf("%s %s in %s", verb, group.stoppedWhat(), sim.Where(a.Stop.Step)), group.ruleDetails(strings.TrimSpace(why + " " + who))
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		fix := group.exceptions(bothWays(group.openings()))
		if a := group.First(); platform.Docker.InTable(group.Host(a.Stop.Node), a.Stop.Place) {
			fix.Persist = `Run the same commands at boot, after Docker; or, from Docker 28, set "ip-forward-no-drop": true in /etc/docker/daemon.json.`
		}
		return []SuggestedFix{fix}
	},
}
