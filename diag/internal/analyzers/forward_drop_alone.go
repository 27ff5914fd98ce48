package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// forwardDropAlone is forward-drop for an input that shows a node's rules and no pod to connect to.
// It makes up the packet that another node would pass on, so it is only a suspicion.
var forwardDropAlone = analysis.Analyzer{
	ID:           "forward-drop",
	CheckCluster: checkForwardingAlone,
	Describe:     describeForwardDropAlone,
}

// maxGuesses bounds how many networks, and how many links, are tried as the pods'.
const maxGuesses = 12

// usualPodNetwork is tried besides the networks that rules name.
var usualPodNetwork = netip.MustParsePrefix("10.244.0.0/16")

// checkForwardingAlone reports the nodes that drop a forwarded connection, whichever
// of the links and networks in their rules are the pods'. The variant is the chain.
func checkForwardingAlone(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	if !lacksPodsToDial(scope) || hasOneNode(c) {
		return nil
	}
	for _, n := range scope.Entries {
		state := c.State(n)
		isANode := n.Object != nil || platform.KubeProxy.OnHost(state.Own)
		if !isANode || !state.Own.Shows(false).Filter || state.Dataplane != nil {
			continue
		}
		stop, dropsAll := dropsAllForwarded(state.Own)
		if dropsAll {
			found = append(found, analysis.New(report.Warning, n, sim.Quote(stop)).As(sim.Where(stop)).AsSuspicion())
		}
	}
	return found
}

// lacksPodsToDial reports whether there may be backends, and the input shows none.
func lacksPodsToDial(scope *analysis.Scope) bool {
	if len(scope.Ports) == 0 {
		return scope.Empty && !scope.Cluster.Lists("Service", scope.Namespace)
	}
	return !slices.ContainsFunc(scope.Ports, func(port *cluster.Port) bool {
		return port.Service.EndpointsKnown || len(port.Endpoints) > 0
	})
}

// dropsAllForwarded returns the catch-all that stops a new connection between two pods, if one does so on every guess.
func dropsAllForwarded(h *rules.Host) (stop packet.Step, dropsAll bool) {
	networks := slices.DeleteFunc(h.NetworksInRules(), func(network netip.Prefix) bool {
		return !network.Addr().Is4() || !network.Addr().IsGlobalUnicast() || network.Bits() > 29
	})
	links := slices.DeleteFunc(h.LinkNamesInRules(), func(name string) bool {
		return name == "lo" || slices.Contains(platform.Docker.Links, platform.UsualLink(name))
	})
	if len(networks) > maxGuesses || len(links) > maxGuesses {
		return stop, false
	}
	for _, network := range append(networks, usualPodNetwork) {
		for _, in := range slices.Concat(links, []string{"other-node"}) {
			for _, out := range slices.Concat(links, []string{"pods"}) {
				fate, certain := forward(h, network, in, out)
				stop = fate.Stop
				if !certain || fate.End != rules.Stopped || stop.Hook != packet.Forward || !stop.CatchAll {
					return stop, false
				}
			}
		}
	}
	return stop, true
}

// forward sends a connection's first packet from one address of a network to another, in by one link and out by another.
func forward(h *rules.Host, network netip.Prefix, in, out string) (fate *rules.Fate, certain bool) {
	src := network.Masked().Addr().Next().Next()
	dst := src.Next()
	route := func(addr netip.Addr, link string) rules.Route {
		return rules.NewRoute(netip.PrefixFrom(addr, addr.BitLen()), netip.Addr{}, link)
	}
	links := slices.CompactFunc([]rules.Link{{Name: in}, {Name: out}}, func(a, b rules.Link) bool { return a.Name == b.Name })
	var session rules.Session
	guide := &strictGuide{}
	session.Start(h.WithNetwork(links, []rules.Route{route(src, in), route(dst, out)}), guide)
	flow := packet.Flow{Protocol: packet.TCP, Src: netip.AddrPortFrom(src, sim.ClientPort), Dst: netip.AddrPortFrom(dst, 8080)}
	fate = session.Receive(packet.Packet{Flow: flow, Kind: packet.Request}, in)
	return fate, !guide.hadChoice
}

// strictGuide follows one branch, and notes whether there was another.
type strictGuide struct{ hadChoice bool }

func (g *strictGuide) Chance(float64) bool {
	g.hadChoice = true
	return false
}

func (g *strictGuide) Guess(int, packet.Doubt) int {
	g.hadChoice = true
	return 0
}

func (*strictGuide) Assume(string)                   {}
func (*strictGuide) Lifted(packet.Step) bool         { return false }
func (*strictGuide) Queue(packet.Step) packet.Action { return packet.Undecided }
func (*strictGuide) Recording() bool                 { return false }
func (*strictGuide) Record(packet.Step)              {}

func describeForwardDropAlone(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("%s what another node passes on to a pod, in %s", group.NodesDo("stops", "stop"), group.Variant)
	return summary, []string{"Nothing there accepts a new connection for the pod network. kube-proxy accepts only what it has marked, " +
		"and a mark does not leave its node. A node port then works only on the node that runs the pod."}
}
