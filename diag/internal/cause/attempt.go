package cause

import (
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file has the questions about a path that several causes ask.

// endedBy reports whether the path was stopped in one of these ways.
func (a *Attempt) endedBy(actions ...packet.Action) bool {
	return a.Stop != nil && slices.Contains(actions, a.Stop.Action)
}

func (a *Attempt) endedByRule() bool { return a.endedBy(packet.Dropped, packet.Rejected) }

// endedByHiddenRule reports whether the rule that stopped the path is only partly
// shown. That makes it no suspect: a better dump settles it.
func (a *Attempt) endedByHiddenRule() bool {
	return a.Doubt != nil && a.Stop != nil && a.Doubt.Kind == packet.MissingRules && a.Doubt.Step.Place == a.Stop.Place
}

// stopper returns the owner of the rule that stopped the path.
func (a *Attempt) stopper() *platform.Component {
	if !a.endedByRule() {
		return nil
	}
	if a.stoppedBy == nil {
		a.stoppedBy = new(platform.OwnerOfRule(a.Host(a.Stop.Node), a.Stop.Step))
	}
	return *a.stoppedBy
}

func (a *Attempt) metObstacle() bool {
	if a.Stop == nil {
		return false
	}
	_, liftable := a.Stop.Obstacle()
	return liftable
}

// blameStop claims the path for the node and the line at which it ended.
func (a *Attempt) blameStop() *Claim { return claim(report.Error, a.Stop.Node, a.quoteStop()) }

func (a *Attempt) quoteStop() report.Evidence {
	if a.Stop == nil {
		return report.Evidence{}
	}
	return sim.Quote(a.Stop.Step)
}

func (a *Attempt) translated() bool {
	n, _ := a.Translation()
	return n != nil
}

// proxyNode returns the node that is meant to translate the connection.
func (a *Attempt) proxyNode() *cluster.Node {
	if offer := a.Conn.Offer; offer.Kind == cluster.NodePort || offer.Kind == cluster.HostPort || len(a.Hops) == 0 {
		return offer.Node
	}
	return a.Hops[0].Node
}

// missedNAT reports whether the request got past the NAT chains of the node
// that should have translated it, untranslated, and so came to nothing.
func (a *Attempt) missedNAT() bool {
	n := a.proxyNode()
	if n == nil || a.translated() || a.Reading == report.OK || a.Stop == nil && a.Doubt.Kind != packet.Outside {
		return false
	}
	if a.stoppedBeforeNAT(n) {
		return false
	}
	return slices.ContainsFunc(a.Hops, func(h sim.Hop) bool { return h.Node == n && h.Kind == packet.Request && h.Tunnel == "" })
}

// stoppedBeforeNAT reports whether something other than kube-proxy stopped the
// packet on a node, at a hook where NAT may not have had its turn.
func (a *Attempt) stoppedBeforeNAT(n *cluster.Node) bool {
	s := a.Stop
	if s == nil || s.Node != n || s.Action == packet.Martian || a.stopper() == platform.KubeProxy {
		return false
	}
	if s.Hook == packet.Output {
		return s.Place.Table == "raw" || s.Place.Table == "mangle"
	}
	return s.Hook == packet.Prerouting || s.Hook == packet.Ingress
}

// turnedAway reports whether kube-proxy's own rules discarded the request, as
// they do when they have nowhere to send it.
func (a *Attempt) turnedAway() bool {
	return a.Conn.Offer.Proxied() && !a.translated() && a.Stop != nil && a.Stop.Kind == packet.Request &&
		(a.stopper() == platform.KubeProxy || a.endedBy(packet.NoRealServer))
}

// enteredProxyRules reports whether the request was shown to kube-proxy's NAT rules.
func (a *Attempt) enteredProxyRules() bool {
	_, step := a.Find(func(h *sim.Hop, s *packet.Step) bool {
		return h.Node == a.proxyNode() && (s.Place.Table == "nat" && strings.Contains(s.Text, platform.ServicesChain) ||
			s.Place.Table == platform.ProxyTable && strings.HasPrefix(s.Place.Chain, "nat-"))
	})
	return step != nil
}

// proxyMappings returns what kube-proxy's rules on a node do with the port dialled.
func (a *Attempt) proxyMappings(n *cluster.Node) (found []rules.Mapping) {
	to := a.Conn.To
	for _, m := range n.MappingsOf(to.Port()) {
		if m.Port == to.Port() && m.Protocol == a.Conn.Protocol && m.IPv6 == to.Addr().Is6() && platform.OwnerOfMapping(&m) == platform.KubeProxy &&
			(a.Conn.Offer.Kind == cluster.NodePort || m.Addr == to.Addr()) {
			found = append(found, m)
		}
	}
	return found
}

// natIsShown reports whether a node's real NAT rules are known.
func (a *Attempt) natIsShown(n *cluster.Node) bool {
	return n.Blind[cluster.Family(a.Conn.To.Addr())]&cluster.NoNAT == 0
}

// lacksInput reports whether more input would say more about the path.
func (a *Attempt) lacksInput() bool {
	if len(a.Blind) > 0 || a.Guessed {
		return true
	}
	return a.Outcome == report.Unknown && a.Doubt != nil && slices.Contains([]packet.DoubtKind{packet.MissingRules, packet.LinkName, packet.Sockets}, a.Doubt.Kind)
}

// wantsLocal reports whether the Service's policy for this address is Local.
func (a *Attempt) wantsLocal() bool {
	offer := a.Conn.Offer
	if !offer.Proxied() {
		return false
	}
	if offer.Kind == cluster.ClusterIP {
		return offer.Port.Service.InternalLocal
	}
	// kubectl's tables do not show the policy, but kube-proxy's comment does.
	s := offer.Port.Service
	if s.Object == nil || a.Objects.Partial[s.Object] {
		return s.Local || a.Stop != nil && strings.Contains(a.Stop.Text, platform.NoLocalEndpointsComment)
	}
	return s.Local
}

// lastHop returns the hop at which the packet that failed was last seen.
func (a *Attempt) lastHop() *sim.Hop {
	for i := len(a.Hops) - 1; i >= 0; i-- {
		if !a.Hops[i].Kind.IsRefusal() {
			return &a.Hops[i]
		}
	}
	return nil
}
