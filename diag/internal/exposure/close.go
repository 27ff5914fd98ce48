package exposure

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file finds a way to close a port, and tries it.

// maxTrials bounds how often commands are applied to a node, for all ports together.
// Past it, each port's commands are tried on only some of its nodes.
const maxTrials = 500

// closer has what closing any port needs to know of the cluster.
type closer struct {
	cluster *cluster.Cluster
	// trials is on how many nodes to try each script.
	trials int
	// backends has the one to use on each node.
	backends map[*cluster.Node]packet.Backend
	// ways are tried in order.
	ways []way
}

// way is a choice of who may still connect.
type way struct {
	// admitted is nil if all may but the clients that were seen to get in.
	admitted []netip.Prefix
	effect   string
}

func newCloser(c *cluster.Cluster, ports int, clientsAreReal bool) *closer {
	cl := &closer{cluster: c, trials: max(1, maxTrials/ports), backends: map[*cluster.Node]packet.Backend{}}
	var pods, nodes, networks []netip.Prefix
	for _, n := range c.Nodes {
		cl.backends[n] = iptablesBackend(c.Host(n))
		for _, block := range n.Blocks {
			pods = append(pods, cmp.Or(c.PodRange(block.Addr()), block))
		}
		for _, addr := range addressesOf(c, n, nil) {
			_, uplink := c.Uplink(n, addr)
			nodes = append(nodes, single(addr))
			networks = append(networks, cmp.Or(c.CardNetwork(n, addr), uplink, single(addr)))
		}
	}
	cl.ways = []way{
		{merged(networks, nodes, pods), "Only the nodes' networks and the pods can then connect"},
		{merged(nodes, pods), "Only today's nodes and the pods can then connect"},
	}
	// Keeping out an address that was made up would only hide the port from this tool.
	if clientsAreReal {
		cl.ways = append(cl.ways, way{nil, "Only the client that was tried is then kept out"})
	}
	return cl
}

// iptablesBackend returns the backend that a node's DNAT rules use. If they are nft's own, iptables-nft works beside them.
func iptablesBackend(h *rules.Host) packet.Backend {
	for m := range h.EachMapping(0) {
		at := m.Rule.Place
		if m.To.IsValid() && !m.Detached && at.Table != "" && at.Backend != packet.NFTables {
			return at.Backend
		}
		if at.Backend == packet.NFTables && platform.OwnerOfMapping(m) == platform.KubeProxy {
			break
		}
	}
	return packet.IPTablesNFT
}

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// merged sorts networks, and leaves out those that lie within another.
func merged(lists ...[]netip.Prefix) (networks []netip.Prefix) {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b netip.Prefix) int {
		return cmp.Or(a.Masked().Addr().Compare(b.Masked().Addr()), a.Bits()-b.Bits())
	})
	for _, network := range all {
		if len(networks) == 0 || !networks[len(networks)-1].Overlaps(network) {
			networks = append(networks, network.Masked())
		}
	}
	return networks
}

// close returns the first way that closes a port wherever it gets round something, or nil.
func (cl *closer) close(ctx context.Context, sightings []*sighting) *report.Closing {
	bypassing := slices.DeleteFunc(slices.Clone(sightings), func(s *sighting) bool { return s.bypass == nil })
	service := sightings[0].service
	hasLoadBalancer := service != nil && service.Type == corev1.ServiceTypeLoadBalancer
	onlyRanges := !slices.ContainsFunc(bypassing, func(s *sighting) bool { return s.bypass.name != report.SourceRanges })
	for _, w := range cl.ways {
		if w.admitted != nil && onlyRanges {
			w = way{merged(w.admitted, service.SourceRanges), w.effect + ", and clients in " + report.SourceRanges}
		}
		if slices.ContainsFunc(bypassing, func(s *sighting) bool { return covers(w.admitted, s.bypass.client) }) {
			continue
		}
		closing := cl.tryWay(ctx, w, bypassing)
		if closing == nil {
			continue
		}
		if w.admitted != nil && hasLoadBalancer && sightings[0].kind == cluster.NodePort {
			closing.Effect += " If the load balancer sends to the node port, add the addresses that its packets come from."
		}
		return closing
	}
	return nil
}

