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

var sourceNotAllowed = Cause{
	ID:    "source-not-allowed",
	Title: "loadBalancerSourceRanges excludes the client",
	Explanation: `kube-proxy drops connections to a load balancer's address from any source outside ´spec.loadBalancerSourceRanges´, nodes and pods included. The client sees a timeout. This is as configured, so it is only noted.

The ranges do not guard the node port or the cluster IP. To check for a client that should be admitted, pass ´--from external:ADDRESS´.`,

	Claim: func(a *Attempt) *Claim {
		if a.Conn.Offer.Kind != cluster.LoadBalancer || !a.turnedAway() {
			return nil
		}
		s, src := a.Conn.Offer.Port.Service, a.Stop.Packet.Src.Addr()
		admitted := slices.ContainsFunc(s.SourceRanges, func(r netip.Prefix) bool { return r.Contains(src) })
		// Where the Service is not shown whole, kube-proxy's comment tells of ranges.
		hidden := (s.Object == nil || a.Objects.Partial[s.Object]) && strings.Contains(a.Stop.Text, platform.SourceRangesComment)
		if admitted || len(s.SourceRanges) == 0 && !hidden {
			return nil
		}
		return claim(report.Info, nil, a.quoteStop()).certain().as(fmt.Sprint(s.SourceRanges))
	},
	Tell: func(c *Case) (string, []string) {
		a := c.First()
		var ranges []string
		for _, r := range a.Conn.Offer.Port.Service.SourceRanges {
			ranges = append(ranges, r.String())
		}
		details := []string{fmt.Sprintf("Others, such as %s, time out at the load balancer's address.", a.Stop.Packet.Src.Addr())}
		if len(ranges) > 0 {
			details[0] = "It admits " + list(ranges) + ". " + details[0]
		}
		return "loadBalancerSourceRanges of " + c.services() + " excludes some clients", details
	},
}
