package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// ruleSidesteps is the other half of rule-blocks: a rule that drops nothing, but
// keeps packets from the NAT that they need.
var ruleSidesteps = Cause{
	ID: "rule-blocks",

	Claim: func(a *Attempt) *Claim {
		n, rule := a.sidestep()
		if rule == nil {
			n, rule = a.untrackedLater()
		}
		if rule == nil {
			return nil
		}
		found := claim(report.Error, n, sim.Quote(*rule))
		found.ExplainsEnd, found.Remedy = true, []Command{disarm(n, *rule, byServerPort(rule.Packet))}
		if rule.Action == packet.Untracked {
			found.Note = "NAT, and rules that accept established connections, work only on packets that conntrack follows."
			return found.as("turns conntrack off for %s")
		}
		return found.as("keeps connections to %s away from the NAT rules")
	},
	Tell: func(c *Case) (string, []string) {
		return fmt.Sprintf("a rule on %s "+c.Variant, c.nodes(), c.services()), c.notes()
	},
	Mend: ownRemedies("Remove the rule where it comes from too."),
}

// sidestep returns a rule that kept the request away from the NAT rule that it
// should have met: NOTRACK, or an accept ahead of it.
func (a *Attempt) sidestep() (*cluster.Node, *packet.Step) {
	offer := a.Conn.Offer
	needsNAT := offer.Proxied() || offer.Kind == cluster.HostPort && !offer.Pod.HostNetwork
	if !needsNAT || !a.missedNAT() {
		return nil, nil
	}
	return a.Find(func(h *sim.Hop, s *packet.Step) bool {
		if h.Node != a.proxyNode() || h.Tunnel != "" || platform.OwnerOfChain(s.Place) == platform.KubeProxy {
			return false
		}
		endsChain := s.Action == packet.Accepted || s.Action == packet.Returned && s.Place == s.Entered
		isPolicy := s.Place.Position == 0
		return s.Action == packet.Untracked || endsChain && !isPolicy && s.Place.Table == "nat" && s.Hook != packet.Postrouting
	})
}

// untrackedLater returns a NOTRACK that hid a translated connection's packet from
// a node that had to recognise it: to undo its NAT, or to let it pass.
func (a *Attempt) untrackedLater() (*cluster.Node, *packet.Step) {
	translator, _ := a.Translation()
	if translator == nil || a.Stop == nil || a.Stop.Kind == packet.Request || a.Stop.Tunnel != "" {
		return nil, nil
	}
	for _, h := range a.Hops {
		if h.Tunnel != "" || h.Kind.IsRefusal() || h.Node != translator && (h.Node != a.Stop.Node || !a.endedByRule()) {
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