// tryWay writes a way's commands, and returns them if they work.
func (cl *closer) tryWay(ctx context.Context, w way, bypassing []*sighting) *report.Closing {
	closing := &report.Closing{Effect: w.effect + "."}
	for _, alike := range cl.byScript(bypassing) {
		script, err := cl.write(w, slices.Concat(alike...))
		if err != nil {
			return nil
		}
		for i, onNode := range alike {
			script.Nodes = append(script.Nodes, onNode[0].node.Name)
			if i >= cl.trials {
				continue
			}
			if ctx.Err() != nil || !cl.works(ctx, script.Run, onNode) {
				return nil
			}
			closing.TriedOn++
		}
		closing.Scripts = append(closing.Scripts, script)
	}
	return closing
}

// byScript sorts sightings by node, and the nodes by the commands that they need.
func (cl *closer) byScript(sightings []*sighting) (groups [][][]*sighting) {
	type needs struct {
		backend  packet.Backend
		families [2]bool
	}
	index := map[needs]int{}
	for len(sightings) > 0 {
		n, count := sightings[0].node, 0
		key := needs{backend: cl.backends[n]}
		for ; count < len(sightings) && sightings[count].node == n; count++ {
			key.families[cluster.Family(sightings[count].addr)] = true
		}
		if _, seen := index[key]; !seen {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], sightings[:count])
		sightings = sightings[count:]
	}
	return groups
}

// write returns the commands for sightings on nodes that have one backend.
func (cl *closer) write(w way, sightings []*sighting) (script report.Script, err error) {
	first := sightings[0]
	var dialled, clients []netip.Prefix
	for _, s := range sightings {
		if s.kind == cluster.LoadBalancer || s.kind == cluster.ExternalIP {
			dialled = append(dialled, single(s.addr))
		}
		if w.admitted == nil {
			clients = append(clients, single(s.bypass.client))
		}
	}
	for _, ipv6 := range []bool{false, true} {
		if !slices.ContainsFunc(sightings, func(s *sighting) bool { return s.addr.Is6() == ipv6 }) {
			continue
		}
		inFamily := func(networks []netip.Prefix) []netip.Prefix {
			return slices.DeleteFunc(merged(networks), func(network netip.Prefix) bool { return network.Addr().Is6() != ipv6 })
		}
		b := block{first.port, cl.backends[first.node], ipv6, inFamily(dialled), inFamily(clients), inFamily(w.admitted)}
		run, undo, err := b.lines()
		if err != nil {
			return script, err
		}
		script.Run = append(script.Run, run...)
		script.Undo = append(script.Undo, undo...)
	}
	return script, nil
}

// works applies the very lines that will be printed to a node. It reports whether they
// keep out the clients that got in there, and take nothing from nodes and pods.
func (cl *closer) works(ctx context.Context, lines []string, onNode []*sighting) bool {
	c, n := cl.cluster, onNode[0].node
	fixed, err := change.Apply(c, n, strings.Join(lines, " && "))
	if err != nil {
		return false
	}
	before, after := sim.Walker{Cluster: c, Done: ctx.Done()}, sim.Walker{Cluster: fixed, Done: ctx.Done()}
	for _, s := range onNode {
		to := netip.AddrPortFrom(s.addr, s.number)
		conn := sim.NewConnection(c, sim.Client{Addr: s.bypass.client}, to, s.protocol)
		conn.Entry = n
		if state, _ := judge(after.Walk(&conn)); state != closed {
			return false
		}
		for _, client := range insiders(c, n, s.addr) {
			conn := sim.NewConnection(c, client, to, s.protocol)
			if workingShare(after.Walk(&conn)) < workingShare(before.Walk(&conn)) {
				return false
			}
		}
	}
	return true
}

// workingShare counts what works as far as the input shows.
func workingShare(paths []sim.Path) (share float64) {
	for i := range paths {
		if paths[i].TentativeOutcome == report.OK {
			share += paths[i].Share
		}
	}
	return sim.Round(share)
}

// insiders returns a node and a pod on it, and the same of one other node.
func insiders(c *cluster.Cluster, n *cluster.Node, like netip.Addr) []sim.Client {
	var elsewhere []sim.Client
	for _, other := range c.Nodes {
		if other == n || !other.Addr(like).IsValid() {
			continue
		}
		elsewhere = clientsOn(other, like)
		if hasPod := len(elsewhere) > 1; hasPod {
			break
		}
	}
	return append(clientsOn(n, like), elsewhere...)
}

func clientsOn(n *cluster.Node, like netip.Addr) []sim.Client {
	for _, pod := range n.Pods {
		if !pod.HostNetwork && pod.Addr(like).IsValid() {
			return []sim.Client{{Node: n}, sim.PodClient(pod)}
		}
	}
	return []sim.Client{{Node: n}}
}
