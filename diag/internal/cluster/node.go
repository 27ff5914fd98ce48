package cluster

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Node is a machine of the cluster.
type Node struct {
	Name string
	// Object and Saved are nil if the input lacks them.
	Object *corev1.Node
	Saved  *snapshot.Node
	// Addrs are where node ports are expected, the primary of each family first.
	Addrs []netip.Addr
	// Public are addresses in its status that no link has: something NATs them.
	Public []netip.Addr
	// Blocks are the networks that its pods are in.
	Blocks []netip.Prefix
	Pods   []*Pod
	// ExcludedReason says why connections are not expected to enter here. It is empty if they are.
	ExcludedReason string
	// Placeholder says that the node is made up, because the input does not tell where some pods run.
	Placeholder bool
	// AddrsArePlaceholders says that Addrs are made up.
	AddrsArePlaceholders bool
	// NetworkInferred says that some of its links or routes are the usual ones.
	NetworkInferred bool

	index int
}

// Addr returns the node's primary address in the family of like, or zero.
func (n *Node) Addr(like netip.Addr) netip.Addr { return sameFamily(n.Addrs, like) }

func (c *Cluster) addNodes(s *snapshot.Snapshot, earlier *Cluster) {
	var names []string
	objects, saved := map[string]*corev1.Node{}, map[string]*snapshot.Node{}
	for _, o := range s.Objects.Nodes {
		names = append(names, o.Name)
		objects[o.Name] = o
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
			c.assume("The input does not name one node, so it is called " + name + ", after its file or folder. -f NODE=PATH names it.")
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
			host, notes[i] = newHost(n.Saved.Dumps, n.Saved.Whole && c.State(n).LostRules(n) == "")
			c.states[i] = bareState(host)
		}
	})
	c.Notes = append(c.Notes, slices.Concat(notes...)...)
	c.setAsideDoubtfulDumps()
	for i, n := range c.Nodes {
		if earlier != nil && earlier.Node(n.Name) != nil && n.Saved != nil {
			c.states[i] = bareState(earlier.State(earlier.Node(n.Name)).Own)
		}
	}
	for _, n := range c.Nodes {
		c.readStatus(n)
	}
}

// addNode adds a node of which nothing is known yet.
func (c *Cluster) addNode(name string) *Node {
	n := &Node{Name: name, index: len(c.Nodes)}
	c.Nodes = append(c.Nodes, n)
	c.states = append(c.states, emptyState())
	c.nodeNamed[name] = n
	return n
}

// readStatus finds a node's addresses, and whether it takes traffic.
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
	for _, addr := range n.statusAddresses() {
		// Where links are not shown, the first address of each family is taken to be on one.
		takenToBeOnLink := !host.Shows(false).Addresses && !n.Addr(addr).IsValid()
		if host.Holds(addr) || takenToBeOnLink {
			n.Addrs = append(n.Addrs, addr)
		} else {
			n.Public = append(n.Public, addr)
		}
	}
	if len(n.Addrs) == 0 {
		n.Addrs = primaryAddresses(host)
	}
	if len(n.Public) > 0 {
		c.assume("A Node address that none of its links has is NATed to the node's own address, as clouds do.")
	}
}

// statusAddresses returns a Node's IP addresses, the internal ones first.
func (n *Node) statusAddresses() []netip.Addr {
	if n.Object == nil {
		return nil
	}
	var texts []string
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, a := range n.Object.Status.Addresses {
			if a.Type == kind {
				texts = append(texts, a.Address)
			}
		}
	}
	return slices.DeleteFunc(parseAddrs(texts...), netip.Addr.IsLoopback)
}

// primaryAddresses returns, for each family, the address on the default route's
// link, or else the first that is not the pod network's.
func primaryAddresses(h *rules.Host) (addrs []netip.Addr) {
	for _, anywhere := range ExternalAddrs {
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
	onlyName := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}
	return platform.NestedIn(cmp.Or(n.Object, onlyName), n.Addrs[0])
}

// newHost is rules.NewHost, with what the names in a node's dumps tell: the kinds of its links, and which tables are missing.
func newHost(dumps []*rules.Dump, complete bool) (*rules.Host, []string) {
	host, notes := rules.NewHost(dumps, complete)
	for _, family := range []packet.Family{packet.IPv4, packet.IPv6} {
		filter, nat := platform.LostProxyTables(host, family)
		host = host.WithLostTables(family == packet.IPv6, filter, nat)
	}
	return withLinkKinds(host), notes
}
