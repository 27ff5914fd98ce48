package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var conntrackStale = analysis.Analyzer{
	ID:           "conntrack-stale",
	CheckCluster: checkConntrackStale,
	Describe:     describeConntrackStale,
	SuggestFixes: suggestOwnCommands("Nothing more is needed: the next datagram makes a new entry."),
}

// checkConntrackStale reports UDP conntrack entries that still lead to a former endpoint.
func checkConntrackStale(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, n := range scope.Entries {
		for _, flow := range c.Host(n).TrackedFlows() {
			request := flow.Original
			frontend := c.FrontendAt(n, request.Dst, request.Protocol)
			if request.Protocol != packet.UDP || !frontend.Proxied() || !slices.Contains(scope.Ports, frontend.Port) {
				continue
			}
			backend := flow.Reply.Src
			forAnotherNode := frontend.Kind == cluster.NodePort && frontend.Node != n
			if forAnotherNode || len(frontend.Port.Endpoints) == 0 || !isStale(frontend.Port, backend) {
				continue
			}
			deleteEntries := shellLine("conntrack", "-D", "-p", "udp",
				"--orig-dst", request.Dst.Addr().String(), "--reply-src", backend.Addr().String())
			d := analysis.New(report.Warning, n, quoteSource(flow.Source, flow.Text))
			d.Port = frontend.Port
			d.Note = fmt.Sprintf("Datagrams from %s go to %s, which is no endpoint.", request.Src.Addr(), backend)
			d.Commands = []analysis.Command{{Node: n, Run: deleteEntries}}
			found = append(found, d)
		}
	}
	return found
}

func describeConntrackStale(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("conntrack on %s holds UDP clients of %s to an endpoint that is gone", group.NodeList(), group.ServiceList())
	return summary, group.Notes()
}
