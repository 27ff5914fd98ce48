package sim

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file lets a large check skip what follows a DNAT. Every connection still goes
// through its entry node's NAT rules, which is where Services differ. From there on, a
// path whose class is in the cache takes its end from that.

// RunsBeforeShortcuts is how many runs a walker makes the plain way first, because
// finding the classes costs more than one trace does. Only tests change it.
var RunsBeforeShortcuts = 8

// shortcut is the state of one run.
type shortcut struct {
	// offer is the last that a host has made. passed counts those of its branches that the run has not taken.
	offer  offer
	passed int
	// hits are the branches for which the run stands, if it was cut short.
	hits []branch
	// miss is the branch that the run took, if that was not in the cache. forks counts those before its DNAT.
	miss  branch
	forks int
	// uncacheable must be set whenever a run comes to depend on anything that the cache's
	// keys leave out, such as a guess or a pod's labels.
	uncacheable bool
}

// offer is a packet that is about to be translated in one of several ways.
type offer struct {
	branches []packet.Branch
	port     uint16
	// key is the client's, with the marks of the branch that was last looked up. client is its cache, or nil.
	key    clientKey
	client *clientCache
}

// branch is one of an offer's, as the cache sees it.
type branch struct {
	share float64
	// destination is nil if the branch cannot be cached, and class if it is not cached yet.
	*destination
	class  *PathClass
	client *clientCache
	key    destinationKey
}

// Knows implements packet.Shortcut.
func (g *guide) Knows(p *packet.Packet, in, out string, branches []packet.Branch) bool {
	w, s := (*Walker)(g), &g.shortcut
	s.offer.branches, s.passed = nil, 0
	if !w.mayUseCache() {
		return false
	}
	dialled, hasClasses := w.Cluster.Host(w.at).ClassAfterNAT(w.conn.To)
	if !hasClasses {
		return false
	}
	w.cache.enterAt(w.at)
	from := &w.conn.From
	s.offer = offer{branches: branches, port: p.Dst.Port(), key: clientKey{
		dialled: dialled, pod: from.Pod, outside: from.IsOutside(), protocol: p.Protocol,
		source: p.Src.Addr(), in: in, out: out, frontend: w.conn.Frontend.Kind, byIPVS: branches[0].ByIPVS,
	}}
	if s.offer.key.source == w.conn.To.Addr() && w.conn.Frontend.Node == nil {
		s.offer.key.source = netip.Addr{} // as under IPVS, where a node calls each Service from that Service's own address
	}
	if len(branches) == 1 {
		return w.knowsOnlyBranch()
	}
	// A replay has been here before, and found some branch missing.
	return !w.replaying() && w.knowsAllBranches()
}

// mayUseCache reports whether the run is at its first DNAT, on its first node, and
// depends on nothing but its keys.
func (w *Walker) mayUseCache() bool {
	if !w.TakeShortcuts || w.runs <= RunsBeforeShortcuts || w.recording || w.Cluster.State(w.at).Dataplane != nil {
		return false
	}
	atFirstDNAT := w.shortcut.miss.destination == nil && len(w.sessions) == 1 && w.tunnel.name == ""
	return atFirstDNAT && !w.exhausted && !w.shortcut.uncacheable && w.conn.Frontend.Proxied()
}

func (w *Walker) knowsOnlyBranch() bool {
	s := &w.shortcut
	only := w.lookUp(0)
	s.offer.branches = nil
	if only.class == nil {
		s.miss, s.forks = only, w.next
		return false
	}
	s.hits = append(s.hits, only)
	return true
}

func (w *Walker) knowsAllBranches() bool {
	s := &w.shortcut
	for i := range s.offer.branches {
		b := w.lookUp(i)
		if !w.needsNoRun(&b) {
			s.hits = s.hits[:0]
			return false
		}
		s.hits = append(s.hits, b)
	}
	return true
}

// Chance implements part of packet.Guide. A branch that is cached gets its path
// at once, and no run of its own.
func (g *guide) Chance(probability float64) bool {
	w, s := (*Walker)(g), &g.shortcut
	if s.passed >= len(s.offer.branches)-1 || probability <= 0 || probability >= 1 {
		return g.chance(probability)
	}
	if !g.replaying() {
		b := w.lookUp(s.passed)
		if w.needsNoRun(&b) && g.open(fork{ways: 2, taken: 1, probability: probability}) {
			g.paths = append(g.paths, g.path)
			w.complete(&g.paths[len(g.paths)-1], &b, g.share*probability)
		}
	}
	s.passed++
	taken := g.chance(probability)
	if taken {
		s.offer.branches = nil
	}
	return taken
}

