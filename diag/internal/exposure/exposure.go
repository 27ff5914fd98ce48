// Package exposure finds the ports that clients can reach on the nodes and load
// balancers. Objects, sockets and rules only suggest which ports to try: a simulated
// connection decides each. For an open port that something seems to close, it
// writes commands that do close it, and tries them.
package exposure

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Result is what a scan found.
type Result struct {
	Open, Unknown      []report.ExposedPort
	Unseen             []report.Unseen
	Nodes, Connections int
	Assumptions        []string
}

// state is how far a port is open. A greater one overrules a lesser.
type state uint8

const (
	closed state = iota
	unknown
	open
)

// The kinds of port beside those of cluster.FrontendKind.
const (
	program cluster.FrontendKind = "program"
	natRule cluster.FrontendKind = "NAT rule"
)

// sighting is a port that is not closed, at one address and one node.
type sighting struct {
	// node is nil if hostname is set.
	node *cluster.Node
	port
	addr netip.Addr
	// hostname stands in for addr at a load balancer that makes connections of its own.
	hostname string
	state    state
	kind     cluster.FrontendKind
	// service is set for a Service's addresses, and reaches otherwise.
	service *cluster.Service
	reaches string
	reason  string
	bypass  *bypass
}

const defaultClientsAssumption = "The clients are a host with an unused address on each of a node's networks, and one behind its gateway."

// Scan tries every port that may be open, from each client. from is as in diag.ExposureOptions.
func Scan(ctx context.Context, c *cluster.Cluster, from []string) (*Result, error) {
	clients, err := parseClients(c, from)
	if err != nil {
		return nil, err
	}
	nodes := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return n.Placeholder })
	// Computed lazily, a node's address classes would keep every other core waiting.
	parallel.Each(len(nodes), func(i int) {
		if ctx.Err() == nil {
			c.Host(nodes[i]).Class(netip.AddrPort{})
		}
	})
	scanners := make([]*scanner, len(nodes))
	parallel.Each(len(nodes), func(i int) {
		scanners[i] = newScanner(ctx, c, nodes[i], clients)
		scanners[i].scan(ctx)
	})
	relayed := scanRelays(ctx, c, clients)

	result := &Result{Nodes: len(nodes), Unseen: unseen(c, scanners), Connections: relayed.connections}
	result.Assumptions = slices.Concat(relayed.walker.Assumptions, relayed.assumptions)
	var found portList
	for _, s := range scanners {
		found.add(s.sightings)
		result.Connections += s.connections
		result.Assumptions = append(result.Assumptions, s.walker.Assumptions...)
	}
	found.add(relayed.sightings)
	result.Open, result.Unknown = found.entries(ctx, c, !slices.Contains(clients, neighbour))
	if len(from) == 0 {
		result.Assumptions = append(result.Assumptions, defaultClientsAssumption)
	} else if slices.Contains(clients, neighbour) {
		result.Assumptions = append(result.Assumptions, plan.ExternalClientAssumption)
	}
	return result, ctx.Err()
}

// neighbour is the client on the network of the address that it dials. It has no address until then.
var neighbour = sim.Client{}

func parseClients(c *cluster.Cluster, from []string) (clients []sim.Client, err error) {
	if len(from) == 0 {
		// Firewalls often admit their own network, so only a distant client shows what gets round them.
		return []sim.Client{neighbour, {Addr: cluster.ExternalAddrs[0]}, {Addr: cluster.ExternalAddrs[1]}}, nil
	}
	p, err := plan.New(c, plan.Options{From: from})
	if err != nil {
		return nil, err
	}
	for _, named := range p.From {
		if !slices.ContainsFunc(c.Nodes, func(n *cluster.Node) bool { return mayDial(named.Client, n) }) {
			return nil, fmt.Errorf("--from %s: no node has an address in its IP family", named.Name)
		}
		clients = append(clients, named.Client)
	}
	return clients, nil
}

func mayDial(client sim.Client, n *cluster.Node) bool {
	return client == neighbour || slices.ContainsFunc(n.Addrs, client.HasFamilyOf)
}

// judge says how far the paths of a connection are open, and returns one that shows it.
func judge(paths []sim.Path) (best state, witness *sim.Path) {
	for i := range paths {
		p := &paths[i]
		switch {
		case p.Outcome == report.OK:
			return open, p
		case p.Outcome != report.Unknown || failsEitherWay(p):
		case witness == nil || p.TentativeOutcome == report.OK:
			best, witness = unknown, p
		}
	}
	return best, witness
}

// failsEitherWay reports whether an unknown path is one way of a guess, and fails. The
// other ways have paths of their own, so if all fail, only how they fail is unknown.
func failsEitherWay(p *sim.Path) bool {
	isAllSeen := len(p.NodesWithGaps) == 0 && !p.PodNodeGuessed
	return isAllSeen && p.Doubt != nil && p.Stop != nil && p.Stop.Action != sim.PolicyDenied
}
