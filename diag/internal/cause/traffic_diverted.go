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

var trafficDiverted = Analyzer{
	ID:    "traffic-diverted",
	Title: "Another rule takes the connection to something that is no backend of the Service",
	Explanation: `The first NAT rule that matches a connection wins. A port that Docker publishes, a hostPort, a REDIRECT for a transparent proxy or a hand-written port forward can come before kube-proxy's rule and take the Service's connections elsewhere. The client may even get an answer, from the wrong program.

Remove the rule, or move one of the two to another port.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		frontend := pass.Conn.Frontend
		if !frontend.Proxied() && frontend.Kind != cluster.HostPort {
			return nil
		}
		if pass.Conn.Intends(pass.Cluster, pass.Target) {
			return nil
		}
		n, rule := pass.Find(func(h *sim.Hop, s *packet.Step) bool {
			if s.Action != packet.DNAT || h.Tunnel != "" {
				return false
			}
			o := platform.OwnerOfRule(pass.Host(h.Node), *s)
			return o != platform.KubeProxy && (o != platform.Portmap || frontend.Proxied())
		})
		// The kernel drops what it cannot redirect for want of an address on the link, as on Calico's.
		if pass.endedBy(packet.Dropped) && strings.Contains(strings.ToLower(pass.Stop.Text), " redirect") {
			n, rule = pass.Stop.Node, &pass.Stop.Step
		}
		if rule == nil {
			return nil
		}
		diagnostic := newDiagnostic(report.Error, n, sim.Quote(*rule))
		diagnostic.Certain = pass.Doubt == nil || pass.Doubt.Kind == packet.Outside || pass.Doubt.Kind == packet.Sockets
		diagnostic.ExplainsEnd, diagnostic.Note = true, fmt.Sprintf("It sends them to %s.", rule.Packet.Dst)
		if rule.Action != packet.DNAT {
			diagnostic.Note = "It redirects them to the node itself."
		}
		o := platform.OwnerOfChain(rule.Place)
		if o != nil {
			diagnostic.Note += fmt.Sprintf(" The rule is written by %s: move what it publishes to another port.", o)
		}
		if o == nil || o == platform.Docker { // Docker writes it again only when the container restarts
			diagnostic.Commands = []Command{disarm(n, *rule, change.Traffic{Protocol: pass.Conn.Protocol, Ports: fmt.Sprint(pass.Conn.To.Port())})}
		}
		return diagnostic
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("a NAT rule on %s takes connections to %s elsewhere", group.nodes(), group.services()), group.notes()
	},
	SuggestFixes: suggestOwnCommands("Remove the rule where it comes from too."),
}
