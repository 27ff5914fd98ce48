package cause

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var conntrackStale = Analyzer{
	ID:    "conntrack-stale",
	Title: "A conntrack entry keeps sending a UDP client to an endpoint that is gone",
	Explanation: `Only a flow's first packet meets the NAT rules; the rest follow its conntrack entry. A UDP client that keeps its source port keeps the entry alive for ever, and so stays with a pod that is gone, or with no pod if it began before the rules were there. New clients work, which makes this hard to see.

kube-proxy deletes such entries when endpoints change, but misses some. This is reported only if the output of ´conntrack -L´ is in the input and shows one.`,

	CheckCluster: func(s *Scope) (claims []*Diagnostic) {
		for _, n := range s.Entries {
			for _, flow := range s.Host(n).TrackedFlows() {
				frontend := s.FrontendAt(n, flow.Original.Dst, flow.Original.Protocol)
				if flow.Original.Protocol != packet.UDP || !frontend.Proxied() || !slices.Contains(s.Ports, frontend.Port) {
					continue
				}
				forAnotherNode := frontend.Kind == cluster.NodePort && frontend.Node != n
				if forAnotherNode || len(frontend.Port.Endpoints) == 0 || !isStale(frontend.Port, flow.Reply.Src) {
					continue
				}
				diagnostic := newDiagnostic(report.Warning, n, quoteSource(flow.Source, flow.Text))
				diagnostic.Port, diagnostic.Note = frontend.Port, fmt.Sprintf("Datagrams from %s go to %s, which is no endpoint.", flow.Original.Src.Addr(), flow.Reply.Src)
				diagnostic.Commands = []Command{{Node: n, Run: line("conntrack", "-D", "-p", "udp",
					"--orig-dst", flow.Original.Dst.Addr().String(), "--reply-src", flow.Reply.Src.Addr().String())}}
				claims = append(claims, diagnostic)
			}
		}
		return claims
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("conntrack on %s holds UDP clients of %s to an endpoint that is gone", group.nodes(), group.services()), group.notes()
	},
	SuggestFixes: suggestOwnCommands("Nothing more is needed: the next datagram makes a new entry."),
}
