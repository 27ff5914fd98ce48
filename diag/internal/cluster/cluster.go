// Package cluster turns a snapshot into a whole cluster to simulate: nodes with
// a host each, pods, and Services with their endpoints. What the snapshot lacks
// is recovered from the rules or filled in with the usual, and recorded as an
// assumption or as a gap, so that no result claims more than is known.
package cluster

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Cluster is the model and the state of each node. It never changes once built, and is safe for concurrent use.
type Cluster struct {
	*Model
	// states has one for each of the Nodes.
	states []*NodeState
	// Predictions are the assumptions that commands and events have added.
	Predictions []string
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
	// Distribution is nil if none is recognised. PodNetworks are the network plugins that show a sign.
	Distribution *platform.Component
	PodNetworks  []*platform.Component
	// FromBundle and Collected are as in the snapshot.
	FromBundle bool
	Collected  time.Time
	// PodsRoutedOutside says that the cloud's own routes carry pod traffic.
	PodsRoutedOutside bool
	// PolicyChanged says that some pod's is set.
	PolicyChanged bool
	// NodesAlike says that all nodes have the same rules, so that it does not
	// matter which of them runs a pod.
	NodesAlike bool

	saved        *snapshot.Snapshot
	nodeNamed    map[string]*Node
	podNamed     map[string]*Pod
	podAt        map[netip.Addr]*Pod
	addrOwners   map[netip.Addr]AddrOwner
	frontends    map[frontendKey]Frontend
	endpoints    map[netip.AddrPort]bool
	podRanges    func() []netip.Prefix
	knownPorts   func() map[uint16]bool
	policyEngine func() *platform.Component
	guessesNodes bool
	natedTo      map[netip.Addr]*Node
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

// New builds the cluster that a snapshot describes. If onlyPort is not 0, it
// recovers from the rules only the Services with that port, which saves most of
// the work on a large node.
func New(s *snapshot.Snapshot, onlyPort uint16) (*Cluster, error) { return build(s, onlyPort, nil) }

// build takes the nodes' hosts from an earlier cluster, if one is given, and else from the dumps.
func build(s *snapshot.Snapshot, onlyPort uint16, earlier *Cluster) (*Cluster, error) {
	c := &Cluster{Model: &Model{
		saved:   s,
		Objects: &s.Objects, Problems: slices.Clip(s.Problems), Notes: slices.Clone(s.Notes),
		FromBundle: s.FromBundle, Collected: s.Collected,
		nodeNamed: map[string]*Node{}, podNamed: map[string]*Pod{}, podAt: map[netip.Addr]*Pod{},
		addrOwners: map[netip.Addr]AddrOwner{}, frontends: map[frontendKey]Frontend{},
		endpoints: map[netip.AddrPort]bool{},
	}}
	c.podRanges = sync.OnceValue(c.findPodRanges)
	c.knownPorts = sync.OnceValue(c.findKnownPorts)
	c.policyEngine = sync.OnceValue(c.findPolicyEngine)
	c.addNodes(s, earlier)
	c.addPods(s)
	c.recognise()
	c.addServices()
	c.findLoadBalancers()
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

func (m *Model) assume(assumption string) {
	if !slices.Contains(m.Assumptions, assumption) {
		m.Assumptions = append(m.Assumptions, assumption)
	}
}
