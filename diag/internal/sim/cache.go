package sim

import (
	"cmp"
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
	// node is the entry node; only its tails are kept.
	node  *cluster.Node
	heads []*tails
	clock int
	runs  int
	// recent has the endpoints of the last branches, as the next client meets the same.
	recent []classed

	// spread has the branches that this walk takes one by one, as some are not known.
	spread   []skipped
	spreadAt offer
	// ahead are those of them that this run has yet to pass.
	ahead []skipped
	// unfit says that this run depends on something that the keys leave out.
	unfit bool
	// skipped are the branches for which this run stands.
	skipped []skipped
	// learning is the tail that this run is walking, if it can be kept.
	learning learning
}

// offer is where a walk was offered a chain's branches.
type offer struct {
	fork  int
	first *packet.Branch
}

// head is all that a tail depends on of the connection so far.
type head struct {
	mark, connMark uint32
	dialled        rules.Class
	client         *cluster.Pod
	outside        bool
	protocol       packet.Protocol
	source         netip.Addr
	in, out        string
}

// tail is all that it depends on of the endpoint: its node, and its classes there
// and at the entry. Like a class, it is a sum of random numbers.
type tail uint64

// classed is an endpoint, and its tail at the entry node.
type classed struct {
	endpoint *cluster.Endpoint
	tail     tail
}

type tails struct {
	head
	known map[tail]*known
	// used is the clock at its last use.
	used int
}

type known struct {
	source netip.Addr
	blind  []*cluster.Node
}

type skipped struct {
	share    float64
	endpoint *cluster.Endpoint
	*known
}

type learning struct {
	endpoint *cluster.Endpoint
	into     *tails
	key      tail
	forks    int
}

const (
	// maxHeads bounds the kinds of client and mark that are remembered at a time.
	maxHeads = 16
	// firstRuns take no shortcut: finding the classes costs more than one trace does.
	firstRuns = 8
)

// Knows implements packet.Shortcut.
func (g *guide) Knows(p *packet.Packet, in, out string, branches []packet.Branch) bool {
	w, s, here := (*Walker)(g), &g.shortcuts, offer{g.next, &branches[0]}
	switch {
	case !w.TakeShortcuts || s.runs < firstRuns || w.recording:
		return false
	case len(branches) > 1 && w.replaying():
	case w.findTails(p, in, out, branches):
		return true
	case len(branches) > 1: // the last branch has no fork of its own
		s.spread, s.spreadAt = append(s.spread[:0], s.skipped[:min(len(s.skipped), len(branches)-1)]...), here
	}
	if s.skipped, s.ahead = s.skipped[:0], nil; here == s.spreadAt {
		s.ahead = s.spread
	}
	return false
}

// Chance implements part of packet.Guide. It spares the runs for a spread's known branches.
func (g *guide) Chance(probability float64) bool {
	s := &g.shortcuts
	if len(s.ahead) == 0 || probability <= 0 || probability >= 1 {
		return g.chance(probability)
	}
	if branch := &s.ahead[0]; branch.known != nil && !g.replaying() && g.open(fork{ways: 2, taken: 1, probability: probability}) {
		g.paths = append(g.paths, g.path)
		(*Walker)(g).complete(&g.paths[len(g.paths)-1], branch, g.share*probability)
	}
	taken := g.chance(probability)
	if s.ahead = s.ahead[1:]; taken {
		s.ahead = nil
	}
	return taken
}

