package since

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// This file compares "ip rule" by its effect: the table in which a node finds its
// way to a few addresses. The rules that come and go with single pods have none.

// peersSampled is how many other nodes' addresses and pods are looked up from each node.
const peersSampled = 3

func (p *nodePair) compareRoutingRules() {
	for _, dst := range p.destinations() {
		was, is := p.before.host.Shows(dst.Is6()), p.now.host.Shows(dst.Is6())
		if !was.PolicyRules || !is.PolicyRules || !was.Routes || !is.Routes {
			continue
		}
		for _, src := range p.sources(dst) {
			p.compareTables(p.before.host.RouteTo(dst, src), p.now.host.RouteTo(dst, src))
		}
	}
}

// compareTables takes the routes of one lookup, or nil where there is no way out. If both
// inputs have both routes, only a routing rule can have made the difference.
func (p *nodePair) compareTables(before, now *rules.Route) {
	if routingTable(before) == routingTable(now) || !p.now.hasRoute(before) || !p.before.hasRoute(now) {
		return
	}
	words := "Routing rules (ip rule) now send some traffic to " + routingTable(now) + " instead of " + routingTable(before)
	if slices.ContainsFunc(p.changes, func(c *change) bool { return c.words == words+" on "+theNodes }) {
		return
	}
	found := p.add(network, words)
	if before != nil {
		found.evidence = append(found.evidence, older(paraphrase(before.Source, before.Text)))
	}
	if now != nil {
		found.evidence = append(found.evidence, paraphrase(now.Source, now.Text))
	}
}

func routingTable(r *rules.Route) string {
	if r == nil {
		return "no route"
	}
	return "table " + r.Table
}

// hasRoute reports whether the node has a route to the same network in the same table. It is true for nil.
func (s side) hasRoute(r *rules.Route) bool {
	return r == nil || slices.ContainsFunc(s.host.Routes(), func(own rules.Route) bool { return own.Dst == r.Dst && own.Table == r.Table })
}

// destinations returns an outside address of each family, and those of a few other nodes and their pods.
func (p *nodePair) destinations() []netip.Addr {
	addrs := slices.Clone(cluster.ExternalAddrs[:])
	nodes := p.now.cluster.Nodes
	for _, peer := range nodes[:min(len(nodes), peersSampled+1)] {
		if peer == p.now.Node {
			continue
		}
		addrs = append(addrs, peer.Addrs...)
		for _, block := range peer.Blocks {
			addrs = append(addrs, block.Addr().Next())
		}
	}
	return addrs
}

// sources returns no address, as for a new connection of the node's, and the node's own, as for its replies.
func (p *nodePair) sources(like netip.Addr) []netip.Addr {
	return slices.Compact([]netip.Addr{{}, p.now.Addr(like)})
}
