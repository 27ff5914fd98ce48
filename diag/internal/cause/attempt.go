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
func (pass *Pass) endedBy(actions ...packet.Action) bool {
	return pass.Stop != nil && slices.Contains(actions, pass.Stop.Action)
}

func (pass *Pass) endedByRule() bool { return pass.endedBy(packet.Dropped, packet.Rejected) }

// endedByHiddenRule reports whether the rule that stopped the path is only partly
// shown. That makes it no suspect: a better dump settles it.
func (pass *Pass) endedByHiddenRule() bool {
	return pass.Doubt != nil && pass.Stop != nil && pass.Doubt.Kind == packet.MissingRules && pass.Doubt.Step.Place == pass.Stop.Place
}

// stopper returns the owner of the rule that stopped the path.
func (pass *Pass) stopper() *platform.Component {
	if !pass.endedByRule() {
		return nil
	}
	if pass.stoppedBy == nil {
		pass.stoppedBy = new(platform.OwnerOfRule(pass.Host(pass.Stop.Node), pass.Stop.Step))
	}
	return *pass.stoppedBy
}

func (pass *Pass) metObstacle() bool {
	if pass.Stop == nil {
		return false
	}
	_, liftable := pass.Stop.Obstacle()
	return liftable
}

// blameStop claims the path for the node and the line at which it ended.
func (pass *Pass) blameStop() *Diagnostic {
	return newDiagnostic(report.Error, pass.Stop.Node, pass.quoteStop())
}

func (pass *Pass) quoteStop() report.Evidence {
	if pass.Stop == nil {
		return report.Evidence{}
	}
	return sim.Quote(pass.Stop.Step)
}

func (pass *Pass) translated() bool {
	n, _ := pass.Translation()
	return n != nil
}

// proxyNode returns the node that is meant to translate the connection.
func (pass *Pass) proxyNode() *cluster.Node {
	if frontend := pass.Conn.Frontend; frontend.Kind == cluster.NodePort || frontend.Kind == cluster.HostPort || len(pass.Hops) == 0 {
		return frontend.Node
	}
	return pass.Hops[0].Node
}

// missedNAT reports whether the request got past the NAT chains of the node
// that should have translated it, untranslated, and so came to nothing.
func (pass *Pass) missedNAT() bool {
	n := pass.proxyNode()
	if n == nil || pass.translated() || pass.TentativeOutcome == report.OK || pass.Stop == nil && pass.Doubt.Kind != packet.Outside {
		return false
	}
	if pass.stoppedBeforeNAT(n) {
		return false
	}
	return slices.ContainsFunc(pass.Hops, func(h sim.Hop) bool { return h.Node == n && h.Kind == packet.Request && h.Tunnel == "" })
}

// stoppedBeforeNAT reports whether something other than kube-proxy stopped the
// packet on a node, at a hook where NAT may not have had its turn.
func (pass *Pass) stoppedBeforeNAT(n *cluster.Node) bool {
	s := pass.Stop
	if s == nil || s.Node != n || s.Action == packet.Martian || pass.stopper() == platform.KubeProxy {
		return false
	}
	if s.Hook == packet.Output {
		return s.Place.Table == "raw" || s.Place.Table == "mangle"
	}
	return s.Hook == packet.Prerouting || s.Hook == packet.Ingress
}

// turnedAway reports whether kube-proxy's own rules discarded the request, as
// they do when they have nowhere to send it.
func (pass *Pass) turnedAway() bool {
	return pass.Conn.Frontend.Proxied() && !pass.translated() && pass.Stop != nil && pass.Stop.Kind == packet.Request &&
		(pass.stopper() == platform.KubeProxy || pass.endedBy(packet.NoRealServer))
}

// enteredProxyRules reports whether the request was shown to kube-proxy's NAT rules.
func (pass *Pass) enteredProxyRules() bool {
	_, step := pass.Find(func(h *sim.Hop, s *packet.Step) bool {
		return h.Node == pass.proxyNode() && (s.Place.Table == "nat" && strings.Contains(s.Text, platform.ServicesChain) ||
			s.Place.Table == platform.ProxyTable && strings.HasPrefix(s.Place.Chain, "nat-"))
	})
	return step != nil
}

// proxyMappings returns what kube-proxy's rules on a node do with the port dialled.
func (pass *Pass) proxyMappings(n *cluster.Node) (found []rules.Mapping) {
	to := pass.Conn.To
	for _, m := range pass.State(n).MappingsOf(to.Port()) {
		if m.Port == to.Port() && m.Protocol == pass.Conn.Protocol && m.IPv6 == to.Addr().Is6() && platform.OwnerOfMapping(&m) == platform.KubeProxy &&
			(pass.Conn.Frontend.Kind == cluster.NodePort || m.Addr == to.Addr()) {
			found = append(found, m)
		}
	}
	return found
}

// natIsShown reports whether a node's real NAT rules are known.
func (pass *Pass) natIsShown(n *cluster.Node) bool {
	return pass.RuleGaps(n, pass.Conn.To.Addr())&cluster.NATUnknown == 0
}

// lacksInput reports whether more input would say more about the path.
func (pass *Pass) lacksInput() bool {
	if len(pass.NodesWithGaps) > 0 || pass.PodNodeGuessed {
		return true
	}
	return pass.Outcome == report.Unknown && pass.Doubt != nil && slices.Contains([]packet.DoubtKind{packet.MissingRules, packet.LinkName, packet.Sockets}, pass.Doubt.Kind)
}

// wantsLocal reports whether the Service's policy for this address is Local.
func (pass *Pass) wantsLocal() bool {
	frontend := pass.Conn.Frontend
	if !frontend.Proxied() {
		return false
	}
	if frontend.Kind == cluster.ClusterIP {
		return frontend.Port.Service.InternalPolicyLocal
	}
	// kubectl's tables do not show the policy, but kube-proxy's comment does.
	s := frontend.Port.Service
	if s.Object == nil || pass.Objects.Partial[s.Object] {
		return s.ExternalPolicyLocal || pass.Stop != nil && strings.Contains(pass.Stop.Text, platform.NoLocalEndpointsComment)
	}
	return s.ExternalPolicyLocal
}

// lastHop returns the hop at which the packet that failed was last seen.
func (pass *Pass) lastHop() *sim.Hop {
	for i := len(pass.Hops) - 1; i >= 0; i-- {
		if !pass.Hops[i].Kind.IsRefusal() {
			return &pass.Hops[i]
		}
	}
	return nil
}
