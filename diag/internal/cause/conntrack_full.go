package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var conntrackFull = Analyzer{
	ID:    "conntrack-full",
	Title: "A node's conntrack table is full",
	Explanation: `Every connection through a Service needs an entry in the node's conntrack table. When ´nf_conntrack_count´ reaches ´nf_conntrack_max´, new connections are dropped at random, and the kernel logs "table full, dropping packet". No rule shows this; it is reported from those two sysctls, as a warning from 90% and as an error when the table is full.

kube-proxy sets the limit when it starts, from ´conntrack.maxPerCore´.`,

	CheckCluster: func(s *Scope) (claims []*Diagnostic) {
		for _, n := range s.Entries {
			count, _ := s.Host(n).Setting("net.netfilter.nf_conntrack_count")
			limit, _ := s.Host(n).Setting("net.netfilter.nf_conntrack_max")
			if limit.Value <= 0 || count.Value*10 < limit.Value*9 {
				continue
			}
			diagnostic := newDiagnostic(report.Warning, n, quoteSource(count.Source, count.Text), quoteSource(limit.Source, limit.Text)).as("nearly full")
			if count.Value >= limit.Value {
				diagnostic.Severity, diagnostic.Variant = report.Error, "full"
			}
			diagnostic.Commands = []Command{sysctl(n, limit.Name, limit.Value, 2*max(limit.Value, count.Value))}
			claims = append(claims, diagnostic)
		}
		return claims
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("the conntrack table on %s is %s", group.nodes(), group.Variant), []string{"While it is full, new connections are dropped at random."}
	},
	SuggestFixes: suggestOwnCommands("Raise conntrack.maxPerCore in kube-proxy's configuration, which sets this limit at every start."),
}
