package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var outsideTheNodes = analysis.Analyzer{
	ID: "outside-the-nodes",

	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		partly := map[string]bool{}
		for _, p := range scope.Probes {
			partly[p.Service] = partly[p.Service] || p.Predicted.OK == 1 && p.Observed.OK > 0 && p.Observed.OK < 1
		}
		for _, p := range scope.Probes {
			switch {
			case p.Observed.OK == 1:
			case !p.Source.IsValid():
				claims = append(claims, probeDiagnostic(p, report.Warning).As(noRouteFromHere).AsSuspicion())
			case p.Predicted.OK < 1:
			case p.Observed.Refused > 0:
				claims = append(claims, probeDiagnostic(p, report.Error).As(reallyRefused))
			case partly[p.Service]:
				claims = append(claims, probeDiagnostic(p, report.Error).As(someLost))
			default:
				diagnostic := probeDiagnostic(p, report.Error).As(allLost)
				diagnostic.Note = whatToOpen(p)
				claims = append(claims, diagnostic)
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		where := group.ServiceList()
		if len(group.Nodes) > 0 {
			where += " at " + group.NodeList()
		}
		details := map[string][]string{
			allLost: append([]string{"Look at security groups, network ACLs and routers between this machine and the nodes."}, group.Notes()...),
			someLost: {"The port is open, since others get through. Look at what filters the pod network's traffic between the nodes: " +
				"UDP 8472 or 4789 for VXLAN, IP protocol 4 for IP-in-IP, or the pods' own addresses."},
			reallyRefused: {"Either a pod does not listen on the target port, or a firewall on the way rejects the connection."},
		}
		return fmt.Sprintf(outsideTheNodesHeadlines[group.Variant], where), details[group.Variant]
	},
}

// The variants of outsideTheNodes.
const (
	allLost         = "all-lost"
	someLost        = "some-lost"
	reallyRefused   = "really-refused"
	noRouteFromHere = "no-route-from-here"
)

var outsideTheNodesHeadlines = map[string]string{
	allLost:         "real connections to %s fail, though the nodes would pass them",
	someLost:        "some real connections to %s fail, though the nodes would pass them all",
	reallyRefused:   "real connections to %s are refused, though the nodes would pass them",
	noRouteFromHere: "this machine has no route to %s, so it could not be probed",
}

func probeDiagnostic(p *analysis.Probe, severity report.Severity) *analysis.Diagnostic {
	diagnostic := analysis.New(severity, p.Frontend.Node, report.Evidence{
		Text: fmt.Sprintf("%.0f of %d real connections to %s succeeded", p.Observed.OK*float64(p.Tries), p.Tries, p.To)})
	diagnostic.Service = p.Service
	return diagnostic
}

// whatToOpen names the port and the source for a security group.
func whatToOpen(p *analysis.Probe) string {
	source := p.Source.String()
	switch {
	case !p.Client.IsOutside():
		source = "the other nodes, and the pod network's traffic between them"
	case p.Client.Addr.IsPrivate() && (!p.Address.Addr().IsPrivate() || p.Frontend.Node != nil && slices.Contains(p.Frontend.Node.Public, p.Address.Addr())):
		source += ", or the public address that it is NATed to"
	default:
		source = p.Client.Addr.String()
	}
	return fmt.Sprintf("Allow TCP port %d from %s.", p.Address.Port(), source)
}
