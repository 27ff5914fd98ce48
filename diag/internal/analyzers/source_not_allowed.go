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
	ID:        "source-not-allowed",
	CheckPath: checkSourceNotAllowed,
	Describe:  describeSourceNotAllowed,
}

// checkSourceNotAllowed reports a client that is outside a Service's loadBalancerSourceRanges.
// The variant is the ranges, so that only Services with the same ones share a finding.
func checkSourceNotAllowed(pass *analysis.Pass) *analysis.Diagnostic {
	if pass.Conn.Frontend.Kind != cluster.LoadBalancer || !pass.RefusedByProxy() {
		return nil
	}
	service := pass.Conn.Frontend.Port.Service
	stop := pass.Path.Stop
	admitted := slices.ContainsFunc(service.SourceRanges, func(r netip.Prefix) bool { return r.Contains(stop.Packet.Src.Addr()) })
	// kubectl's tables do not show the ranges, but kube-proxy's comment says that there are some.
	rangesHidden := service.Object == nil || pass.Cluster.Objects.Partial[service.Object]
	commentSaysSo := rangesHidden && strings.Contains(stop.Text, platform.SourceRangesComment)
	hasRanges := len(service.SourceRanges) > 0 || commentSaysSo
	if admitted || !hasRanges {
		return nil
	}
	return analysis.New(report.Info, nil, pass.QuoteStop()).AsCertain().As(strings.Join(sourceRanges(service), ","))
}

func describeSourceNotAllowed(group *analysis.Group) (string, []string) {
	pass := group.First().Pass
	detail := fmt.Sprintf("Others, such as %s, time out at the load balancer's address.", pass.Path.Stop.Packet.Src.Addr())
	ranges := sourceRanges(pass.Conn.Frontend.Port.Service)
	if len(ranges) > 0 {
		detail = "It admits " + analysis.List(ranges) + ". " + detail
	}
	return "loadBalancerSourceRanges of " + group.ServiceList() + " excludes some clients", []string{detail}
}

// sourceRanges returns a Service's loadBalancerSourceRanges as text.
func sourceRanges(service *cluster.Service) (ranges []string) {
	for _, r := range service.SourceRanges {
		ranges = append(ranges, r.String())
	}
	return ranges
}
