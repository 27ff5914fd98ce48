package analyzers

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var sourceNotAllowed = analysis.Analyzer{
	ID: "source-not-allowed",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if pass.Conn.Frontend.Kind != cluster.LoadBalancer || !pass.RefusedByProxy() {
			return nil
		}
		s, src := pass.Conn.Frontend.Port.Service, pass.Path.Stop.Packet.Src.Addr()
		admitted := slices.ContainsFunc(s.SourceRanges, func(r netip.Prefix) bool { return r.Contains(src) })
		// Where the Service is not shown whole, kube-proxy's comment tells of ranges.
		hidden := (s.Object == nil || pass.Cluster.Objects.Partial[s.Object]) && strings.Contains(pass.Path.Stop.Text, platform.SourceRangesComment)
		if admitted || len(s.SourceRanges) == 0 && !hidden {
			return nil
		}
		return analysis.New(report.Info, nil, pass.QuoteStop()).AsCertain().As(fmt.Sprint(s.SourceRanges))
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a := group.First()
		var ranges []string
		for _, r := range a.Pass.Conn.Frontend.Port.Service.SourceRanges {
			ranges = append(ranges, r.String())
		}
		details := []string{fmt.Sprintf("Others, such as %s, time out at the load balancer's address.", a.Pass.Path.Stop.Packet.Src.Addr())}
		if len(ranges) > 0 {
			details[0] = "It admits " + analysis.List(ranges) + ". " + details[0]
		}
		return "loadBalancerSourceRanges of " + group.ServiceList() + " excludes some clients", details
	},
}
