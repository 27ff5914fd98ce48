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

// This file lets a large check skip what follows a DNAT. Every connection still
// goes through its entry node's NAT rules, which is where Services differ. But a
// cluster's thousands of endpoints fall into few classes, and what happens after
// the DNAT depends only on the client and on those classes.

// dnatCache remembers, for one entry node, the DNATed connections that work.
type dnatCache struct {
	entry   *cluster.Node
	clients []*clientResults
	// clock counts lookups, to tell which client was used least recently.
	clock int
	// recent has the keys of the last branches' endpoints, as the next client meets the same ones.
	recent []keyedEndpoint
	runs   int

	// partlyCached are the branches of a chain of which only some are cached, so
	// that this walk takes them one by one. partlyCachedAt is where it met them.
	partlyCached   []cachedBranch
	partlyCachedAt branchPoint

	// The rest is about the current run.

	// ahead are those of partlyCached that the run has yet to pass.
	ahead []cachedBranch
	// hits are the branches for which the run stands, if it was cut short.
	hits []cachedBranch
	// miss is where to store the run's result.
	miss        cacheMiss
	uncacheable bool
}

// markUncacheable keeps the current run out of the cache. Call it whenever a run
// comes to depend on anything that clientKey and endpointKey leave out, such as a
// guess or a pod's labels.
func (c *dnatCache) markUncacheable() { c.uncacheable = true }

// clientKey is all of the connection before the DNAT that bears on what follows.
type clientKey struct {
	mark, connMark uint32
	dialled        rules.Class
	pod            *cluster.Pod
	outside        bool
	protocol       packet.Protocol
	source         netip.Addr
	in, out        string
}

// endpointKey hashes an endpoint's node and its address class on that node and on
// the entry node. For one client, equal keys get equal results after DNAT.
type endpointKey uint64

type keyedEndpoint struct {
	endpoint *cluster.Endpoint
	key      endpointKey
}

type clientResults struct {
	key      clientKey
	results  map[endpointKey]*cachedResult
	lastUsed int
}

// cachedResult is what a working path has beside its endpoint.
type cachedResult struct {
	source        netip.Addr
	nodesWithGaps []*cluster.Node
}

// cachedBranch is one endpoint that a chain may pick. result is nil if it is not cached.
type cachedBranch struct {
	share    float64
	endpoint *cluster.Endpoint
	result   *cachedResult
}

// branchPoint identifies the place in a walk at which a chain's branches came up.
type branchPoint struct {
	fork  int
	first *packet.Branch
}

type cacheMiss struct {
	// endpoint is nil if there is nothing to store.
	endpoint *cluster.Endpoint
	client   *clientResults
	key      endpointKey
	// forks counts those before the DNAT. A run that forks again later is not stored.
	forks int
}

const (
	// maxClients bounds the clientKeys that are remembered at a time.
	maxClients = 16
	// firstRuns do not use the cache: finding the classes costs more than one trace does.
	firstRuns = 8
)

// Knows implements packet.Shortcut.
func (g *guide) Knows(p *packet.Packet, in, out string, branches []packet.Branch) bool {
	w, c := (*Walker)(g), &g.cache
	if !w.TakeShortcuts || c.runs < firstRuns || w.recording {
		return false
	}
	here := branchPoint{w.next, &branches[0]}
	forks := len(branches) > 1
	// A replay has been here before, and found some branch missing.
	if !forks || !w.replaying() {
		if w.lookUp(p, in, out, branches) {
			return true
		}
		if forks {
			withOwnFork := min(len(c.hits), len(branches)-1) // the last branch has none
			c.partlyCached = append(c.partlyCached[:0], c.hits[:withOwnFork]...)
			c.partlyCachedAt = here
		}
	}
	c.hits, c.ahead = c.hits[:0], nil
	if here == c.partlyCachedAt {
		c.ahead = c.partlyCached
	}
	return false
}

// Chance implements part of packet.Guide. A branch that is cached gets its path
// at once, and no run of its own.
func (g *guide) Chance(probability float64) bool {
	c := &g.cache
	if len(c.ahead) == 0 || probability <= 0 || probability >= 1 {
		return g.chance(probability)
	}
	branch := &c.ahead[0]
	if branch.result != nil && !g.replaying() && g.open(fork{ways: 2, taken: 1, probability: probability}) {
		g.paths = append(g.paths, g.path)
		(*Walker)(g).complete(&g.paths[len(g.paths)-1], branch, g.share*probability)
	}
	taken := g.chance(probability)
	c.ahead = c.ahead[1:]
	if taken {
		c.ahead = nil
	}
	return taken
}

// mayUseCache reports whether the run is at its first DNAT, on its first node, and
// depends on nothing but its keys.
func (w *Walker) mayUseCache() bool {
	c := &w.cache
	atFirstDNAT := c.miss.endpoint == nil && len(w.sessions) == 1 && w.tunnel.name == ""
	needsHops := w.KeepHops && w.conn.staysLocal()
	if w.Cluster.State(w.at).Dataplane != nil {
		return false
	}
	return atFirstDNAT && !needsHops && !w.exhausted && !c.uncacheable && w.conn.Frontend.Proxied()
}

