package sim

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file spares a large check a walk for every pair of nodes. A connection that goes
// straight from its entry node to the pod's has two sides, and each node knows the other only
// by the class of an address. If both sides have worked, in whatever connections, and
// the network takes each side's packets to the other, then this connection works too.

// crossing is a packet on its way from one node to another.
type crossing struct {
	exit
	flow packet.Flow
	to   place
}

// exit is how a node sends out one direction of a connection.
type exit struct {
	link *rules.Link
	// table is the routing table that chose the link. It is empty for a frame that was only bridged.
	table   string
	routers uint8
}

// entrance is how one direction of a connection comes in.
type entrance struct {
	link    string
	routers uint8
}

// entrySide is what the entry node does for one client, and one class of destination.
type entrySide struct {
	out exit
	// source is the client as the pod's node sees it.
	source  netip.AddrPort
	replies entrance
	class   *PathClass
}

// podSideKey is all that the pod's node knows of a connection.
type podSideKey struct {
	destination uint64
	source      rules.Class
	sourcePort  uint16
	protocol    packet.Protocol
	requests    entrance
}

// podSide is what the pod's node does.
type podSide struct {
	replies exit
	nat     rules.NATUse
}

// noteCrossing records a packet that has left a node and arrived at another.
func (w *Walker) noteCrossing(fate *rules.Fate, to place) {
	if w.shortcut.miss.destination == nil {
		return
	}
	out := exit{link: fate.Link, routers: fate.Packet.Routers}
	if fate.Route != nil && w.tunnel.name == "" {
		out.table = fate.Route.Table
	}
	w.crossings = append(w.crossings, crossing{out, fate.Packet.Flow, to})
}

// storeSides remembers both sides of a run that has worked.
func (w *Walker) storeSides(b *branch) {
	p, entry := &w.path, w.cache.entry.node
	// IPv6 picks a source by how much it has in common with the destination, which no class tells.
	if p.Outcome != report.OK || len(p.Bypassed)+len(p.NodesWithGaps) > 0 || !b.addr.Addr().Is4() || !w.wentStraight(b) {
		return
	}
	request, reply := &w.crossings[0], &w.crossings[1]
	nat := w.sessions[1].NATUse()
	if nat.SetSource {
		return
	}
	peer, _ := w.Cluster.Host(entry).PeerClass(b.addr)
	side := &entrySide{request.exit, request.flow.Src, entrance{reply.to.link, reply.routers}, p.Class}
	b.client.sides[peer] = side
	w.cache.podSides[w.podSideKey(b, side, request.to.link)] = &podSide{reply.exit, nat}
}

// wentStraight reports whether all of the run's packets went directly between the
// two nodes, and all in one direction the same way.
func (w *Walker) wentStraight(b *branch) bool {
	packets := 4
	if w.conn.Protocol == packet.UDP {
		packets = 2
	}
	if len(w.crossings) != packets || len(w.sessions) != 2 {
		return false
	}
	for i, c := range w.crossings {
		// On a bridge, the peer's own address decides the port.
		if c != w.crossings[i%2] || c.table == "" || c.link.Kind == "bridge" {
			return false
		}
	}
	request, reply := &w.crossings[0], &w.crossings[1]
	between := request.to.Node == b.node && reply.to.Node == w.cache.entry.node
	return between && request.flow.Dst == b.addr && reply.flow == request.flow.Reverse()
}

func (w *Walker) podSideKey(b *branch, side *entrySide, link string) podSideKey {
	source, _ := w.Cluster.Host(b.node).PeerClass(side.source)
	return podSideKey{b.traits, source, side.source.Port(), w.conn.Protocol, entrance{link, side.out.routers}}
}

// joinSides returns the class of a branch whose two sides are known and fit together, or nil.
func (w *Walker) joinSides(b *branch) *PathClass {
	entry := w.cache.entry.node
	if len(b.client.sides) == 0 || b.node == entry {
		return nil
	}
	peer, _ := w.Cluster.Host(entry).PeerClass(b.addr)
	side := b.client.sides[peer]
	if side == nil {
		return nil
	}
	flow := packet.Flow{Protocol: w.conn.Protocol, Src: side.source, Dst: b.addr}
	there := w.arrivesAt(entry, side.out, flow)
	if there.Node != b.node {
		return nil
	}
	other := w.cache.podSides[w.podSideKey(b, side, there.link)]
	if other == nil || !other.nat.HoldsFor(side.source.Addr()) {
		return nil
	}
	back := w.arrivesAt(b.node, other.replies, flow.Reverse())
	if back.Node != entry || (entrance{back.link, other.replies.routers}) != side.replies {
		return nil
	}
	return side.class
}

// scout is a walker that only tries a crossing, so that nothing of that touches the real run.
type scout struct {
	Walker
	session session
	fate    rules.Fate
}

// arrivesAt returns the link of another node on which a packet arrives, if that is beyond doubt.
func (w *Walker) arrivesAt(from *cluster.Node, out exit, flow packet.Flow) place {
	route := w.Cluster.Host(from).RouteLike(out.table, flow.Dst.Addr())
	if route == nil || len(route.Hops) != 1 || route.Hops[0].Link != out.link.Name {
		return place{}
	}
	if w.scout == nil {
		w.scout = &scout{Walker: Walker{Cluster: w.Cluster}}
	}
	s := w.scout
	s.conn, s.arrival, s.at, s.session.node = w.conn, w.arrival, from, from
	s.fate.Packet.Flow, s.fate.Link, s.fate.Route = flow, out.link, route
	s.fate.NextHop = route.Hops[0].Gateway
	if !s.fate.NextHop.IsValid() {
		s.fate.NextHop = flow.Dst.Addr()
	}
	s.reset()
	s.startRun()
	s.Assumptions = s.Assumptions[:0]
	to, arrived := s.cross(&s.session, &s.fate)
	if !arrived || to.link == "" || s.forksMade > 0 || len(s.Assumptions) > 0 {
		return place{}
	}
	return to
}
