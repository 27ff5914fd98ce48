package path

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// shortcuts remembers the tails that work: all that follows a connection's DNAT.
// Every connection still goes through its entry node's NAT rules, which is where
// Services differ. But a cluster's thousands of endpoints fall into few classes,
// and what happens next depends only on those.
type shortcuts struct {
	node  *cluster.Node
	tails map[head]map[tail]*known
	// last spares a lookup: a connection's branches have one head.
	last         head
	lastTails    map[tail]*known
	dialled      netip.AddrPort
	dialledClass rules.Class

	// The run in hand.
	endpoint *cluster.Endpoint
	key      tail
	forks    int
	found    *known
	// unfit says that the run depends on something that the keys leave out.
	unfit bool
}

// head is all that a tail depends on of the connection so far.
type head struct {
	client         *cluster.Pod
	outside        bool
	source         netip.Addr
	in, out        string
	mark, connMark uint32
	protocol       packet.Protocol
	dialled        rules.Class
}

// tail is all that it depends on of the endpoint.
type tail struct {
	node           *cluster.Node
	atEntry, there rules.Class
}

type known struct {
	source netip.Addr
	blind  []*cluster.Node
}

// Knows implements packet.Shortcut: is a tail like this one known to work?
func (g *guide) Knows(t *packet.Translated) bool {
	w, s := (*Walker)(g), &g.shortcuts
	if !w.TakeShortcuts || w.recording || w.exhausted || s.unfit || s.endpoint != nil || len(w.sessions) > 1 || w.tunnel.name != "" || !w.conn.Offer.Proxied() {
		return false
	}
	e := w.conn.Offer.Port.Endpoint(t.Packet.Dst)
	if e == nil || !w.isPlainPod(e.Pod, t.Packet.Flow) {
		return false
	}
	entry := w.Cluster.Host(w.at)
	if s.dialled != w.conn.To || s.node != w.at {
		s.dialledClass, _ = entry.ClassAfterNAT(w.conn.To)
	}
	atEntry, classed := entry.ClassAfterNAT(e.Addr)
	there, classedThere := w.Cluster.ClassOf(e)
	if !classed || !classedThere {
		return false
	}
	s.dialled = w.conn.To
	s.enter(w.at, head{w.conn.From.Pod, w.conn.From.IsOutside(), t.Packet.Src.Addr(), t.In, t.Out, t.Packet.Mark, t.ConnMark, t.Packet.Protocol, s.dialledClass})
	s.endpoint, s.key, s.forks = e, tail{e.Node, atEntry, there}, w.next
	s.found = s.lastTails[s.key]
	return s.found != nil
}

// Again implements packet.Shortcut.
func (g *guide) Again(chances int) bool {
	w, from := (*Walker)(g), g.next-chances
	if w.KeepHops && w.conn.staysLocal() || !w.hasBranchFrom(from) { // such a path may need its hops
		return false
	}
	start := w.path
	w.conclude()
	w.finishRun(&w.path)
	w.path = start
	w.rewind(from)
	return true
}

// isPlainPod reports whether a pod answers like any other behind its link.
func (w *Walker) isPlainPod(pod *cluster.Pod, flow packet.Flow) bool {
	return pod != nil && pod != w.conn.From.Pod && !pod.HostNetwork && !pod.NodeGuessed && !pod.SharesAddress && pod.Relays == nil &&
		(pod.Sockets == nil || listener(pod.Sockets, flow) != nil)
}

// enter selects the tails of a head. Only those of one entry node are kept.
func (s *shortcuts) enter(n *cluster.Node, h head) {
	if n != s.node {
		s.node, s.tails, s.lastTails = n, map[head]map[tail]*known{}, nil
	}
	if s.lastTails == nil || h != s.last {
		if s.last, s.lastTails = h, s.tails[h]; s.lastTails == nil {
			s.lastTails = map[tail]*known{}
			s.tails[h] = s.lastTails
		}
	}
}

// finishShortcut completes a run that was cut short, or learns from one that was not.
func (w *Walker) finishShortcut() {
	s, p := &w.shortcuts, &w.path
	switch e := s.endpoint; {
	case e == nil:
	case s.found != nil:
		p.Outcome, p.Target, p.Backend, p.Source, p.Blind = report.OK, e.Addr, e.Pod, s.found.source, s.found.blind
		if e.Pod.Sockets == nil {
			w.assume(podsListen)
		}
	case p.Outcome == report.OK && p.Target == e.Addr && p.Backend == e.Pod && w.next == s.forks && !s.unfit && !w.exhausted &&
		!slices.ContainsFunc(w.sessions, func(other *session) bool { return other.node != s.node && other.node != e.Node }):
		s.lastTails[s.key] = &known{p.Source, p.Blind}
	}
	s.endpoint, s.found, s.unfit = nil, nil, false
}
