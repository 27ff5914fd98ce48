package analyzers

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file tests the tunnel of a data plane such as Cilium. What goes into it is not
// simulated, but its outer packets pass the nodes' rules like any others.

// findBlockedTunnels sends an outer packet to each node from the one before it, and reports the rules that stop it.
func findBlockedTunnels(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	nodes := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return dataplaneTunnel(c, n) == nil })
	if len(nodes) < 2 {
		return nil
	}
	for i, from := range nodes {
		pass := sendOuterPacket(c, from, nodes[(i+1)%len(nodes)])
		if pass == nil {
			continue
		}
		for _, port := range scope.Ports {
			if crossesTunnelOf(pass.Path.Stop.Node, port, scope.Entries) {
				d := pass.BlameStop().As("outer " + pass.StopOwner().String())
				d.Pass, d.Port = pass, port
				found = append(found, d)
			}
		}
	}
	return found
}

// dataplaneTunnel returns the link by which a node's data plane sends to other nodes unencrypted, or nil.
func dataplaneTunnel(c *cluster.Cluster, n *cluster.Node) *rules.Link {
	state := c.State(n)
	exists := func(name string) bool { return state.Own.Link(name) != nil }
	if state.Dataplane == nil || n.ExcludedReason != "" || slices.ContainsFunc(state.Dataplane.Encrypts, exists) {
		return nil
	}
	i := slices.IndexFunc(state.Dataplane.Tunnels, exists)
	if i < 0 {
		return nil
	}
	return state.Own.Link(state.Dataplane.Tunnels[i])
}

// crossesTunnelOf reports whether some connection to a port goes between a node and another.
func crossesTunnelOf(n *cluster.Node, port *cluster.Port, entries []*cluster.Node) bool {
	isEntry := slices.Contains(entries, n)
	hasOtherEntry := len(entries) > 1 || !isEntry
	return slices.ContainsFunc(port.Endpoints, func(e cluster.Endpoint) bool {
		if !e.Ready || e.Pod == nil || e.Pod.HostNetwork {
			return false
		}
		if e.Node == n {
			return hasOtherEntry
		}
		return isEntry
	})
}

// sendOuterPacket returns the way of a tunnel's packet if a rule is certain to stop it, and otherwise nil.
func sendOuterPacket(c *cluster.Cluster, from, to *cluster.Node) *analysis.Pass {
	tunnel := dataplaneTunnel(c, to)
	dst := netip.AddrPortFrom(to.Addrs[0], cmp.Or(tunnel.Tunnel.Port, platform.UsualLink(tunnel.Name).Setup.Port))
	uplink, _ := c.Uplink(to, dst.Addr())
	src := from.Addr(dst.Addr())
	if uplink == nil || !src.IsValid() {
		return nil
	}
	outer := packet.Packet{Flow: packet.Flow{Protocol: packet.UDP, Src: netip.AddrPortFrom(src, sim.ClientPort), Dst: dst}}
	var guide plainGuide
	var session rules.Session
	at := from
	session.Start(c.State(at).Own, &guide)
	fate := session.Send(outer)
	if fate.End != rules.Stopped || guide.forked {
		at, guide = to, plainGuide{}
		session.Start(c.State(at).Own, &guide)
		fate = session.Receive(outer, uplink.Name)
	}
	stop := &sim.Stop{Node: at, Step: fate.Stop, Tunnel: strings.ToUpper(tunnel.Kind)}
	hop := sim.Hop{Node: at, Packet: outer, Tunnel: stop.Tunnel, In: uplink.Name, Steps: guide.steps}
	pass := &analysis.Pass{
		Cluster: c,
		Conn:    &sim.Connection{From: sim.Client{Node: from}, To: dst, Protocol: packet.UDP},
		Path:    &sim.Path{Share: 1, Outcome: report.Timeout, TentativeOutcome: report.Timeout, Stop: stop, Hops: []sim.Hop{hop}},
	}
	rulesAreShown := c.RuleGaps(at, src)&cluster.FilterUnknown == 0
	if fate.End != rules.Stopped || !pass.EndedByRule() || guide.forked || !rulesAreShown {
		return nil
	}
	return pass
}

// plainGuide follows one branch through a host, and notes whether there were others.
type plainGuide struct {
	steps  []packet.Step
	forked bool
}

func (g *plainGuide) Chance(float64) bool {
	g.forked = true
	return false
}

func (g *plainGuide) Guess(int, packet.Doubt) int {
	g.forked = true
	return 0
}

func (g *plainGuide) Assume(string)                   {}
func (g *plainGuide) Lifted(packet.Step) bool         { return false }
func (g *plainGuide) Queue(packet.Step) packet.Action { return packet.Undecided }
func (g *plainGuide) Recording() bool                 { return true }
func (g *plainGuide) Record(step packet.Step)         { g.steps = append(g.steps, step) }
