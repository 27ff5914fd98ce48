package cluster

import (
	"cmp"
	"net/netip"
)

// This file works out which networks the pods are in.

// assignBlocks works out each node's pod networks: the API's where its pods are
// in them, else the usual blocks around its pods, else their single addresses.
func (c *Cluster) assignBlocks(routed bool) {
	ownerOf := map[netip.Prefix]*Node{}
	// shared has the usual blocks that are not one node's alone.
	shared := map[netip.Prefix]bool{}
	for addr, pod := range c.podAt {
		block := usualBlock(addr, routed)
		if other := ownerOf[block]; other != nil && other != pod.Node {
			shared[block] = true
		}
		ownerOf[block] = pod.Node
	}
	for _, n := range c.Nodes {
		for _, a := range n.Addrs {
			shared[usualBlock(a, routed)] = true
		}
	}
	for _, n := range c.Nodes {
		blocks, assigned := map[netip.Prefix]bool{}, n.PodCIDRs()
		for _, pod := range n.Pods {
			for _, addr := range pod.Addrs {
				block := usualBlock(addr, routed)
				switch {
				case pod.HostNetwork:
				case containing(assigned, addr).IsValid():
					blocks[containing(assigned, addr)] = true
				case shared[block]:
					blocks[netip.PrefixFrom(addr, addr.BitLen())] = true
				default:
					blocks[block] = true
				}
			}
		}
		n.Blocks = sortedPrefixes(blocks)
		if len(n.Blocks) == 0 && !routed {
			n.Blocks = assigned
		}
	}
}

// findPodRanges returns, for each family, the network that all pods are in. If
// rules name one, as kube-proxy's and the plugin's do, the narrowest of those counts.
func (c *Cluster) findPodRanges() (ranges []netip.Prefix) {
	var named []netip.Prefix
	for _, n := range c.Nodes {
		if n.Saved != nil && len(named) == 0 {
			named = c.Host(n).NetworksInRules()
		}
	}
	for _, like := range ExternalAddrs {
		covering := c.coverPods(like)
		if !covering.IsValid() {
			continue
		}
		// Rules name a node's own block too; the whole range is wider than that.
		mostBits := min(covering.Bits(), usualBlock(like, false).Bits()-1)
		var best netip.Prefix
		for _, p := range named {
			if p.Contains(covering.Addr()) && p.Bits() >= 8 && p.Bits() <= mostBits && p.Bits() > best.Bits() {
				best = p
			}
		}
		ranges = append(ranges, cmp.Or(best, covering))
	}
	return ranges
}

// coverPods returns the narrowest network around all pods and blocks of a family, or zero.
func (c *Cluster) coverPods(like netip.Addr) (all netip.Prefix) {
	for _, n := range c.Nodes {
		for _, pod := range n.Pods {
			if addr := pod.Addr(like); addr.IsValid() && !pod.HostNetwork {
				all = Covering(all, usualBlock(addr, true))
			}
		}
		for _, block := range n.Blocks {
			if block.Addr().Is4() == like.Is4() {
				all = Covering(all, block)
			}
		}
	}
	return all
}
