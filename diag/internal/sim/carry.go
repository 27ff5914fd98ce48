package sim

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// maxHops ends the loops that no TTL does, such as those between bridges.
const maxHops = 4 * packet.MaxRouters

// place is where a packet comes out: at a party, or on a link of a node.
type place struct {
	party
	link string
}

// carry takes a packet from its sender to the party that it reaches, and
// leaves it in p as it arrives. If it reaches none, the path says why.
func (w *Walker) carry(from party, p *packet.Packet) (party, bool) {
	w.kind = p.Kind
	w.tunnel, w.refuser = tunnel{}, nil
	next := place{party{Node: from.Node}, ""}
	switch {
	case from.Pod != nil:
		if dst := p.Dst.Addr(); dst.IsLoopback() || dst == from.Pod.Addr(dst) {
			if p.Kind == packet.Request {
				w.path.Source = p.Src.Addr()
			}
			return from, true
		}
		w.at = from.Node
		w.path.PodNodeGuessed = w.path.PodNodeGuessed || from.Pod.NodeGuessed
		next.link = from.Pod.Link
		if next.link == "" && w.Cluster.State(from.Node).Dataplane == nil {
			why := "no link or route of the node leads to pod " + from.Pod.String()
			return party{}, w.undecided(packet.Doubt{Kind: packet.LinkName, Why: why})
		}
	case from.IsOutside():
		var ok bool
		next, ok = w.fromOutside(p)
		if !ok || next.link == "" {
			return next.party, ok
		}
		if p.Kind == packet.Request {
			w.arrival = next.link
		}
	}
	s, fate := w.enter(next.Node, p, next.link)
	if fate == nil {
		return party{}, false
	}
	if p.Kind == packet.Request && from.Node != nil && !w.leavesClient(from, s, fate) {
		return party{}, false
	}
	return w.relay(s, fate, p)
}

// leavesClient notes what the client's own node makes of the request, and reports whether it goes on.
func (w *Walker) leavesClient(client party, s *session, fate *rules.Fate) bool {
	if client.Pod != nil {
		afterNAT := packet.Flow{Protocol: w.sent.Protocol, Src: w.sent.Src, Dst: fate.Packet.Dst}
		endsHere := fate.End > rules.Delivered
		return !w.judgesByObjects(client.Pod) || endsHere || w.policyAllows(&fate.Packet, afterNAT, cluster.Egress)
	}
	w.sent.Src = s.Source()
	if w.recording {
		w.path.Hops[0].Packet.Src = w.sent.Src
	}
	if fate.End == rules.Stopped && fate.SendFails {
		w.path.Target = fate.Packet.Dst
		w.stop(fate.Stop)
		w.path.Outcome = report.Unreachable
		return false
	}
	return true
}

// enter takes a packet into a node by a link, or has the node send it if the
// link is "". The fate is nil if it is not netfilter's to decide.
func (w *Walker) enter(n *cluster.Node, p *packet.Packet, link string) (*session, *rules.Fate) {
	s := w.visit(n, p, link)
	dataplane := w.Cluster.State(n).Dataplane
	if dataplane != nil && !w.entersByProxyRules(dataplane, link) {
		w.undecided(packet.Doubt{Kind: packet.Unmodelled, Why: dataplane.Name + " handles this node's packets"})
		return s, nil
	}
	var fate *rules.Fate
	if link == "" {
		w.entered = netip.AddrPort{}
		fate = s.Send(*p)
	} else {
		w.entered = p.Src
		fate = s.Receive(*p, link)
	}
	if dataplane != nil && w.passesToDataplane(n, fate) {
		w.path.Target = fate.Packet.Dst
		w.undecided(packet.Doubt{Kind: packet.Unmodelled, Why: dataplane.Name + " takes the packet on from kube-proxy's rules"})
		return s, nil
	}
	return s, fate
}

// relay follows a packet from its fate on one node to its end.
func (w *Walker) relay(s *session, fate *rules.Fate, p *packet.Packet) (party, bool) {
	for hops := 0; fate != nil; hops++ {
		*p = fate.Packet
		if w.kind == packet.Request && w.tunnel.name == "" {
			w.path.Target, w.path.Source = p.Dst, p.Src.Addr()
		}
		switch {
		case hops == maxHops:
			return party{}, w.stop(packet.Step{Action: packet.Looped, Packet: *p})
		case fate.End == rules.Known:
			return party{}, false
		case fate.End == rules.Undecided:
			return party{}, w.undecided(fate.Doubt)
		case fate.End == rules.Stopped:
			w.answerFrom(s, fate.Refuses)
			return party{}, w.stop(fate.Stop)
		case fate.End == rules.Delivered && w.tunnel.name == "":
			return party{Node: s.node}, true
		case fate.End == rules.Delivered:
			fate = w.decapsulate(s, fate)
			continue
		}
		if w.recording {
			hop := &w.path.Hops[len(w.path.Hops)-1]
			hop.Out, hop.NextHop, hop.Route = fate.Link.Name, fate.NextHop, fate.Route
		}
		if cluster.IsTunnel(fate.Link) {
			fate = w.encapsulate(s, fate)
			continue
		}
		p.Mark = 0
		next, ok := w.cross(s, fate)
		switch {
		case ok && next.link != "":
			w.noteCrossing(fate, next)
			s, fate = w.enter(next.Node, p, next.link)
		case ok && w.tunnel.name != "":
			return party{}, w.stop(packet.Step{Action: TunnelUnclaimed, Packet: *p})
		default:
			return next.party, ok
		}
	}
	return party{}, false
}

// answerFrom notes that a node refuses the packet. What answers a tunnel's outer
// packet goes to the other node, and the client hears nothing.
func (w *Walker) answerFrom(s *session, refuses bool) {
	if refuses && w.tunnel.name == "" {
		w.refuser = s
	}
}
