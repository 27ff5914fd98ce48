// Package plan turns the options of a check or a trace into the connections to simulate.
package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Options narrow a check. They are as in diag.CheckOptions.
type Options struct {
	Services  []string
	Namespace string
	From      []string
	Nodes     []string
	Scope     Scope
	// Earlier is another state of the cluster. The addresses that work in it are tried too.
	Earlier *cluster.Cluster
}

// Plan says which connections a check makes: to each target, at each entry node,
// from each client.
type Plan struct {
	Cluster *cluster.Cluster
	Targets []Target
	Entries []Entry
	// LacksDNS says that the scope includes DNS, and that no Service is known to serve it.
	LacksDNS bool
	// Dangling are the routes asked about that have a fault.
	Dangling []cluster.IngressRoute
	// Unseen are the kinds of objects that may name more targets, and are not listed.
	Unseen []report.Unseen
	// From replaces the default clients, if it is set.
	From []NamedClient
	// MissingServices are those that the API server is told to call, and that do not exist.
	MissingServices []MissingService
	// Notes say what the plan leaves out.
	Notes []string
}

// Entry is a node at which connections enter the cluster.
type Entry struct {
	Node *cluster.Node
	// index is its place among the plan's entries.
	index int
	// externalAddrs has an outside client's address in each family.
	externalAddrs [2]netip.Addr
	// onOtherCards has, for each further address of the node, an outside client on that network.
	onOtherCards map[netip.Addr]netip.Addr
	// otherAddrs are where the node serves node ports beside the addresses in its status.
	otherAddrs []otherAddr
	// server is the endpoint that pods on other nodes dial, if there is one.
	server *cluster.Endpoint
	// clientPods are the node's pods that can be clients, those with the fewest egress policies first.
	clientPods []*cluster.Pod
}

// NamedClient is a client, with the value of --from that named it.
type NamedClient struct {
	Name string
	sim.Client
}

// New plans a check.
func New(c *cluster.Cluster, opts Options) (*Plan, error) {
	p := &Plan{Cluster: c}
	for _, spec := range opts.From {
		client, err := parseClient(c, spec)
		if err != nil {
			return nil, err
		}
		p.From = append(p.From, NamedClient{spec, client})
	}
	nodes, err := chooseNodes(c, opts.Nodes)
	if err != nil {
		return nil, err
	}
	for i, n := range nodes {
		p.Entries = append(p.Entries, newEntry(c, n, i))
	}
	if err := p.addTargets(opts); err != nil {
		return nil, err
	}
	if opts.Scope >= ScopeCluster {
		p.addClusterTargets()
	}
	if opts.Scope >= ScopeCluster || opts.Earlier != nil {
		p.addOtherAddrs(opts)
	}
	return p, nil
}

// chooseNodes returns the nodes named, or all that take traffic if none is.
func chooseNodes(c *cluster.Cluster, names []string) (nodes []*cluster.Node, err error) {
	if len(names) == 0 {
		return entryNodes(c), nil
	}
	for _, name := range names {
		n, err := findNode(c, name)
		if err != nil {
			return nil, fmt.Errorf("--node: %w", err)
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// entryNodes returns the nodes that take traffic, or all if none does.
func entryNodes(c *cluster.Cluster) []*cluster.Node {
	ready := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return n.ExcludedReason != "" })
	if len(ready) == 0 {
		return c.Nodes
	}
	return ready
}

func newEntry(c *cluster.Cluster, n *cluster.Node, index int) Entry {
	e := Entry{Node: n, index: index, onOtherCards: map[netip.Addr]netip.Addr{}}
	for family, like := range cluster.ExternalAddrs {
		e.externalAddrs[family] = c.ExternalClientIP(n, like)
	}
	for _, addr := range n.Addrs {
		if addr != n.Addr(addr) {
			e.onOtherCards[addr] = c.ExternalClientIP(n, addr)
		}
	}
	e.clientPods = slices.DeleteFunc(slices.Clone(n.Pods), func(pod *cluster.Pod) bool { return pod.HostNetwork || pod.Terminating() })
	if len(c.Objects.NetworkPolicies) > 0 {
		slices.SortStableFunc(e.clientPods, func(a, b *cluster.Pod) int {
			return len(c.PoliciesOn(a, cluster.Egress)) - len(c.PoliciesOn(b, cluster.Egress))
		})
	}
	return e
}

// externalAddrFor returns the address from which an outside client dials another.
func (e *Entry) externalAddrFor(to netip.Addr) netip.Addr {
	if from, ok := e.onOtherCards[to]; ok {
		return from
	}
	return e.externalAddrs[cluster.Family(to)]
}
