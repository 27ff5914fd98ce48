package cause

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file has the questions about a path that several causes ask.

// EndedBy reports whether the path was stopped in one of these ways.
func (pass *Pass) EndedBy(actions ...packet.Action) bool {
	return pass.Path.Stop != nil && slices.Contains(actions, pass.Path.Stop.Action)
}

func (pass *Pass) EndedByRule() bool { return pass.EndedBy(packet.Dropped, packet.Rejected) }

// endedByHiddenRule reports whether the rule that stopped the path is only partly
// shown. That makes it no suspect: a better dump settles it.
func (pass *Pass) endedByHiddenRule() bool {
	return pass.Path.Doubt != nil && pass.Path.Stop != nil && pass.Path.Doubt.Kind == packet.MissingRules && pass.Path.Doubt.Step.Place == pass.Path.Stop.Place
}

// StopOwner returns the owner of the rule that stopped the path.
func (pass *Pass) StopOwner() *platform.Component {
	if !pass.EndedByRule() {
		return nil
	}
	if pass.stopOwner == nil {
		pass.stopOwner = new(platform.OwnerOfRule(pass.Cluster.Host(pass.Path.Stop.Node), pass.Path.Stop.Step))
	}
	return *pass.stopOwner
}

func (pass *Pass) MetObstacle() bool {
	if pass.Path.Stop == nil {
		return false
	}
	_, liftable := pass.Path.Stop.Obstacle()
	return liftable
}

// BlameStop claims the path for the node and the line at which it ended.
func (pass *Pass) BlameStop() *Diagnostic {
	return New(report.Error, pass.Path.Stop.Node, pass.QuoteStop())
}

func (pass *Pass) QuoteStop() report.Evidence {
	if pass.Path.Stop == nil {
		return report.Evidence{}
	}
	return sim.Quote(pass.Path.Stop.Step)
}

func (pass *Pass) Translated() bool {
	n, _ := pass.Path.Translation()
	return n != nil
}

// ProxyNode returns the node that is meant to translate the connection.
func (pass *Pass) ProxyNode() *cluster.Node {
	if frontend := pass.Conn.Frontend; frontend.Kind == cluster.NodePort || frontend.Kind == cluster.HostPort || len(pass.Path.Hops) == 0 {
		return frontend.Node
	}
	return pass.Path.Hops[0].Node
}

// MissedNAT reports whether the request got past the NAT chains of the node
// that should have translated it, untranslated, and so came to nothing.
func (pass *Pass) MissedNAT() bool {
	n := pass.ProxyNode()
	if n == nil || pass.Translated() || pass.Path.TentativeOutcome == report.OK || pass.Path.Stop == nil && pass.Path.Doubt.Kind != packet.Outside {
		return false
	}
	if pass.stoppedBeforeNAT(n) {
		return false
	}
	return slices.ContainsFunc(pass.Path.Hops, func(h sim.Hop) bool { return h.Node == n && h.Kind == packet.Request && h.Tunnel == "" })
}

// stoppedBeforeNAT reports whether something other than kube-proxy stopped the
// packet on a node, at a hook where NAT may not have had its turn.
func (pass *Pass) stoppedBeforeNAT(n *cluster.Node) bool {
	s := pass.Path.Stop
	if s == nil || s.Node != n || s.Action == packet.Martian || pass.StopOwner() == platform.KubeProxy {
		return false
	}
	if s.Hook == packet.Output {
		return s.Place.Table == "raw" || s.Place.Table == "mangle"
	}
	return s.Hook == packet.Prerouting || s.Hook == packet.Ingress
}

// RefusedByProxy reports whether kube-proxy's own rules discarded the request, as
// they do when they have nowhere to send it.
func (pass *Pass) RefusedByProxy() bool {
	return pass.Conn.Frontend.Proxied() && !pass.Translated() && pass.Path.Stop != nil && pass.Path.Stop.Kind == packet.Request &&
		(pass.StopOwner() == platform.KubeProxy || pass.EndedBy(packet.NoRealServer))
}

// EnteredProxyRules reports whether the request was shown to kube-proxy's NAT rules.
func (pass *Pass) EnteredProxyRules() bool {
	_, step := pass.Path.Find(func(h *sim.Hop, s *packet.Step) bool {
		return h.Node == pass.ProxyNode() && (s.Place.Table == "nat" && strings.Contains(s.Text, platform.ServicesChain) ||
			s.Place.Table == platform.ProxyTable && strings.HasPrefix(s.Place.Chain, "nat-"))
	})
	return step != nil
}

