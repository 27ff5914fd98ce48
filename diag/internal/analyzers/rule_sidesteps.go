package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// The variants of ruleSidesteps.
const (
	notrack     = "notrack"
	earlyAccept = "early-accept"
)

// ruleSidesteps is the other half of rule-blocks: a rule that drops nothing, but
// keeps packets from the NAT that they need.
var ruleSidesteps = analysis.Analyzer{
	ID: "rule-blocks",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		n, rule := sidestep(pass)
		if rule == nil {
			n, rule = untrackedLater(pass)
		}
		if rule == nil {
			return nil
		}
		diagnostic := analysis.New(report.Error, n, sim.Quote(*rule))
		diagnostic.ExplainsEnd, diagnostic.Commands = true, []analysis.Command{disarm(n, *rule, byServerPort(rule.Packet))}
		if rule.Action == packet.Untracked {
			diagnostic.Note = "NAT, and rules that accept established connections, work only on packets that conntrack follows."
			return diagnostic.As(notrack)
		}
		return diagnostic.As(earlyAccept)
	},
	Describe: func(group *analysis.Group) (string, []string) {
		headline := "a rule on %s keeps connections to %s away from the NAT rules"
		if group.Variant == notrack {
			headline = "a rule on %s turns conntrack off for %s"
		}
		return fmt.Sprintf(headline, group.NodeList(), group.ServiceList()), group.Notes()
	},
	SuggestFixes: suggestOwnCommands("Remove the rule where it comes from too."),
}

// sidestep returns a rule that kept the request away from the NAT rule that it
// should have met: NOTRACK, or an accept ahead of it.
func sidestep(pass *analysis.Pass) (*cluster.Node, *packet.Step) {
	frontend := pass.Conn.Frontend
	needsNAT := frontend.Proxied() || frontend.Kind == cluster.HostPort && !frontend.Pod.HostNetwork
	if !needsNAT || !pass.MissedNAT() {
		return nil, nil
	}
	return pass.Path.Find(func(h *sim.Hop, s *packet.Step) bool {
		if h.Node != pass.ProxyNode() || h.Tunnel != "" || platform.OwnerOfChain(s.Place) == platform.KubeProxy {
			return false
		}
		endsChain := s.Action == packet.Accepted || s.Action == packet.Returned && s.Place == s.Entered
		isPolicy := s.Place.Position == 0
		return s.Action == packet.Untracked || endsChain && !isPolicy && s.Place.Table == "nat" && s.Hook != packet.Postrouting
	})
}

// untrackedLater returns a NOTRACK that hid a translated connection's packet from
// a node that had to recognise it: to undo its NAT, or to let it pass.
func untrackedLater(pass *analysis.Pass) (*cluster.Node, *packet.Step) {
	translator, _ := pass.Path.Translation()
	if translator == nil || pass.Path.Stop == nil || pass.Path.Stop.Kind == packet.Request || pass.Path.Stop.Tunnel != "" {
		return nil, nil
	}
	for _, h := range pass.Path.Hops {
		if h.Tunnel != "" || h.Kind.IsRefusal() || h.Node != translator && (h.Node != pass.Path.Stop.Node || !pass.EndedByRule()) {
			continue
		}
		for i := range h.Steps {
			if h.Steps[i].Action == packet.Untracked {
				return h.Node, &h.Steps[i]
			}
		}
	}
	return nil, nil
}
