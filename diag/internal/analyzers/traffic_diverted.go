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
	ID:           "traffic-diverted",
	CheckPath:    checkTrafficDiverted,
	Describe:     describeTrafficDiverted,
	SuggestFixes: suggestOwnCommands(persistDeletion),
}

// checkTrafficDiverted reports a connection that another program's NAT rule took away from its Service or hostPort.
func checkTrafficDiverted(pass *analysis.Pass) *analysis.Diagnostic {
	conn := pass.Conn
	if !conn.Frontend.Proxied() && conn.Frontend.Kind != cluster.HostPort {
		return nil
	}
	if conn.Intends(pass.Cluster, pass.Path.Target) {
		return nil
	}
	n, rule := divertingRule(pass)
	if rule == nil {
		return nil
	}
	d := analysis.New(report.Error, n, sim.Quote(*rule))
	d.ExplainsEnd = true
	// It does not matter what becomes of the connection at the wrong destination.
	doubt := pass.Path.Doubt
	d.Certain = doubt == nil || doubt.Kind == packet.Outside || doubt.Kind == packet.Sockets
	d.Note = fmt.Sprintf("It sends them to %s.", rule.Packet.Dst)
	if rule.Action != packet.DNAT {
		d.Note = "It redirects them to the node itself."
	}
	owner := platform.OwnerOfChain(rule.Place)
	if owner != nil {
		d.Note += fmt.Sprintf(" The rule is written by %s: move what it publishes to another port.", owner)
	}
	if owner == nil || owner == platform.Docker { // Docker writes it again only when the container restarts
		dialled := change.Traffic{Protocol: conn.Protocol, Ports: fmt.Sprint(conn.To.Port())}
		d.Commands = []analysis.Command{disableRule(n, *rule, dialled)}
	}
	return d
}

// divertingRule returns a DNAT or REDIRECT on the path by a program that should not translate this connection.
func divertingRule(pass *analysis.Pass) (*cluster.Node, *packet.Step) {
	// The kernel drops what it cannot redirect because the link has no address, as Calico's links have none.
	stop := pass.Path.Stop
	if pass.EndedBy(packet.Dropped) && strings.Contains(strings.ToLower(stop.Text), " redirect") {
		return stop.Node, &stop.Step
	}
	return pass.Path.Find(func(hop *sim.Hop, step *packet.Step) bool {
		if step.Action != packet.DNAT || hop.Tunnel != "" {
			return false
		}
		owner := platform.OwnerOfRule(pass.Cluster.Host(hop.Node), *step)
		mapsHostPort := owner == platform.Portmap && !pass.Conn.Frontend.Proxied()
		return owner != platform.KubeProxy && !mapsHostPort
	})
}

func describeTrafficDiverted(group *analysis.Group) (string, []string) {
	return fmt.Sprintf("a NAT rule on %s takes connections to %s elsewhere", group.NodeList(), group.ServiceList()), group.Notes()
}
