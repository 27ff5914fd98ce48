package plan

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file has the addresses at which a node serves node ports although its status
// does not list them: those of its other network cards, and loopback.

// otherAddr is such an address, and the client that dials it.
type otherAddr struct {
	addr         netip.Addr
	client       sim.Client
	workedBefore bool
}

var loopback = netip.MustParseAddr("127.0.0.1")

// addOtherAddrs picks those that kube-proxy serves now, in a wide scope, and those that worked earlier.
func (p *Plan) addOtherAddrs(opts Options) {
	if len(p.From) > 0 {
		return
	}
	parallel.Each(len(p.Entries), func(i int) {
		e := &p.Entries[i]
		for _, other := range candidateAddrs(p.Cluster, e.Node) {
			if opts.Earlier != nil {
				other.workedBefore = worksIn(opts.Earlier, e.Node.Name, other.addr)
			}
			inScope := opts.Scope >= ScopeCluster && !other.addr.IsLoopback() && isServed(p.Cluster, e.Node, other)
			if other.workedBefore || inScope {
				e.otherAddrs = append(e.otherAddrs, other)
			}
		}
	})
}

// candidateAddrs returns loopback, dialled by the node, and the addresses on its cards, each dialled from its own network.
func candidateAddrs(c *cluster.Cluster, n *cluster.Node) (candidates []otherAddr) {
	for _, l := range c.Host(n).Links() {
		for _, held := range l.Addresses {
			addr := held.Addr()
			if held.Global && !slices.Contains(n.Addrs, addr) && c.IsOnCard(n, addr) {
				candidates = append(candidates, otherAddr{addr: addr, client: sim.Client{Addr: c.ExternalClientIP(n, addr)}})
			}
		}
	}
	return append(candidates, otherAddr{addr: loopback, client: sim.Client{Node: n}})
}

// portsSampled is how many node ports are tried to tell whether an address serves any.
const portsSampled = 4

// anyNodePort reports whether fits holds for the paths of one of the first few node ports at an address.
func anyNodePort(c *cluster.Cluster, other otherAddr, fits func(*sim.Path) bool) bool {
	walker, tried := sim.Walker{Cluster: c}, 0
	for _, s := range c.Services {
		for _, port := range s.Ports {
			// A Local policy may turn a client away at an address that is served.
			if port.NodePort == 0 || !s.Serves(other.addr) || len(port.ServingPods()) == 0 {
				continue
			}
			conn := sim.NewConnection(c, other.client, netip.AddrPortFrom(other.addr, port.NodePort), port.Protocol)
			if slices.ContainsFunc(walker.Walk(&conn), func(path sim.Path) bool { return fits(&path) }) {
				return true
			}
			if !s.ExternalPolicyLocal {
				tried++
			}
			if tried == portsSampled {
				return false
			}
		}
	}
	return false
}

// isServed reports whether a node DNATs connections to its node ports at an address.
func isServed(c *cluster.Cluster, n *cluster.Node, other otherAddr) bool {
	return c.RuleGaps(n, other.addr)&cluster.NATUnknown == 0 &&
		anyNodePort(c, other, func(path *sim.Path) bool { return path.Target.Addr() != other.addr })
}

// worksIn reports whether node ports work at an address of a node, in another state of the cluster.
func worksIn(earlier *cluster.Cluster, node string, addr netip.Addr) bool {
	n := earlier.Node(node)
	if n == nil {
		return false
	}
	return slices.ContainsFunc(candidateAddrs(earlier, n), func(other otherAddr) bool {
		return other.addr == addr && anyNodePort(earlier, other, func(path *sim.Path) bool { return path.Outcome == report.OK })
	})
}

func (d *dialer) dialOtherAddrs() {
	port, n := d.target.Port, d.entry.Node
	for _, other := range d.entry.otherAddrs {
		if port.NodePort == 0 || !port.Service.Serves(other.addr) {
			continue
		}
		a := newAddress(cluster.Frontend{Kind: cluster.NodePort, Port: port, Node: n}, other.addr, port.NodePort, port.Protocol)
		a.workedBefore = other.workedBefore
		if other.addr.IsLoopback() {
			a.where = "loopback"
			d.dialFrom(&a, "node", other.client)
		} else {
			a.where = "another address"
			d.dialFrom(&a, "external", other.client)
		}
	}
}
