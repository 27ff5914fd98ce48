package sim

import (
	"hash/maphash"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file remembers how connections end after their DNAT. A cluster's thousands of
// endpoints fall into few classes, and the end depends only on the client and on that class.

// PathClass stands for the paths that go alike after their DNAT. They have the same client, and
// destinations on one node that no rule or route on the way tells apart.
type PathClass struct {
	// Entry is the node that makes the DNAT.
	Entry *cluster.Node

	// The rest is from the first such path.
	outcome        report.Outcome
	stop           *Stop
	bypassed       []Stop
	nodesWithGaps  []*cluster.Node
	source         netip.Addr
	reachesBackend bool
}

// cache is what a walker remembers.
type cache struct {
	// entries are the last few entry nodes, the oldest first.
	entries      []*entryCache
	entry        *entryCache
	destinations map[netip.AddrPort]*destination
	// recent has the destinations of the last chain's branches, as the next client meets the same ones.
	recent   []keyedDestination
	podSides map[podSideKey]*podSide
}

// entryCache is what is remembered of one entry node.
type entryCache struct {
	node    *cluster.Node
	clients []*clientCache
	// clock counts lookups, to tell which client was used least recently.
	clock int
}

// clientKey is all of the connection before the DNAT that bears on what follows.
type clientKey struct {
	mark, connMark uint32
	dialled        rules.Class
	pod            *cluster.Pod
	outside        bool
	protocol       packet.Protocol
	source         netip.Addr
	in, out        string
	frontend       cluster.FrontendKind
	byIPVS         bool
}

// clientCache is what is remembered of one client at one entry node.
type clientCache struct {
	key      clientKey
	classes  map[destinationKey]*PathClass
	sides    map[rules.Class]*entrySide
	lastUsed int
}

// destination is an address in a node's pod network that a DNAT leads to.
type destination struct {
	addr netip.AddrPort
	node *cluster.Node
	// pod is nil if no pod has the address.
	pod *cluster.Pod
	// traits is a hash that is equal for the destinations that neither their own node nor the network tells apart.
	traits uint64
}

// destinationKey joins a destination's traits and its class on the entry node.
type destinationKey uint64

type keyedDestination struct {
	*destination
	entry *entryCache
	key   destinationKey
}

// Bounds on what is remembered at a time.
const (
	maxEntries = 16
	maxClients = 64
)

// enterAt makes a node the entry node of the lookups that follow.
func (c *cache) enterAt(n *cluster.Node) {
	if c.entry != nil && c.entry.node == n {
		return
	}
	if i := slices.IndexFunc(c.entries, func(e *entryCache) bool { return e.node == n }); i >= 0 {
		c.entry = c.entries[i]
		return
	}
	if len(c.entries) == maxEntries {
		c.entries = slices.Delete(c.entries, 0, 1)
	}
	c.entry = &entryCache{node: n}
	c.entries = append(c.entries, c.entry)
}

func (e *entryCache) client(key *clientKey) *clientCache {
	e.clock++
	for _, client := range e.clients {
		if client.key == *key {
			client.lastUsed = e.clock
			return client
		}
	}
	if len(e.clients) == maxClients { // the node's regular clients stay; backends come and go
		oldest := slices.MinFunc(e.clients, func(a, b *clientCache) int { return a.lastUsed - b.lastUsed })
		e.clients = slices.DeleteFunc(e.clients, func(client *clientCache) bool { return client == oldest })
	}
	added := &clientCache{*key, map[destinationKey]*PathClass{}, map[rules.Class]*entrySide{}, e.clock}
	e.clients = append(e.clients, added)
	return added
}

// keyed returns the destination of one of a chain's branches, or nil if it has no class.
func (c *cache) keyed(model *cluster.Cluster, addr netip.AddrPort, branch int) *keyedDestination {
	if branch >= len(c.recent) {
		c.recent = append(c.recent, make([]keyedDestination, branch+1-len(c.recent))...)
	}
	d := &c.recent[branch]
	if d.destination == nil || d.addr != addr {
		*d = keyedDestination{destination: c.destination(model, addr)}
	}
	if d.destination == nil {
		return nil
	}
	if d.entry != c.entry {
		atEntry, _ := model.Host(c.entry.node).ClassAfterNAT(addr)
		d.entry = c.entry
		d.key = destinationKey(uint64(atEntry)*0x9e3779b97f4a7c15 + d.traits) // an odd factor keeps the two apart
	}
	return d
}

func (c *cache) destination(model *cluster.Cluster, addr netip.AddrPort) *destination {
	d, known := c.destinations[addr]
	if !known {
		if c.destinations == nil {
			c.destinations, c.podSides = map[netip.AddrPort]*destination{}, map[podSideKey]*podSide{}
		}
		d = newDestination(model, addr)
		c.destinations[addr] = d
	}
	return d
}

var traitsSeed = maphash.MakeSeed()

// newDestination returns nil unless the address is a plain pod's, or one that is known to be unused.
func newDestination(c *cluster.Cluster, to netip.AddrPort) *destination {
	addr := to.Addr()
	n, pod := c.BlockOwner(addr), c.PodAt(addr)
	if n == nil || c.AddrOwner(addr).Node != nil || c.ServiceAt(addr).Port != nil {
		return nil
	}
	isUnused := pod == nil && c.Objects.Listed["Pod"] && c.PodRange(addr).IsValid() && !c.IsEndpoint(to)
	if !isUnused && !isPlainPod(pod) {
		return nil
	}
	onHost, hasClass := c.Host(n).Class(to)
	if !hasClass {
		return nil
	}
	contains := func(network netip.Prefix) bool { return network.Contains(addr) }
	traits := struct {
		node             *cluster.Node
		onHost           rules.Class
		podRange, block  netip.Prefix
		inPodCIDR, isPod bool
		link             string
	}{node: n, onHost: onHost, podRange: c.PodRange(addr), block: netip.PrefixFrom(addr, addr.BitLen())}
	if i := slices.IndexFunc(n.Blocks, contains); i >= 0 {
		traits.block = n.Blocks[i]
	}
	traits.inPodCIDR = slices.ContainsFunc(n.PodCIDRs(), contains)
	if pod != nil {
		traits.isPod, traits.link = true, pod.Link
	}
	return &destination{to, n, pod, maphash.Comparable(traitsSeed, traits)}
}

// isPlainPod reports whether a pod answers like any other behind its link, if it listens.
func isPlainPod(pod *cluster.Pod) bool {
	return pod != nil && !pod.HostNetwork && !pod.NodeGuessed && !pod.SharesAddress && !pod.PolicyChanged && pod.Relays == nil
}
