package cluster

import (
	"fmt"
	"net/netip"
	"slices"
)

// This file finds each endpoint its pod and node, and guesses where the input is silent.

// placeEndpoints gives each endpoint its node and pod, adding the pods that
// the input does not list.
func (c *Cluster) placeEndpoints() {
	nodeAt := map[netip.Addr]*Node{}
	for _, n := range c.Nodes {
		for _, a := range n.Addrs {
			nodeAt[a] = n
		}
	}
	var unplaced []*Endpoint
	for _, s := range c.Services {
		for _, port := range s.Ports {
			for i := range port.Endpoints {
				e := &port.Endpoints[i]
				if !c.place(s, e, nodeAt[e.Addr.Addr()]) {
					unplaced = append(unplaced, e)
				}
			}
		}
	}
	c.guessNodes(unplaced)
	if len(c.Nodes) == 0 {
		c.addPlaceholderNode()
	}
}

// place gives an endpoint its pod and node. owner is the node that has its address,
// if any. It reports false if the endpoint is a pod on an unknown node.
func (c *Cluster) place(s *Service, e *Endpoint, owner *Node) bool {
	addr := e.Addr.Addr()
	if pod := c.podNamed[s.Namespace+"/"+e.podName]; pod != nil && slices.Contains(pod.Addrs, addr) {
		e.Pod = pod
	} else {
		e.Pod = c.podAt[addr]
	}
	switch {
	case e.Pod != nil:
		e.Node = e.Pod.Node
	case owner != nil:
		e.Node = owner
	case e.fromRules && c.Lists("Pod", s.Namespace) && !s.IsAPIServer() && c.amongPods(addr):
		e.Gone = true
	case e.podName == "" && (s.IsAPIServer() || c.hasNoSelector(s)):
		// Such an endpoint is written by hand or by the API server, for a machine outside the pod network.
	default:
		if e.Node == nil {
			e.Node = c.nodeOfAddress(addr)
		}
		if e.Node == nil {
			return false
		}
		e.Pod = &Pod{Namespace: s.Namespace, Name: e.podName, Node: e.Node, Addrs: []netip.Addr{addr}}
		c.addPod(e.Pod)
	}
	return true
}

func (m *Model) hasNoSelector(s *Service) bool {
	return s.Object != nil && len(s.Object.Spec.Selector) == 0 && !m.Objects.Partial[s.Object]
}

// amongPods reports whether an address is near those of pods, and so is no
// machine outside the cluster.
func (c *Cluster) amongPods(addr netip.Addr) bool {
	return slices.ContainsFunc(c.Pods, func(p *Pod) bool {
		return !p.HostNetwork && usualBlock(p.Addr(addr), false) == usualBlock(addr, false)
	})
}

// nodeOfAddress finds a pod's node from routes, or else from the API's blocks.
func (c *Cluster) nodeOfAddress(addr netip.Addr) *Node {
	for _, n := range c.Nodes {
		if c.podLink(n, addr) != "" {
			return n
		}
	}
	for _, n := range c.Nodes {
		if containing(n.PodCIDRs(), addr).IsValid() {
			return n
		}
	}
	return nil
}

// guessNodes gives a pod and a node to endpoints whose node the input does not tell.
func (c *Cluster) guessNodes(endpoints []*Endpoint) {
	nodeOf := c.guessBlockOwners(endpoints)
	onlyOneNode := c.Objects.Listed["Node"] && len(c.Nodes) == 1
	for _, e := range endpoints {
		addr := e.Addr.Addr()
		e.Pod = c.podAt[addr]
		if e.Pod == nil {
			e.Pod = &Pod{
				Namespace: e.Port.Service.Namespace, Name: e.podName, Addrs: []netip.Addr{addr},
				Node: nodeOf[usualBlock(addr, false)], NodeGuessed: !onlyOneNode,
			}
			c.addPod(e.Pod)
		}
		e.Node = e.Pod.Node
	}
	if len(endpoints) > 0 && !onlyOneNode {
		c.assume("The input does not say which node runs which pod. Each block of pod addresses is put on a node of its own, in order of name.")
		c.NodesAlike = !slices.ContainsFunc(c.states, func(s *NodeState) bool { return !s.Host.SameRules(c.states[0].Host) })
	}
}

// guessBlockOwners gives each block of pod addresses a node of its own, in the
// order of their names, as a new cluster hands them out.
func (c *Cluster) guessBlockOwners(endpoints []*Endpoint) map[netip.Prefix]*Node {
	nodeOf := map[netip.Prefix]*Node{}
	for _, p := range c.Pods {
		if !p.HostNetwork {
			nodeOf[usualBlock(p.Addrs[0], false)] = p.Node
		}
	}
	// exposed has the blocks without a node, and whether an exposed Service has a pod in each.
	exposed := map[netip.Prefix]bool{}
	for _, e := range endpoints {
		if block := usualBlock(e.Addr.Addr(), false); nodeOf[block] == nil {
			exposed[block] = exposed[block] || e.Port.Service.Exposed()
		}
	}
	// A node whose routes or pods are shown has no other block.
	free := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool {
		return c.Host(n).Shows(false).Routes || slices.ContainsFunc(n.Pods, func(p *Pod) bool { return !p.HostNetwork })
	})
	blocks := sortedPrefixes(exposed)
	if len(blocks) > len(free) { // the nodes shown are likeliest to run the pods in question
		blocks = moveToFront(blocks, func(block netip.Prefix) bool { return exposed[block] })
	}
	for i, block := range blocks {
		switch {
		case i < len(free):
			nodeOf[block] = free[i]
		case c.Objects.Listed["Node"] && len(c.Nodes) > 0:
			nodeOf[block] = c.Nodes[i%len(c.Nodes)]
		case i < len(free)+maxPlaceholderNodes:
			nodeOf[block] = c.addPlaceholderNode()
		default:
			nodeOf[block] = c.Nodes[len(c.Nodes)-1]
		}
	}
	return nodeOf
}

// maxPlaceholderNodes bounds the nodes made up for pods; they all behave alike.
const maxPlaceholderNodes = 3

func (c *Cluster) addPlaceholderNode() *Node {
	name := "(another node)"
	if len(c.Nodes) == 0 {
		name = "(a node)"
	}
	for i := 2; c.nodeNamed[name] != nil; i++ {
		name = fmt.Sprintf("(another node, %d)", i)
	}
	n := c.addNode(name)
	n.Placeholder = true
	return n
}

// moveToFront returns the items with those that fit first, otherwise in order.
func moveToFront[T any](items []T, fits func(T) bool) []T {
	var front, back []T
	for _, item := range items {
		if fits(item) {
			front = append(front, item)
		} else {
			back = append(back, item)
		}
	}
	return append(front, back...)
}
