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
	ID: "conntrack-stale",

	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, n := range scope.Entries {
			for _, flow := range scope.Cluster.Host(n).TrackedFlows() {
				frontend := scope.Cluster.FrontendAt(n, flow.Original.Dst, flow.Original.Protocol)
				if flow.Original.Protocol != packet.UDP || !frontend.Proxied() || !slices.Contains(scope.Ports, frontend.Port) {
					continue
				}
				forAnotherNode := frontend.Kind == cluster.NodePort && frontend.Node != n
				if forAnotherNode || len(frontend.Port.Endpoints) == 0 || !isStale(frontend.Port, flow.Reply.Src) {
					continue
				}
				diagnostic := analysis.New(report.Warning, n, quoteSource(flow.Source, flow.Text))
				diagnostic.Port, diagnostic.Note = frontend.Port, fmt.Sprintf("Datagrams from %s go to %s, which is no endpoint.", flow.Original.Src.Addr(), flow.Reply.Src)
				diagnostic.Commands = []analysis.Command{{Node: n, Run: line("conntrack", "-D", "-p", "udp",
					"--orig-dst", flow.Original.Dst.Addr().String(), "--reply-src", flow.Reply.Src.Addr().String())}}
				claims = append(claims, diagnostic)
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("conntrack on %s holds UDP clients of %s to an endpoint that is gone", group.NodeList(), group.ServiceList()), group.Notes()
	},
	SuggestFixes: suggestOwnCommands("Nothing more is needed: the next datagram makes a new entry."),
}
