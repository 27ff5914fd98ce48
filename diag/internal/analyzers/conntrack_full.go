package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var conntrackFull = analysis.Analyzer{
	ID:           "conntrack-full",
	CheckCluster: checkConntrackFull,
	Describe:     describeConntrackFull,
	SuggestFixes: suggestOwnCommands("Raise conntrack.maxPerCore in kube-proxy's configuration, which sets this limit at every start."),
}

// The variants of conntrackFull.
const (
	tableFull       = "full"
	tableNearlyFull = "nearly-full"
)

// checkConntrackFull reports the nodes whose conntrack table is at least 90% full.
func checkConntrackFull(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, n := range scope.Entries {
		host := scope.Cluster.Host(n)
		count, _ := host.Setting("net.netfilter.nf_conntrack_count")
		limit, _ := host.Setting("net.netfilter.nf_conntrack_max")
		if limit.Value <= 0 || count.Value*10 < limit.Value*9 {
			continue
		}
		d := analysis.New(report.Warning, n, quoteSource(count.Source, count.Text), quoteSource(limit.Source, limit.Text))
		d.Variant = tableNearlyFull
		if count.Value >= limit.Value {
			d.Severity = report.Error
			d.Variant = tableFull
		}
		d.Commands = []analysis.Command{setSysctl(n, limit.Name, limit.Value, 2*max(limit.Value, count.Value))}
		found = append(found, d)
	}
	return found
}

func describeConntrackFull(group *analysis.Group) (string, []string) {
	state := "full"
	if group.Variant == tableNearlyFull {
		state = "nearly full"
	}
	summary := fmt.Sprintf("the conntrack table on %s is %s", group.NodeList(), state)
	return summary, []string{"While it is full, new connections are dropped at random."}
}
