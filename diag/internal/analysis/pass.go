package analysis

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

// Pass is one recorded path of one connection, as an analyzer gets it. Its
// methods answer the questions that several analyzers ask.
type Pass struct {
	Cluster *cluster.Cluster
	Conn    *sim.Connection
	Path    *sim.Path

	// stopOwner keeps the answer of StopOwner, which is slow to find.
	stopOwner      *platform.Component
	stopOwnerKnown bool
}

// EndedBy reports whether the path was stopped in one of these ways.
func (p *Pass) EndedBy(actions ...packet.Action) bool {
	return p.Path.Stop != nil && slices.Contains(actions, p.Path.Stop.Action)
}

// EndedByRule reports whether a rule or a chain's policy stopped the path.
func (p *Pass) EndedByRule() bool { return p.EndedBy(packet.Dropped, packet.Rejected) }

// endedByHiddenRule reports whether the rule that stopped the path is only partly
// shown. Such a rule is not blamed, because a better dump would settle it.
func (p *Pass) endedByHiddenRule() bool {
	doubt, stop := p.Path.Doubt, p.Path.Stop
	return doubt != nil && stop != nil && doubt.Kind == packet.MissingRules && doubt.Step.Place == stop.Place
}

// StopOwner returns the component whose rule stopped the path, or nil.
func (p *Pass) StopOwner() *platform.Component {
	if !p.stopOwnerKnown && p.EndedByRule() {
		p.stopOwner = platform.OwnerOfRule(p.Cluster.Host(p.Path.Stop.Node), p.Path.Stop.Step)
		p.stopOwnerKnown = true
	}
	return p.stopOwner
}

// MetObstacle reports whether the path was stopped by something that could be bypassed.
func (p *Pass) MetObstacle() bool {
	if p.Path.Stop == nil {
		return false
	}
	_, canBypass := p.Path.Stop.Obstacle()
	return canBypass
}

// BlameStop returns an error for the node and the line at which the path ended.
func (p *Pass) BlameStop() *Diagnostic { return New(report.Error, p.Path.Stop.Node, p.QuoteStop()) }

// QuoteStop quotes the line at which the path ended, if there is one.
func (p *Pass) QuoteStop() report.Evidence {
	if p.Path.Stop == nil {
		return report.Evidence{}
	}
	return sim.Quote(p.Path.Stop.Step)
}

// Translated reports whether the request was DNATed.
func (p *Pass) Translated() bool {
	n, _ := p.Path.Translation()
	return n != nil
}

// ProxyNode returns the node that is meant to DNAT the connection.
func (p *Pass) ProxyNode() *cluster.Node {
	frontend := p.Conn.Frontend
	if frontend.Kind == cluster.NodePort || frontend.Kind == cluster.HostPort || len(p.Path.Hops) == 0 {
		return frontend.Node
	}
	return p.Path.Hops[0].Node
}

// MissedNAT reports whether the request failed because it passed the NAT chains
// of the ProxyNode without being DNATed.
func (p *Pass) MissedNAT() bool {
	n := p.ProxyNode()
	if n == nil || p.Translated() || p.Path.TentativeOutcome == report.OK || p.stoppedBeforeNAT(n) {
		return false
	}
	if p.Path.Stop == nil && p.Path.Doubt.Kind != packet.Outside {
		return false // it was undecided before it could leave the cluster
	}
	return slices.ContainsFunc(p.Path.Hops, func(h sim.Hop) bool { return h.Node == n && h.Kind == packet.Request && h.Tunnel == "" })
}

// stoppedBeforeNAT reports whether something other than kube-proxy stopped the
// packet on a node, at a hook where NAT may not have had its turn.
func (p *Pass) stoppedBeforeNAT(n *cluster.Node) bool {
	stop := p.Path.Stop
	if stop == nil || stop.Node != n || stop.Action == packet.Martian || p.StopOwner() == platform.KubeProxy {
		return false
	}
	if stop.Hook == packet.Output {
		return stop.Place.Table == "raw" || stop.Place.Table == "mangle"
	}
	return stop.Hook == packet.Prerouting || stop.Hook == packet.Ingress
}

// RefusedByProxy reports whether kube-proxy's own rules discarded the request,
// as they do when they have nowhere to send it.
func (p *Pass) RefusedByProxy() bool {
	stop := p.Path.Stop
	if stop == nil || stop.Kind != packet.Request || !p.Conn.Frontend.Proxied() || p.Translated() {
		return false
	}
	return p.StopOwner() == platform.KubeProxy || stop.Action == packet.NoRealServer
}

// EnteredProxyRules reports whether the request reached kube-proxy's NAT rules.
func (p *Pass) EnteredProxyRules() bool {
	_, step := p.Path.Find(func(h *sim.Hop, s *packet.Step) bool {
		inIPTables := s.Place.Table == "nat" && strings.Contains(s.Text, platform.ServicesChain)
		inNFTables := s.Place.Table == platform.ProxyTable && strings.HasPrefix(s.Place.Chain, "nat-")
		return h.Node == p.ProxyNode() && (inIPTables || inNFTables)
	})
	return step != nil
}

// ProxyMappings returns what kube-proxy's rules on a node do with the port dialled.
func (p *Pass) ProxyMappings(n *cluster.Node) (found []rules.Mapping) {
	to := p.Conn.To
	for _, m := range p.Cluster.State(n).MappingsOf(to.Port()) {
		samePort := m.Port == to.Port() && m.Protocol == p.Conn.Protocol && m.IPv6 == to.Addr().Is6()
		sameAddress := p.Conn.Frontend.Kind == cluster.NodePort || m.Addr == to.Addr()
		if samePort && sameAddress && platform.OwnerOfMapping(&m) == platform.KubeProxy {
			found = append(found, m)
		}
	}
	return found
}

// NATIsShown reports whether a node's real NAT rules are in the input.
func (p *Pass) NATIsShown(n *cluster.Node) bool {
	return p.Cluster.RuleGaps(n, p.Conn.To.Addr())&cluster.NATUnknown == 0
}

// lacksInput reports whether more input would say more about the path.
func (p *Pass) lacksInput() bool {
	if len(p.Path.NodesWithGaps) > 0 || p.Path.PodNodeGuessed {
		return true
	}
	if p.Path.Outcome != report.Unknown || p.Path.Doubt == nil {
		return false
	}
	kind := p.Path.Doubt.Kind
	return kind == packet.MissingRules || kind == packet.LinkName || kind == packet.Sockets
}

// HasLocalPolicy reports whether the Service's traffic policy for this address is Local.
func (p *Pass) HasLocalPolicy() bool {
	frontend := p.Conn.Frontend
	if !frontend.Proxied() {
		return false
	}
	s := frontend.Port.Service
	if frontend.Kind == cluster.ClusterIP {
		return s.InternalPolicyLocal
	}
	// kubectl's tables do not show the policy, but kube-proxy's comment does.
	policyHidden := s.Object == nil || p.Cluster.Objects.Partial[s.Object]
	commentSaysSo := policyHidden && p.Path.Stop != nil && strings.Contains(p.Path.Stop.Text, platform.NoLocalEndpointsComment)
	return s.ExternalPolicyLocal || commentSaysSo
}

// LastHop returns the hop at which the packet that failed was last seen, or nil.
func (p *Pass) LastHop() *sim.Hop {
	for i, hop := range slices.Backward(p.Path.Hops) {
		if !hop.Kind.IsRefusal() {
			return &p.Path.Hops[i]
		}
	}
	return nil
}
