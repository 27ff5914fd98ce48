// Package cluster turns a snapshot into a whole cluster to simulate: nodes with
// a host each, pods, and Services with their endpoints. What the snapshot lacks
// is recovered from the rules or filled in with the usual, and recorded as an
// assumption or as blindness, so that no result claims more than is known.
package cluster

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Cluster never changes once built, and is safe for concurrent use.
type Cluster struct {
	*Model
	// states has one for each of the Nodes.
	states []*NodeState
}

// Model is the part of a cluster that commands on nodes do not change.
type Model struct {
	Nodes    []*Node
	Pods     []*Pod
	Services []*Service
	Objects  *snapshot.Objects
	// Problems are the parts of the input that could not be read.
	Problems    []packet.Problem
	Assumptions []string
	Notes       []string
	// PodsRoutedOutside says that the cloud's own routes carry pod traffic.
	PodsRoutedOutside bool
	// NodesAlike says that all nodes have the same rules, so that it does not
	// matter which of them runs a pod.
	NodesAlike bool

	nodeNamed    map[string]*Node
	podNamed     map[string]*Pod
	podAt        map[netip.Addr]*Pod
	addrOwners   map[netip.Addr]AddrOwner
	frontends    map[frontendKey]Frontend
	endpoints    map[netip.AddrPort]bool
	podRanges    func() []netip.Prefix
	guessesNodes bool
	blockOwners  map[netip.Prefix]*Node
	blockLengths []int
	// reader parses generated rules, and shares those that nodes have in common.
	reader rules.Reader
}

// AddrOwner is the node and link that have an address.
type AddrOwner struct {
	Node *Node
	Link string
}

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
	// ExcludedReason says why connections are not expected to enter here.
	ExcludedReason string
	// Placeholder says that no input names this node: its pods must run somewhere.
	Placeholder bool
	// AddrsArePlaceholders says that Addrs are placeholders.
	AddrsArePlaceholders bool
	// NetworkInferred says that some of its links or routes are the usual ones.
	NetworkInferred bool

	index int
	// endpoints counts the endpoints on it.
	endpoints int
}

// Family gives the index of an address's family, for arrays such as Blind.
func Family(a netip.Addr) int {
	if a.Is6() {
		return 1
	}
	return 0
}

// Addr returns the node's primary address in the family of like, or zero.
func (n *Node) Addr(like netip.Addr) netip.Addr { return sameFamily(n.Addrs, like) }

// Pod is a running pod, or an endpoint that must be one.
type Pod struct {
	// Name is empty if only the address is known.
	Namespace, Name string
	// Object is nil if the input lacks it.
	Object      *corev1.Pod
	Node        *Node
	Addrs       []netip.Addr
	HostNetwork bool
	// Link is the node's link, perhaps a bridge, that leads to the pod.
	Link string
	// Sockets is nil if they are not known.
	Sockets []rules.Socket
	// NodeGuessed says that the input does not tell which node runs the pod.
	NodeGuessed bool
	// SharesAddress says that another pod, going or coming, has the same address.
	SharesAddress bool
	// Relays is the Service to which the pod passes connections on without
	// listening, as k3s's svclb pods do.
	Relays *Service
}

func (p *Pod) String() string {
	if p.Name == "" {
		return p.Addrs[0].String()
	}
	return p.Namespace + "/" + p.Name
}

// Addr returns the pod's address in the family of like, or zero.
func (p *Pod) Addr(like netip.Addr) netip.Addr { return sameFamily(p.Addrs, like) }

func sameFamily(addrs []netip.Addr, like netip.Addr) netip.Addr {
	for _, a := range addrs {
		if a.Is4() == like.Is4() {
			return a
		}
	}
	return netip.Addr{}
}

// New builds the cluster that a snapshot describes. If onlyPort is not 0, it
// recovers from the rules only the Services with that port, which saves most of
// the work on a large node.
func New(s *snapshot.Snapshot, onlyPort uint16) (*Cluster, error) {
	c := &Cluster{Model: &Model{
		Objects: &s.Objects, Problems: s.Problems, Notes: slices.Clone(s.Notes),
		nodeNamed: map[string]*Node{}, podNamed: map[string]*Pod{}, podAt: map[netip.Addr]*Pod{},
		addrOwners: map[netip.Addr]AddrOwner{}, frontends: map[frontendKey]Frontend{}, endpoints: map[netip.AddrPort]bool{},
	}}
	c.podRanges = sync.OnceValue(c.findPodRanges)
	c.addNodes(s)
	c.addPods(s)
	c.addServices()
	c.recoverServices(onlyPort)
	c.placeEndpoints()
	c.inferNetworks()
	c.indexAddresses()
	c.indexFrontends()
	return c, c.buildStates()
}

// Node returns the node of that name, or nil.
func (m *Model) Node(name string) *Node { return m.nodeNamed[name] }

// Pod returns the pod NAMESPACE/NAME, or nil.
func (m *Model) Pod(name string) *Pod { return m.podNamed[name] }

// PodAt returns the pod with an address of its own, or nil.
func (m *Model) PodAt(addr netip.Addr) *Pod { return m.podAt[addr] }

// NodeIsGuessed reports whether an address is a pod's whose node is a guess.
func (m *Model) NodeIsGuessed(addr netip.Addr) bool {
	return m.guessesNodes && m.podAt[addr] != nil && m.podAt[addr].NodeGuessed
}

// AddrOwner returns the one node that has an address. Node is nil if none has, or
// if several have it, as with docker0's.
func (m *Model) AddrOwner(addr netip.Addr) AddrOwner { return m.addrOwners[addr] }

// IsEndpoint reports whether some Service lists the address as an endpoint.
func (m *Model) IsEndpoint(addr netip.AddrPort) bool { return m.endpoints[addr] }

// Lists reports whether the input shows every object of a kind in a namespace.
func (m *Model) Lists(kind, namespace string) bool {
	return m.Objects.Listed[kind] || m.Objects.ListedIn[kind][namespace]
}

// BlockOwner returns the node whose pod networks contain the address, or nil.
func (m *Model) BlockOwner(addr netip.Addr) *Node {
	if pod := m.podAt[addr]; pod != nil {
		return pod.Node
	}
	for _, bits := range m.blockLengths {
		if block, err := addr.Prefix(bits); err == nil && m.blockOwners[block] != nil {
			return m.blockOwners[block]
		}
	}
	return nil
}

// PodRange returns the cluster's pod network that contains the address, or zero.
func (m *Model) PodRange(addr netip.Addr) netip.Prefix { return containing(m.podRanges(), addr) }

func containing(networks []netip.Prefix, addr netip.Addr) netip.Prefix {
	for _, p := range networks {
		if p.Contains(addr) {
			return p
		}
	}
	return netip.Prefix{}
}

func (m *Model) assume(assumption string) {
	if !slices.Contains(m.Assumptions, assumption) {
		m.Assumptions = append(m.Assumptions, assumption)
	}
}

func parseAddrs(texts ...string) (addrs []netip.Addr) {
	for _, text := range texts {
		if a, err := netip.ParseAddr(text); err == nil && !slices.Contains(addrs, a.Unmap()) {
			addrs = append(addrs, a.Unmap())
		}
	}
	return addrs
}

func parsePrefixes(texts ...string) (networks []netip.Prefix) {
	for _, text := range texts {
		if p, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && !slices.Contains(networks, p.Masked()) {
			networks = append(networks, p.Masked())
		}
	}
	return networks
}

func sortedPrefixes[V any](set map[netip.Prefix]V) []netip.Prefix {
	return slices.SortedFunc(maps.Keys(set), func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	})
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
