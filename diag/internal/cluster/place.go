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
	var homeless []*Endpoint
	for _, s := range c.Services {
		for _, port := range s.Ports {
			for i := range port.Endpoints {
				e := &port.Endpoints[i]
				if !c.place(s, e, nodeAt[e.Addr.Addr()]) {
					homeless = append(homeless, e)
				}
			}
		}
	}
	c.guessNodes(homeless)
	if len(c.Nodes) == 0 {
		c.addPlaceholderNode()
	}
}

// place reports false for an endpoint that is a pod on an unknown node.
func (c *Cluster) place(s *Service, e *Endpoint, holder *Node) bool {
	addr := e.Addr.Addr()
	if pod := c.podNamed[s.Namespace+"/"+e.podName]; pod != nil && slices.Contains(pod.Addrs, addr) {
		e.Pod = pod
	} else {
		e.Pod = c.podAt[addr]
	}
	switch {
	case e.Pod != nil:
		e.Node = e.Pod.Node
	case holder != nil:
		e.Node = holder
	case e.fromRules && c.Lists("Pod", s.Namespace) && s.String() != "default/kubernetes" && c.amongPods(addr):
		e.Gone = true
	case e.podName == "" && (s.String() == "default/kubernetes" || s.Object != nil && len(s.Object.Spec.Selector) == 0 && !c.Objects.Partial[s.Object]):
		// Written by hand or by the API server: a machine outside the pod network.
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

// amongPods reports whether an address is near those of pods, and so is no
// machine outside the cluster.
func (c *Cluster) amongPods(addr netip.Addr) bool {
	return slices.ContainsFunc(c.Pods, func(p *Pod) bool { return !p.HostNetwork && usualBlock(p.Addr(addr), false) == usualBlock(addr, false) })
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

// guessNodes spreads pods of unknown nodes by their block: each block belongs
// to one node, in the order of their names, as a new cluster hands them out.
func (c *Cluster) guessNodes(endpoints []*Endpoint) {
	nodeOf, waiting := map[netip.Prefix]*Node{}, map[netip.Prefix]bool{}
	free := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool {
		return c.Host(n).Shows(false).Routes || slices.ContainsFunc(n.Pods, func(p *Pod) bool { return !p.HostNetwork })
	})
	for _, p := range c.Pods {
		if !p.HostNetwork {
			nodeOf[usualBlock(p.Addrs[0], false)] = p.Node
		}
	}
	for _, e := range endpoints {
		if block := usualBlock(e.Addr.Addr(), false); nodeOf[block] == nil {
			waiting[block] = waiting[block] || e.Port.Service.Exposed()
		}
	}
	blocks := sortedPrefixes(waiting)
	if len(blocks) > len(free) { // the nodes shown are likeliest to run the pods in question
		blocks = moveToFront(blocks, func(block netip.Prefix) bool { return waiting[block] })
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
	sole := c.Objects.Listed["Node"] && len(c.Nodes) == 1
	for _, e := range endpoints {
		addr := e.Addr.Addr()
		if e.Pod = c.podAt[addr]; e.Pod == nil {
			e.Pod = &Pod{Namespace: e.Port.Service.Namespace, Name: e.podName, Node: nodeOf[usualBlock(addr, false)],
				Addrs: []netip.Addr{addr}, NodeGuessed: !sole}
			c.addPod(e.Pod)
		}
		e.Node = e.Pod.Node
	}
	if len(endpoints) > 0 && !sole {
		c.assume("The input does not say which node runs which pod. Each block of pod addresses is put on a node of its own, in order of name.")
		c.NodesAlike = !slices.ContainsFunc(c.states, func(s *NodeState) bool { return !s.Host.SameRules(c.states[0].Host) })
	}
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