// lookUp puts the branches into hits, up to the first that can have no key. It
// reports whether all are cached.
func (w *Walker) lookUp(p *packet.Packet, in, out string, branches []packet.Branch) bool {
	c := &w.cache
	if !w.mayUseCache() {
		return false
	}
	dialled, hasClasses := w.Cluster.Host(w.at).ClassAfterNAT(w.conn.To)
	if !hasClasses {
		return false
	}
	if w.at != c.entry {
		c.entry = w.at
		c.clients, c.recent = nil, c.recent[:0]
	}
	var client *clientResults
	all := true
	for i := range branches {
		b := &branches[i]
		e := w.conn.Frontend.Port.Endpoint(netip.AddrPortFrom(b.Addr, cmp.Or(b.Port, p.Dst.Port())))
		if e == nil || !w.isPlainPod(e, p.Protocol) {
			return false
		}
		key, hasKey := w.keyOf(e, i)
		if !hasKey {
			return false
		}
		if client == nil || client.key.mark != b.Mark || client.key.connMark != b.ConnMark {
			from := &w.conn.From
			client = c.resultsFor(&clientKey{b.Mark, b.ConnMark, dialled, from.Pod, from.IsOutside(), p.Protocol, p.Src.Addr(), in, out})
		}
		result := client.results[key]
		if result == nil && len(branches) == 1 {
			c.miss = cacheMiss{e, client, key, w.next}
		}
		c.hits = append(c.hits, cachedBranch{b.Share, e, result})
		all = all && result != nil
	}
	return all
}

// keyOf returns the key of the endpoint that a branch leads to, if it has classes.
func (w *Walker) keyOf(e *cluster.Endpoint, branch int) (endpointKey, bool) {
	c := &w.cache
	if branch < len(c.recent) && c.recent[branch].endpoint == e {
		return c.recent[branch].key, true
	}
	atEntry, _ := w.Cluster.Host(c.entry).ClassAfterNAT(e.Addr)
	atHome, hasClass := w.Cluster.ClassOf(e)
	key := endpointKey(atEntry*0x9e3779b97f4a7c15 + atHome) // an odd factor keeps the two hosts' classes apart
	if hasClass {
		c.recent = append(c.recent[:branch], keyedEndpoint{e, key})
	}
	return key, hasClass
}

// isPlainPod reports whether an endpoint answers like any other behind its link.
func (w *Walker) isPlainPod(e *cluster.Endpoint, protocol packet.Protocol) bool {
	pod := e.Pod
	if pod == nil || pod == w.conn.From.Pod || pod.HostNetwork || pod.NodeGuessed || pod.SharesAddress || pod.Relays != nil {
		return false
	}
	if pod.PolicyChanged {
		return false
	}
	return pod.Sockets == nil || listener(pod.Sockets, packet.Flow{Protocol: protocol, Dst: e.Addr}) != nil
}

func (c *dnatCache) resultsFor(key *clientKey) *clientResults {
	c.clock++
	for _, client := range c.clients {
		if client.key == *key {
			client.lastUsed = c.clock
			return client
		}
	}
	if len(c.clients) == maxClients { // the node's regular clients stay; backends come and go
		oldest := slices.MinFunc(c.clients, func(a, b *clientResults) int { return a.lastUsed - b.lastUsed })
		c.clients = slices.DeleteFunc(c.clients, func(client *clientResults) bool { return client == oldest })
	}
	added := &clientResults{*key, map[endpointKey]*cachedResult{}, c.clock}
	c.clients = append(c.clients, added)
	return added
}

// finishWithCache completes a run that was cut short, or stores the result of one that was not.
func (w *Walker) finishWithCache() {
	c, p := &w.cache, &w.path
	for i := range c.hits {
		w.complete(p, &c.hits[i], w.share*c.hits[i].share)
		if i < len(c.hits)-1 {
			w.paths = append(w.paths, *p)
		} else {
			w.share = p.Share // the last one is the run's own path
		}
	}
	if w.mayStore() {
		c.miss.client.results[c.miss.key] = &cachedResult{p.Source, p.NodesWithGaps}
	}
	c.hits, c.ahead = c.hits[:0], nil
	c.miss.endpoint, c.uncacheable = nil, false
	c.runs++
}

// mayStore reports whether the run worked, with no further fork and no third node.
func (w *Walker) mayStore() bool {
	c, p, e := &w.cache, &w.path, w.cache.miss.endpoint
	if e == nil || c.uncacheable || w.exhausted || w.next != c.miss.forks {
		return false
	}
	worked := p.Outcome == report.OK && p.Target == e.Addr && p.Backend == e.Pod
	return worked && !slices.ContainsFunc(w.sessions, func(s *session) bool { return s.node != c.entry && s.node != e.Node })
}

// complete gives a path that has come as far as the DNAT its cached end.
func (w *Walker) complete(p *Path, branch *cachedBranch, share float64) {
	e := branch.endpoint
	p.Share = share
	p.Outcome, p.TentativeOutcome = report.OK, report.OK
	p.Target, p.Backend = e.Addr, e.Pod
	p.Source, p.NodesWithGaps = branch.result.source, branch.result.nodesWithGaps
	if e.Pod.Sockets == nil {
		w.assume(podsListen)
	}
}
