package cause

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var conntrackStale = Cause{
	ID:    "conntrack-stale",
	Title: "A conntrack entry keeps sending a UDP client to an endpoint that is gone",
	Explanation: `Only a flow's first packet meets the NAT rules; the rest follow its conntrack entry. A UDP client that keeps its source port keeps the entry alive for ever, and so stays with a pod that is gone, or with no pod if it began before the rules were there. New clients work, which makes this hard to see.

kube-proxy deletes such entries when endpoints change, but misses some. This is reported only if the output of ´conntrack -L´ is in the input and shows one.`,

	Inspect: func(s *Scope) (claims []*Claim) {
		for _, n := range s.Entries {
			for _, flow := range s.Host(n).TrackedFlows() {
				offer := s.Offer(n, flow.Original.Dst, flow.Original.Protocol)
				if flow.Original.Protocol != packet.UDP || !offer.Proxied() || !slices.Contains(s.Ports, offer.Port) {
					continue
				}
				forAnotherNode := offer.Kind == cluster.NodePort && offer.Node != n
				if forAnotherNode || len(offer.Port.Endpoints) == 0 || !isStale(offer.Port, flow.Reply.Src) {
					continue
				}
				found := claim(report.Warning, n, quoteSource(flow.Source, flow.Text))
				found.Port, found.Note = offer.Port, fmt.Sprintf("Datagrams from %s go to %s, which is no endpoint.", flow.Original.Src.Addr(), flow.Reply.Src)
				found.Remedy = []Command{{Node: n, Run: line("conntrack", "-D", "-p", "udp",
					"--orig-dst", flow.Original.Dst.Addr().String(), "--reply-src", flow.Reply.Src.Addr().String())}}
				claims = append(claims, found)
			}
		}
		return claims
	},
	Tell: func(c *Case) (string, []string) {
		return fmt.Sprintf("conntrack on %s holds UDP clients of %s to an endpoint that is gone", c.nodes(), c.services()), c.notes()
	},
	Mend: ownRemedies("Nothing more is needed: the next datagram makes a new entry."),
}