// findTails puts the branches into skipped, up to the first that can have no
// tail. It reports whether all are known.
func (w *Walker) findTails(p *packet.Packet, in, out string, branches []packet.Branch) bool {
	s, entry := &w.shortcuts, w.Cluster.Host(w.at)
	if w.exhausted || s.unfit || s.learning.endpoint != nil || len(w.sessions) > 1 || w.tunnel.name != "" || !w.conn.Frontend.Proxied() ||
		w.KeepHops && w.conn.staysLocal() { // such paths may need their hops
		return false
	}
	dialled, hasClasses := entry.ClassAfterNAT(w.conn.To)
	if !hasClasses {
		return false
	}
	if w.at != s.node {
		s.node, s.heads, s.recent = w.at, nil, s.recent[:0]
	}
	var current *tails
	all := true
	for i := range branches {
		b := &branches[i]
		e := w.conn.Frontend.Port.Endpoint(netip.AddrPortFrom(b.Addr, cmp.Or(b.Port, p.Dst.Port())))
		if e == nil || !w.isPlainPod(e, p.Protocol) {
			return false
		}
		key, hasClass := w.tailOf(e, i)
		if !hasClass {
			return false
		}
		if current == nil || current.mark != b.Mark || current.connMark != b.ConnMark {
			current = s.tailsOf(&head{b.Mark, b.ConnMark, dialled, w.conn.From.Pod, w.conn.From.IsOutside(), p.Protocol, p.Src.Addr(), in, out})
		}
		found := current.known[key]
		if found == nil && len(branches) == 1 {
			s.learning = learning{e, current, key, w.next}
		}
		s.skipped, all = append(s.skipped, skipped{b.Share, e, found}), all && found != nil
	}
	return all
}

// tailOf returns the tail of the endpoint that a branch leads to, if it has classes.
func (w *Walker) tailOf(e *cluster.Endpoint, branch int) (tail, bool) {
	s := &w.shortcuts
	if branch < len(s.recent) && s.recent[branch].endpoint == e {
		return s.recent[branch].tail, true
	}
	atEntry, _ := w.Cluster.Host(s.node).ClassAfterNAT(e.Addr)
	there, hasClass := w.Cluster.ClassOf(e)
	key := tail(atEntry*0x9e3779b97f4a7c15 + there) // an odd factor keeps the two hosts' classes apart
	if hasClass {
		s.recent = append(s.recent[:branch], classed{e, key})
	}
	return key, hasClass
}

// isPlainPod reports whether an endpoint answers like any other behind its link.
func (w *Walker) isPlainPod(e *cluster.Endpoint, protocol packet.Protocol) bool {
	pod := e.Pod
	return pod != nil && pod != w.conn.From.Pod && !pod.HostNetwork && !pod.NodeGuessed && !pod.SharesAddress && pod.Relays == nil &&
		(pod.Sockets == nil || listener(pod.Sockets, packet.Flow{Protocol: protocol, Dst: e.Addr}) != nil)
}

func (s *shortcuts) tailsOf(h *head) *tails {
	s.clock++
	for _, t := range s.heads {
		if t.head == *h {
			t.used = s.clock
			return t
		}
	}
	if len(s.heads) == maxHeads { // the node's regular clients stay; backends come and go
		stalest := slices.MinFunc(s.heads, func(a, b *tails) int { return a.used - b.used })
		s.heads = slices.DeleteFunc(s.heads, func(t *tails) bool { return t == stalest })
	}
	s.heads = append(s.heads, &tails{*h, map[tail]*known{}, s.clock})
	return s.heads[len(s.heads)-1]
}

// finishShortcut completes a run that was cut short, or learns from one that was not.
func (w *Walker) finishShortcut() {
	s, p := &w.shortcuts, &w.path
	for i := range s.skipped {
		if w.complete(p, &s.skipped[i], w.share*s.skipped[i].share); i < len(s.skipped)-1 {
			w.paths = append(w.paths, *p)
		} else {
			w.share = p.Share
		}
	}
	if e := s.learning.endpoint; e != nil && p.Outcome == report.OK && p.Target == e.Addr && p.Backend == e.Pod &&
		w.next == s.learning.forks && !s.unfit && !w.exhausted &&
		!slices.ContainsFunc(w.sessions, func(other *session) bool { return other.node != s.node && other.node != e.Node }) {
		s.learning.into.known[s.learning.key] = &known{p.Source, p.NodesWithGaps}
	}
	s.skipped, s.ahead, s.learning.endpoint, s.unfit = s.skipped[:0], nil, nil, false
	s.runs++
}

// complete gives a path that has come as far as the DNAT its known end.
func (w *Walker) complete(p *Path, branch *skipped, share float64) {
	e := branch.endpoint
	p.Share, p.Outcome, p.TentativeOutcome = share, report.OK, report.OK
	p.Target, p.Backend, p.Source, p.NodesWithGaps = e.Addr, e.Pod, branch.source, branch.blind
	if e.Pod.Sockets == nil {
		w.assume(podsListen)
	}
}
