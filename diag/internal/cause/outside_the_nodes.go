package cause

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Probe is the real connections to one address, beside the simulated ones.
type Probe struct {
	report.Probe
	Offer   cluster.Frontend
	Address netip.AddrPort
	// Source is this machine's address, if it has a route there. Client is who was simulated.
	Source netip.Addr
	Client sim.Client
	// MayConnect says that the model allows a handshake, which is all that a
	// probe tests, even if later packets are lost.
	MayConnect bool
}

var outsideTheNodes = Analyzer{
	ID:    "outside-the-nodes",
	Title: "The nodes would pass the connection, but a real one fails",
	Explanation: `With ´--probe´, real TCP connections are made from this machine. If they fail although every rule on the nodes lets them through, what stops them is in no dump: a cloud security group or network ACL, a router, a hypervisor's firewall, or this machine's own.

If none gets through, open the port for this machine's address. If only some do, the port is open, and what the nodes pass on to each other is lost: open the pod network's traffic between them, such as UDP 8472 or 4789 for VXLAN, or IP protocol 4 for IP-in-IP. If they are refused, first make sure that the pods listen on the target port, which is assumed where their sockets could not be read.

Behind a NAT, the nodes see another source than this machine's address. Name it with ´--from external:ADDRESS´.`,

	CheckCluster: func(s *Scope) (claims []*Diagnostic) {
		partly := map[string]bool{}
		for _, p := range s.Probes {
			partly[p.Service] = partly[p.Service] || p.Predicted.OK == 1 && p.Observed.OK > 0 && p.Observed.OK < 1
		}
		for _, p := range s.Probes {
			switch {
			case p.Observed.OK == 1:
			case !p.Source.IsValid():
				claims = append(claims, p.diagnostic(report.Warning).as(noRouteFromHere).doubt())
			case p.Predicted.OK < 1:
			case p.Observed.Refused > 0:
				claims = append(claims, p.diagnostic(report.Error).as(reallyRefused))
			case partly[p.Service]:
				claims = append(claims, p.diagnostic(report.Error).as(someLost))
			default:
				diagnostic := p.diagnostic(report.Error).as(allLost)
				diagnostic.Note = p.toOpen()
				claims = append(claims, diagnostic)
			}
		}
		return claims
	},
	Describe: func(group *Group) (string, []string) {
		where := group.services()
		if len(group.Nodes) > 0 {
			where += " at " + group.nodes()
		}
		details := map[string][]string{
			allLost: append([]string{"Look at security groups, network ACLs and routers between this machine and the nodes."}, group.notes()...),
			someLost: {"The port is open, since others get through. Look at what filters the pod network's traffic between the nodes: " +
				"UDP 8472 or 4789 for VXLAN, IP protocol 4 for IP-in-IP, or the pods' own addresses."},
			reallyRefused: {"Either a pod does not listen on the target port, or a firewall on the way rejects the connection."},
		}
		return fmt.Sprintf(group.Variant, where), details[group.Variant]
	},
}

// The variants are their own headlines.
const (
	allLost         = "real connections to %s fail, though the nodes would pass them"
	someLost        = "some real connections to %s fail, though the nodes would pass them all"
	reallyRefused   = "real connections to %s are refused, though the nodes would pass them"
	noRouteFromHere = "this machine has no route to %s, so it could not be probed"
)

func (p *Probe) diagnostic(severity report.Severity) *Diagnostic {
	diagnostic := newDiagnostic(severity, p.Offer.Node, report.Evidence{
		Text: fmt.Sprintf("%.0f of %d real connections to %s succeeded", p.Observed.OK*float64(p.Tries), p.Tries, p.To)})
	diagnostic.Service = p.Service
	return diagnostic
}

// toOpen names the port and the source for a security group.
func (p *Probe) toOpen() string {
	source := p.Source.String()
	switch {
	case !p.Client.IsOutside():
		source = "the other nodes, and the pod network's traffic between them"
	case p.Client.Addr.IsPrivate() && (!p.Address.Addr().IsPrivate() || p.Offer.Node != nil && slices.Contains(p.Offer.Node.Public, p.Address.Addr())):
		source += ", or the public address that it is NATed to"
	default:
		source = p.Client.Addr.String()
	}
	return fmt.Sprintf("Allow TCP port %d from %s.", p.Address.Port(), source)
}
