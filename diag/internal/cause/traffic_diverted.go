package cause

import (
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var trafficDiverted = Cause{
	ID:    "traffic-diverted",
	Title: "Another rule takes the connection to something that is no backend of the Service",
	Explanation: `The first NAT rule that matches a connection wins. A port that Docker publishes, a hostPort, a REDIRECT for a transparent proxy or a hand-written port forward can come before kube-proxy's rule and take the Service's connections elsewhere. The client may even get an answer, from the wrong program.

Remove the rule, or move one of the two to another port.`,

	Claim: func(a *Attempt) *Claim {
		offer := a.Conn.Offer
		if !offer.Proxied() && offer.Kind != cluster.HostPort {
			return nil
		}
		if a.Conn.Intends(a.Cluster, a.Target) {
			return nil
		}
		n, rule := a.Find(func(h *sim.Hop, s *packet.Step) bool {
			if s.Action != packet.DNAT || h.Tunnel != "" {
				return false
			}
			o := platform.OwnerOfRule(a.Host(h.Node), *s)
			return o != platform.KubeProxy && (o != platform.Portmap || offer.Proxied())
		})
		// The kernel drops what it cannot redirect for want of an address on the link, as on Calico's.
		if a.endedBy(packet.Dropped) && strings.Contains(strings.ToLower(a.Stop.Text), " redirect") {
			n, rule = a.Stop.Node, &a.Stop.Step
		}
		if rule == nil {
			return nil
		}
		found := claim(report.Error, n, sim.Quote(*rule))
		found.Certain = a.Doubt == nil || a.Doubt.Kind == packet.Outside || a.Doubt.Kind == packet.Sockets
		found.ExplainsEnd, found.Note = true, fmt.Sprintf("It sends them to %s.", rule.Packet.Dst)
		if rule.Action != packet.DNAT {
			found.Note = "It redirects them to the node itself."
		}
		o := platform.OwnerOfChain(rule.Place)
		if o != nil {
			found.Note += fmt.Sprintf(" The rule is written by %s: move what it publishes to another port.", o)
		}
		if o == nil || o == platform.Docker { // Docker writes it again only when the container restarts
			found.Remedy = []Command{disarm(n, *rule, change.Traffic{Protocol: a.Conn.Protocol, Ports: fmt.Sprint(a.Conn.To.Port())})}
		}
		return found
	},
	Tell: func(c *Case) (string, []string) {
		return fmt.Sprintf("a NAT rule on %s takes connections to %s elsewhere", c.nodes(), c.services()), c.notes()
	},
	Mend: ownRemedies("Remove the rule where it comes from too."),
}
