package cause

import (
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var forwardDrop = Cause{
	ID:    "forward-drop",
	Title: "The policy or closing catch-all of a forward chain stops Service traffic",
	Explanation: `A connection to a node port is translated to a pod's address and then forwarded, so it meets the FORWARD chain on the node it entered at and again on the pod's node. kube-proxy accepts what it has just marked, but a mark never leaves its node. On the pod's node the connection is an ordinary forwarded one, and a policy of DROP stops it. That is why the port works only on the node that runs the pod.

Docker sets that policy when it turns forwarding on; so do hardening guides and the stock rules of RHEL. Most pod networks add accept rules that make it harmless. Those help only in the same table: iptables-legacy, iptables-nft and each nftables table judge a packet one after another, and any of them can drop it.

The fix accepts the pod network's traffic at the end of the chain, after any NetworkPolicy's rules. A policy of DROP that no connection dies of is not reported.`,

	Claim: func(a *Attempt) *Claim {
		if !a.endedByRule() || a.Stop.Hook != packet.Forward || !a.Stop.CatchAll || a.stopper() == platform.Calico {
			return nil
		}
		return a.blameStop()
	},
	Tell: func(c *Case) (string, []string) {
		a := c.First()
		var why, who string
		switch at, _ := a.Translation(); {
		case a.Stop.Kind != packet.Request:
			why = "The request gets through, but nothing accepts the " + a.Stop.Kind.String() + "."
		case at != nil && at != a.Stop.Node:
			why = "kube-proxy lets a connection through FORWARD by a mark, which does not travel from " + at.Name + " to the pod's node."
		}
		if at := a.Stop.Place; at.Position == 0 && platform.Docker.InTable(c.Host(a.Stop.Node), at) {
			who = "Docker sets this policy when it starts."
		}
		verb := c.nodesDo("drops", "drop")
		if a.Stop.Action == packet.Rejected {
			verb = c.nodesDo("rejects", "reject")
		}
		return fmt.Sprintf("%s %s in %s", verb, c.stoppedWhat(), sim.Where(a.Stop.Step)), c.ruleDetails(strings.TrimSpace(why + " " + who))
	},
	Mend: func(c *Case) []Remedy {
		r := c.exceptions(bothWays(c.openings()))
		if a := c.First(); platform.Docker.InTable(c.Host(a.Stop.Node), a.Stop.Place) {
			r.Persist = `Run the same commands at boot, after Docker; or, from Docker 28, set "ip-forward-no-drop": true in /etc/docker/daemon.json.`
		}
		return []Remedy{r}
	},
}