// ProxyMappings returns what kube-proxy's rules on a node do with the port dialled.
func (pass *Pass) ProxyMappings(n *cluster.Node) (found []rules.Mapping) {
	to := pass.Conn.To
	for _, m := range pass.Cluster.State(n).MappingsOf(to.Port()) {
		if m.Port == to.Port() && m.Protocol == pass.Conn.Protocol && m.IPv6 == to.Addr().Is6() && platform.OwnerOfMapping(&m) == platform.KubeProxy &&
			(pass.Conn.Frontend.Kind == cluster.NodePort || m.Addr == to.Addr()) {
			found = append(found, m)
		}
	}
	return found
}

// NATIsShown reports whether a node's real NAT rules are known.
func (pass *Pass) NATIsShown(n *cluster.Node) bool {
	return pass.Cluster.RuleGaps(n, pass.Conn.To.Addr())&cluster.NATUnknown == 0
}

// lacksInput reports whether more input would say more about the path.
func (pass *Pass) lacksInput() bool {
	if len(pass.Path.NodesWithGaps) > 0 || pass.Path.PodNodeGuessed {
		return true
	}
	return pass.Path.Outcome == report.Unknown && pass.Path.Doubt != nil && slices.Contains([]packet.DoubtKind{packet.MissingRules, packet.LinkName, packet.Sockets}, pass.Path.Doubt.Kind)
}

// HasLocalPolicy reports whether the Service's policy for this address is Local.
func (pass *Pass) HasLocalPolicy() bool {
	frontend := pass.Conn.Frontend
	if !frontend.Proxied() {
		return false
	}
	if frontend.Kind == cluster.ClusterIP {
		return frontend.Port.Service.InternalPolicyLocal
	}
	// kubectl's tables do not show the policy, but kube-proxy's comment does.
	s := frontend.Port.Service
	if s.Object == nil || pass.Cluster.Objects.Partial[s.Object] {
		return s.ExternalPolicyLocal || pass.Path.Stop != nil && strings.Contains(pass.Path.Stop.Text, platform.NoLocalEndpointsComment)
	}
	return s.ExternalPolicyLocal
}

// LastHop returns the hop at which the packet that failed was last seen.
func (pass *Pass) LastHop() *sim.Hop {
	for i := len(pass.Path.Hops) - 1; i >= 0; i-- {
		if !pass.Path.Hops[i].Kind.IsRefusal() {
			return &pass.Path.Hops[i]
		}
	}
	return nil
}

// StoppedTraffic describes the stopped packet widely enough to outlast a pod's
// restart, and no wider.
func (pass *Pass) StoppedTraffic() change.Traffic {
	s := pass.Path.Stop
	p := s.Packet
	byPort := change.Traffic{Protocol: p.Protocol, Ports: fmt.Sprint(p.Dst.Port())}
	srcPods, dstPods := pass.Cluster.PodRange(p.Src.Addr()), pass.Cluster.PodRange(p.Dst.Addr())
	switch inward := s.Hook == packet.Input || s.Hook == packet.Prerouting || s.Hook == packet.Ingress; {
	case s.Tunnel != "":
		if !p.Protocol.HasPorts() {
			byPort.Ports = ""
		}
		if inward {
			byPort.Src = pass.NetworkOf(p.Src.Addr())
		} else {
			byPort.Dst = pass.NetworkOf(p.Dst.Addr())
		}
		return byPort
	case s.Hook != packet.Input && dstPods.IsValid():
		return change.Traffic{Dst: dstPods}
	case s.Hook != packet.Input && srcPods.IsValid():
		return change.Traffic{Src: srcPods}
	case s.Hook == packet.Forward:
		return change.Traffic{State: change.Translated}
	case p.Dst.Port() != sim.ClientPort && p.Protocol.HasPorts():
		return byPort
	case s.Place.Table == "raw" && p.Protocol.HasPorts(): // conntrack has not seen it yet
		return change.Traffic{Protocol: p.Protocol, SrcPort: p.Src.Port()}
	}
	return change.Traffic{State: change.Established}
}

// StoppedFromPod reports whether the stopped packet has a source in the pod network.
func (pass *Pass) StoppedFromPod() bool {
	return pass.Cluster.PodRange(pass.Path.Stop.Packet.Src.Addr()).IsValid()
}

// NetworkOf returns the network of the node that has an address.
func (pass *Pass) NetworkOf(addr netip.Addr) netip.Prefix {
	if n := pass.Cluster.AddrOwner(addr).Node; n != nil && n.AddrsArePlaceholders {
		return netip.Prefix{}
	} else if n != nil {
		if _, network := pass.Cluster.Uplink(n, addr); network.Contains(addr) {
			return network
		}
	}
	return netip.PrefixFrom(addr, addr.BitLen())
}
