package cluster

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

func (c *Cluster) addNodes(s *snapshot.Snapshot) {
	var names []string
	objects, saved := map[string]*corev1.Node{}, map[string]*snapshot.Node{}
	for _, o := range s.Objects.Nodes {
		names, objects[o.Name] = append(names, o.Name), o
	}
	for _, p := range s.Objects.Pods {
		if p.Spec.NodeName != "" && !s.Objects.Listed["Node"] {
			names = append(names, p.Spec.NodeName)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	for _, n := range s.Nodes {
		name := n.Name
		if n.Unnamed && len(names) == 1 && len(s.Nodes) == 1 {
			name = names[0]
			c.assume("The dumps are from " + name + ", the only node named.")
		}
		if n.Unnamed && name == n.Name {
			c.assume("The input does not say which node " + name + " is: that name is made from a file's. -f NODE=PATH names it.")
		}
		saved[name] = n
	}
	for name := range saved {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		n := c.addNode(name)
		n.Object, n.Saved = objects[name], saved[name]
	}
	notes := make([][]string, len(c.Nodes))
	parallel.Each(len(c.Nodes), func(i int) {
		if n := c.Nodes[i]; n.Saved != nil {
			var host *rules.Host
			host, notes[i] = rules.NewHost(n.Saved.Dumps, n.Saved.Whole && c.State(n).LostRules(n) == "")
			c.states[i] = bareState(withLinkKinds(host))
		}
	})
	c.Notes = append(c.Notes, slices.Concat(notes...)...)
	for _, n := range c.Nodes {
		c.readStatus(n)
	}
}

// addNode adds a node of which nothing is known yet.
func (c *Cluster) addNode(name string) *Node {
	host, _ := rules.NewHost(nil, false)
	n := &Node{Name: name, index: len(c.Nodes)}
	c.Nodes = append(c.Nodes, n)
	c.states = append(c.states, bareState(host))
	c.nodeNamed[name] = n
	return n
}

func (c *Cluster) readStatus(n *Node) {
	host := c.Host(n)
	if n.Object == nil {
		if c.Objects.Listed["Node"] && n.Saved != nil && !n.Saved.Unnamed {
			n.ExcludedReason = "it is not among the cluster's Nodes"
		}
		n.Addrs = primaryAddresses(host)
		return
	}
	n.ExcludedReason = excludedReason(n.Object)
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, a := range n.Object.Status.Addresses {
			for _, addr := range parseAddrs(a.Address) {
				switch onLink := host.Holds(addr); {
				case a.Type != kind || addr.IsLoopback() || slices.Contains(n.Addrs, addr):
				case onLink || !n.Addr(addr).IsValid() && !host.Shows(false).Addresses:
					n.Addrs = append(n.Addrs, addr)
				default:
					n.Public = append(n.Public, addr)
				}
			}
		}
	}
	if len(n.Addrs) == 0 {
		n.Addrs = primaryAddresses(host)
	}
	if len(n.Public) > 0 {
		c.assume("A Node address that none of its links has is NATed to the node's own address, as clouds do.")
	}
}

// primaryAddresses returns, for each family, the address on the default route's
// link, or else the first that is not the pod network's.
func primaryAddresses(h *rules.Host) (addrs []netip.Addr) {
	for _, anywhere := range []netip.Addr{ExternalAddrs[0], ExternalAddrs[1]} {
		links := slices.DeleteFunc(h.Links(), func(l *rules.Link) bool { return platform.IsVirtualLink(l.Name) })
		if r := h.RouteTo(anywhere, netip.Addr{}); r != nil {
			links = append([]*rules.Link{h.Link(r.Hops[0].Link)}, links...)
		}
		for _, l := range links {
			for _, a := range l.Addresses {
				if a.Global && a.Addr().Is4() == anywhere.Is4() && !sameFamily(addrs, anywhere).IsValid() {
					addrs = append(addrs, a.Addr())
				}
			}
		}
	}
	return addrs
}

// ExternalAddrs is an address of each family that no real network has.
var ExternalAddrs = [2]netip.Addr{netip.MustParseAddr("198.51.100.10"), netip.MustParseAddr("2001:db8:ffff::10")}

func excludedReason(n *corev1.Node) string {
	switch {
	case platform.IsVirtual(n):
		return "it is virtual"
	case platform.IsLeaving(n):
		return "it is leaving"
	case platform.IsJoining(n):
		return "it is joining"
	}
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			return "it is not ready"
		}
	}
	return ""
}

// PodCIDRs returns the networks that the API assigns to the node.
func (n *Node) PodCIDRs() []netip.Prefix {
	if n.Object == nil {
		return nil
	}
	return parsePrefixes(append([]string{n.Object.Spec.PodCIDR}, n.Object.Spec.PodCIDRs...)...)
}

// Annotation returns one of the Node's annotations, or "".
func (n *Node) Annotation(key string) string {
	if n.Object == nil {
		return ""
	}
	return n.Object.Annotations[key]
}

// NestedIn returns the tool whose container or NATed machine the node is, or nil.
func (n *Node) NestedIn() *platform.Component {
	if n.Object == nil {
		return nil
	}
	return platform.NestedIn(n.Object, n.Addrs[0])
}
