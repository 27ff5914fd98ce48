package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var conntrackFull = analysis.Analyzer{
	ID: "conntrack-full",

	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, n := range scope.Entries {
			count, _ := scope.Cluster.Host(n).Setting("net.netfilter.nf_conntrack_count")
			limit, _ := scope.Cluster.Host(n).Setting("net.netfilter.nf_conntrack_max")
			if limit.Value <= 0 || count.Value*10 < limit.Value*9 {
				continue
			}
			diagnostic := analysis.New(report.Warning, n, quoteSource(count.Source, count.Text), quoteSource(limit.Source, limit.Text)).As("nearly full")
			if count.Value >= limit.Value {
				diagnostic.Severity, diagnostic.Variant = report.Error, "full"
			}
			diagnostic.Commands = []analysis.Command{sysctl(n, limit.Name, limit.Value, 2*max(limit.Value, count.Value))}
			claims = append(claims, diagnostic)
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("the conntrack table on %s is %s", group.NodeList(), group.Variant), []string{"While it is full, new connections are dropped at random."}
	},
	SuggestFixes: suggestOwnCommands("Raise conntrack.maxPerCore in kube-proxy's configuration, which sets this limit at every start."),
}