// lookUp finds one of the offer's branches in the cache.
func (w *Walker) lookUp(i int) branch {
	o := &w.shortcut.offer
	offered := &o.branches[i]
	d := w.cache.keyed(w.Cluster, netip.AddrPortFrom(offered.Addr, cmp.Or(offered.Port, o.port)), i)
	if d == nil || !w.answersAsUsual(d.destination) {
		return branch{}
	}
	if o.client == nil || o.key.mark != offered.Mark || o.key.connMark != offered.ConnMark {
		o.key.mark, o.key.connMark = offered.Mark, offered.ConnMark
		o.client = w.cache.entry.client(&o.key)
	}
	b := branch{offered.Share, d.destination, o.client.classes[d.key], o.client, d.key}
	if b.class == nil {
		if b.class = w.joinSides(&b); b.class != nil {
			o.client.classes[d.key] = b.class
		}
	}
	return b
}

// answersAsUsual reports false for the client itself, and for a pod that does not listen.
func (w *Walker) answersAsUsual(d *destination) bool {
	if d.pod == nil {
		return true
	}
	return d.pod != w.conn.From.Pod && (d.pod.Sockets == nil || Listens(d.pod.Sockets, packet.Flow{Protocol: w.conn.Protocol, Dst: d.addr}))
}

// needsNoRun reports whether a branch is cached, and its hops are not wanted.
func (w *Walker) needsNoRun(b *branch) bool {
	if b.class == nil || w.NeedsHops == nil {
		return b.class != nil
	}
	w.preview = w.path
	w.complete(&w.preview, b, 0)
	return !w.NeedsHops(w.conn, &w.preview)
}

// complete gives a path that has come as far as the DNAT its cached end.
func (w *Walker) complete(p *Path, b *branch, share float64) {
	class := b.class
	p.Share, p.Class = share, class
	p.Outcome, p.TentativeOutcome = class.outcome, class.outcome
	p.Stop, p.Bypassed, p.NodesWithGaps = class.stop, class.bypassed, class.nodesWithGaps
	p.Target, p.Source = b.addr, class.source
	p.Backend, p.Hops = nil, nil
	if class.reachesBackend {
		p.Backend = b.pod
		if b.pod.Sockets == nil {
			w.assume(podsListen)
		}
	}
}

// finishShortcut completes a run that was cut short, or stores the end of one that was not.
func (w *Walker) finishShortcut() {
	s, p := &w.shortcut, &w.path
	for i := range s.hits {
		w.complete(p, &s.hits[i], w.share*s.hits[i].share)
		if i < len(s.hits)-1 {
			w.paths = append(w.paths, *p)
		} else {
			w.share = p.Share // the last one is the run's own path
		}
	}
	if w.mayStore() {
		p.Class = &PathClass{w.cache.entry.node, p.Outcome, p.Stop, p.Bypassed, p.NodesWithGaps, p.Source, p.Backend != nil}
		s.miss.client.classes[s.miss.key] = p.Class
		w.storeSides(&s.miss)
	}
	*s = shortcut{hits: s.hits[:0]}
}

// mayStore reports whether the run has an end that holds for its class: with no further
// fork or DNAT, no third node, and no say of a socket.
func (w *Walker) mayStore() bool {
	s, p := &w.shortcut, &w.path
	d := s.miss.destination
	if d == nil || s.uncacheable || w.exhausted || w.next != s.forks || p.Target != d.addr {
		return false
	}
	if p.Source == w.conn.To.Addr() && !s.miss.client.key.source.IsValid() {
		return false // it is another address for each Service
	}
	leadsElsewhere := func(later *session) bool { return later.node != d.node || later.NATUse().SetDestination }
	if slices.ContainsFunc(w.sessions[1:], leadsElsewhere) {
		return false
	}
	if p.Outcome == report.OK {
		return p.Backend != nil && p.Backend == d.pod
	}
	// The reason of an unknown path names its own addresses, so it is not shared.
	if !p.Outcome.Fails() || len(p.NodesWithGaps) > 0 || !w.outcomeIsCertain(p) {
		return false
	}
	bySocket := p.Stop.Action == packet.PortClosed || p.Stop.Action == PortHeld
	return !bySocket && (p.Backend == nil || p.Backend == d.pod)
}
