package exposure

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file decides whether something seems to close a port.

// barrier is something that an owner would expect to keep a client out.
type barrier struct {
	name     string
	evidence report.Evidence
}

// bypass is a barrier, and a client that it does not keep out.
type bypass struct {
	*barrier
	client netip.Addr
}

// outsideSourceRanges returns a Service's loadBalancerSourceRanges if they exclude
// the client, which dials an address to which they do not apply.
func outsideSourceRanges(c *cluster.Cluster, conn *sim.Connection) *barrier {
	if kind := conn.Frontend.Kind; kind != cluster.NodePort && kind != cluster.ExternalIP {
		return nil
	}
	s := conn.Frontend.Port.Service
	if s.Type != corev1.ServiceTypeLoadBalancer || admits(s, conn.From.Addr) {
		return nil
	}
	text := report.SourceRanges + ": " + joinNetworks(s.SourceRanges)
	return &barrier{report.SourceRanges, report.Evidence{File: c.Objects.Sources[s.Object].File, Text: text}}
}

// admits reports whether a Service's loadBalancerSourceRanges, if it has any, include a client.
func admits(s *cluster.Service, client netip.Addr) bool {
	return len(s.SourceRanges) == 0 || covers(s.SourceRanges, client)
}

func covers(networks []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(addr) })
}

// firewall tells what a node would do with a connection if no rule DNATed it.
type firewall struct {
	cluster *cluster.Cluster
	node    *cluster.Node
	// host is the node's, without the tables that publish ports.
	host    *rules.Host
	session rules.Session
	guide   fixedGuide
	// barriers has one for each rule met so far. It is nil for a rule that is no firewall's.
	barriers map[packet.Place]*barrier
}

func newFirewall(c *cluster.Cluster, n *cluster.Node) *firewall {
	// A port that firewalld or the administrator's own nft table forwards is meant to be open, so those tables stay.
	publishesPorts := func(table packet.Place) bool {
		owner := platform.OwnerOfChain(table)
		isAddOns := owner != nil && owner != platform.Firewalld && owner != platform.UFW
		return table.Table == "nat" || isAddOns
	}
	return &firewall{cluster: c, node: n, host: c.Host(n).WithoutTables(publishesPorts), barriers: map[packet.Place]*barrier{}}
}

// stops returns the rule that would stop a connection on its way to a program on the node, or nil.
func (f *firewall) stops(conn *sim.Connection) *barrier {
	addr := conn.To.Addr()
	if f.cluster.AddrOwner(addr).Node != f.node {
		addr = f.node.Addr(addr)
	}
	request := packet.Packet{Kind: packet.Request, Flow: packet.Flow{
		Protocol: conn.Protocol,
		Src:      netip.AddrPortFrom(conn.From.Addr, sim.ClientPort),
		Dst:      netip.AddrPortFrom(addr, conn.To.Port()),
	}}
	found := f.receive(request, false)
	if found != nil && f.guide.asked && f.receive(request, true) == nil {
		return nil // it depends on something that is not known
	}
	return found
}

func (f *firewall) receive(request packet.Packet, answer bool) *barrier {
	f.guide = fixedGuide{answer: answer}
	f.session.Start(f.host, &f.guide)
	fate := f.session.Receive(request, f.linkOf(request.Dst.Addr()))
	stop := &fate.Stop
	byRule := stop.Action == packet.Dropped || stop.Action == packet.Rejected
	if fate.End != rules.Stopped || !byRule || stop.Hook != packet.Input {
		return nil
	}
	found, known := f.barriers[stop.Place]
	if !known {
		found = f.name(*stop)
		f.barriers[stop.Place] = found
	}
	return found
}

// linkOf returns the link on which packets for one of the node's addresses arrive.
func (f *firewall) linkOf(addr netip.Addr) string {
	l := f.host.Link(f.cluster.AddrOwner(addr).Link)
	if l == nil || l.Kind == "dummy" || l.Name == "lo" {
		l, _ = f.cluster.Uplink(f.node, addr)
	}
	if l == nil {
		return ""
	}
	return l.Name
}

func (f *firewall) name(stop packet.Step) *barrier {
	switch owner := platform.OwnerOfRule(f.host, stop); owner {
	case platform.KubeProxy:
		return nil // it refuses what its own NAT rules have left
	case platform.UFW, platform.Firewalld:
		return &barrier{owner.Name, sim.Quote(stop)}
	}
	return &barrier{sim.Where(stop), sim.Quote(stop)}
}

// fixedGuide is a packet.Guide that gives one answer to every open question.
type fixedGuide struct{ answer, asked bool }

func (g *fixedGuide) Chance(float64) bool {
	g.asked = true
	return g.answer
}

func (g *fixedGuide) Guess(ways int, _ packet.Doubt) int {
	g.asked = true
	if g.answer {
		return ways - 1
	}
	return 0
}

func (*fixedGuide) Queue(packet.Step) packet.Action { return packet.Undecided }
func (*fixedGuide) Lifted(packet.Step) bool         { return false }
func (*fixedGuide) Recording() bool                 { return false }
func (*fixedGuide) Record(packet.Step)              {}
func (*fixedGuide) Assume(string)                   {}
