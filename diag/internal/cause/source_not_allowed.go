package cause

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var sourceNotAllowed = Analyzer{
	ID:    "source-not-allowed",
	Title: "loadBalancerSourceRanges excludes the client",
	Explanation: `kube-proxy drops connections to a load balancer's address from any source outside ´spec.loadBalancerSourceRanges´, nodes and pods included. The client sees a timeout. This is as configured, so it is only noted.

The ranges do not guard the node port or the cluster IP. To check for a client that should be admitted, pass ´--from external:ADDRESS´.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if pass.Conn.Frontend.Kind != cluster.LoadBalancer || !pass.turnedAway() {
			return nil
		}
		s, src := pass.Conn.Frontend.Port.Service, pass.Stop.Packet.Src.Addr()
		admitted := slices.ContainsFunc(s.SourceRanges, func(r netip.Prefix) bool { return r.Contains(src) })
		// Where the Service is not shown whole, kube-proxy's comment tells of ranges.
		hidden := (s.Object == nil || pass.Objects.Partial[s.Object]) && strings.Contains(pass.Stop.Text, platform.SourceRangesComment)
		if admitted || len(s.SourceRanges) == 0 && !hidden {
			return nil
		}
		return newDiagnostic(report.Info, nil, pass.quoteStop()).certain().as(fmt.Sprint(s.SourceRanges))
	},
	Describe: func(group *Group) (string, []string) {
		a := group.First()
		var ranges []string
		for _, r := range a.Conn.Frontend.Port.Service.SourceRanges {
			ranges = append(ranges, r.String())
		}
		details := []string{fmt.Sprintf("Others, such as %s, time out at the load balancer's address.", a.Stop.Packet.Src.Addr())}
		if len(ranges) > 0 {
			details[0] = "It admits " + list(ranges) + ". " + details[0]
		}
		return "loadBalancerSourceRanges of " + group.services() + " excludes some clients", details
	},
}
