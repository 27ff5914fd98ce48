package analyzers

import (
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var trafficDiverted = analysis.Analyzer{
	ID: "traffic-diverted",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		frontend := pass.Conn.Frontend
		if !frontend.Proxied() && frontend.Kind != cluster.HostPort {
			return nil
		}
		if pass.Conn.Intends(pass.Cluster, pass.Path.Target) {
			return nil
		}
		n, rule := pass.Path.Find(func(h *sim.Hop, s *packet.Step) bool {
			if s.Action != packet.DNAT || h.Tunnel != "" {
				return false
			}
			o := platform.OwnerOfRule(pass.Cluster.Host(h.Node), *s)
			return o != platform.KubeProxy && (o != platform.Portmap || frontend.Proxied())
		})
		// The kernel drops what it cannot redirect for want of an address on the link, as on Calico's.
		if pass.EndedBy(packet.Dropped) && strings.Contains(strings.ToLower(pass.Path.Stop.Text), " redirect") {
			n, rule = pass.Path.Stop.Node, &pass.Path.Stop.Step
		}
		if rule == nil {
			return nil
		}
		diagnostic := analysis.New(report.Error, n, sim.Quote(*rule))
		diagnostic.Certain = pass.Path.Doubt == nil || pass.Path.Doubt.Kind == packet.Outside || pass.Path.Doubt.Kind == packet.Sockets
		diagnostic.ExplainsEnd, diagnostic.Note = true, fmt.Sprintf("It sends them to %s.", rule.Packet.Dst)
		if rule.Action != packet.DNAT {
			diagnostic.Note = "It redirects them to the node itself."
		}
		o := platform.OwnerOfChain(rule.Place)
		if o != nil {
			diagnostic.Note += fmt.Sprintf(" The rule is written by %s: move what it publishes to another port.", o)
		}
		if o == nil || o == platform.Docker { // Docker writes it again only when the container restarts
			diagnostic.Commands = []analysis.Command{disarm(n, *rule, change.Traffic{Protocol: pass.Conn.Protocol, Ports: fmt.Sprint(pass.Conn.To.Port())})}
		}
		return diagnostic
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("a NAT rule on %s takes connections to %s elsewhere", group.NodeList(), group.ServiceList()), group.Notes()
	},
	SuggestFixes: suggestOwnCommands("Remove the rule where it comes from too."),
}
