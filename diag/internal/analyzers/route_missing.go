package analyzers

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var routeMissing = analysis.Analyzer{
	ID:           "route-missing",
	CheckPath:    checkRouteMissing,
	HoldsFor:     analysis.SameClass,
	Describe:     describeRouteMissing,
	SuggestFixes: suggestRoutes,
}

// checkRouteMissing reports a packet for which a node has no working route. If that is
// because a tunnel is down, the variant is the tunnel's name.
func checkRouteMissing(pass *analysis.Pass) *analysis.Diagnostic {
	c := pass.Cluster
	n, tunnel := deadTunnel(pass)
	if n != nil {
		d := analysis.New(report.Error, n).As(tunnel)
		if link := c.Host(n).Link(tunnel); link != nil {
			d.Evidence = []report.Evidence{paraphrase(link.Source, tunnel+": down")}
		}
		return d
	}
	addr, unrouted := unroutedAddr(pass)
	if !unrouted || missesMadeUpAddress(pass, addr) {
		return nil
	}
	d := pass.BlameStop()
	d.Note = addr.String() // the summary lists the notes as destinations
	if owner := c.BlockOwner(addr); owner != nil {
		d.Note = podsOf + owner.Name
	}
	return d
}

// missesMadeUpAddress reports whether a packet had a route of its own, and was lost
// only because the next hop is not the address that we made up for the pod's node.
func missesMadeUpAddress(pass *analysis.Pass, addr netip.Addr) bool {
	owner := pass.Cluster.BlockOwner(addr)
	if owner == nil || !owner.AddrsArePlaceholders || !pass.EndedBy(sim.Lost) {
		return false
	}
	route := pass.Cluster.Host(pass.Path.Stop.Node).RouteTo(addr, netip.Addr{})
	return route != nil && route.Dst.Bits() > 0
}

func describeRouteMissing(group *analysis.Group) (string, []string) {
	if tunnel := group.Variant; tunnel != "" {
		summary := fmt.Sprintf("the tunnel %s on %s is down or gone, and the routes to other nodes' pods with it", tunnel, group.NodeList())
		return summary, []string{"The network plugin sets it up when its pod starts."}
	}
	c := group.Cluster
	stop := group.First().Pass.Path.Stop
	details := []string{analysis.Sentence(stop.String())}
	out := c.Host(stop.Node).Link(stop.Out)
	if stop.Action == packet.NoNeighbour && out != nil && out.Kind == "bridge" && c.FacesPods(stop.Node, out) {
		details = append(details, "The network of the bridge "+out.Name+" overlaps those pods' addresses: give it another.")
	}
	return fmt.Sprintf("%s no working route to %s", group.NodesDo("has", "have"), listDestinations(group.AllNotes())), details
}

const podsOf = "the pods of "

// listDestinations says "the pods of" once, if all destinations start so.
func listDestinations(notes []string) string {
	var nodes []string
	for _, note := range notes {
		node, isPods := strings.CutPrefix(note, podsOf)
		if !isPods {
			return analysis.List(notes)
		}
		nodes = append(nodes, node)
	}
	return podsOf + analysis.List(nodes)
}

// suggestRoutes adds the missing routes, or restarts the plugin if its tunnel is down.
func suggestRoutes(group *analysis.Group) []analysis.SuggestedFix {
	if group.Variant != "" {
		return []analysis.SuggestedFix{fixByRestartingPlugin(group)}
	}
	const persist = "Restart the network plugin's pod on the node, and read its log: it should write this route."
	return fixForEach(group, persist, func(d *analysis.Diagnostic) []analysis.Command {
		addr, _ := unroutedAddr(d.Pass)
		return []analysis.Command{addRoute(group.Cluster, d.Node, addr)}
	})
}

// deadTunnel returns a node on the path that has no working end for the tunnel
// by which a peer sends to it, and that link's name.
func deadTunnel(pass *analysis.Pass) (*cluster.Node, string) {
	c := pass.Cluster
	entered := lastCrossing(pass)
	if pass.EndedBy(sim.TunnelUnclaimed) && entered != nil && entered.farEndIsDown() {
		return entered.to, entered.near.Name
	}
	// A node loses its routes with its tunnel. The peer's route back shows which link is missing.
	addr, unrouted := unroutedAddr(pass)
	peer := c.BlockOwner(addr)
	if !unrouted || peer == nil || len(pass.Path.Stop.Node.Blocks) == 0 {
		return nil, ""
	}
	n := pass.Path.Stop.Node
	routeBack := c.Host(peer).RouteTo(n.Blocks[0].Addr(), netip.Addr{})
	if routeBack == nil {
		return nil, ""
	}
	name := routeBack.Hops[0].Link
	theirs, ours := c.Host(peer).Link(name), c.Host(n).Link(name)
	oursIsDown := ours == nil || ours.Down
	if theirs != nil && theirs.Kind == "vxlan" && oursIsDown {
		return n, theirs.Name
	}
	return nil, ""
}

// unroutedAddr returns the address for which the path's last node lacks a route.
func unroutedAddr(pass *analysis.Pass) (netip.Addr, bool) {
	c := pass.Cluster
	stop := pass.Path.Stop
	if stop == nil || stop.Node == nil || stop.Tunnel != "" {
		return netip.Addr{}, false
	}
	src, dst := stop.Packet.Src.Addr(), stop.Packet.Dst.Addr()
	onAnotherNode := func(addr netip.Addr) bool {
		owner := c.BlockOwner(addr)
		return owner != nil && owner != stop.Node
	}
	switch {
	case failedReversePath(pass):
		routeBack := c.Host(stop.Node).RouteTo(src, netip.Addr{})
		hasPodRoute := routeBack != nil && c.PodRange(routeBack.Dst.Addr()).IsValid()
		return src, onAnotherNode(src) && !hasPodRoute
	case pass.EndedBy(packet.NoRoute, packet.LinkDown):
		return dst, true
	case pass.EndedBy(sim.Lost, packet.Looped):
		return dst, c.PodRange(dst).IsValid()
	}
	return dst, pass.EndedBy(packet.NoNeighbour) && onAnotherNode(dst)
}

// addRoute returns the command that gives a node a route to a pod's address and the
// block around it. The command is empty if there is no telling where the route should lead.
func addRoute(c *cluster.Cluster, n *cluster.Node, addr netip.Addr) analysis.Command {
	peer := c.BlockOwner(addr)
	uplink, _ := c.Uplink(n, addr)
	if peer == nil || uplink == nil {
		return analysis.Command{}
	}
	dst := netip.PrefixFrom(addr, addr.BitLen())
	for _, block := range peer.Blocks {
		if block.Contains(addr) {
			dst = block
		}
	}
	nextHop := nextHopInTunnel(c, n, peer, addr)
	pod := c.PodAt(addr)
	switch {
	case peer == n && pod != nil:
		nextHop = []string{"dev", pod.Link}
	case nextHop == nil && peer.AddrsArePlaceholders:
		return analysis.Command{}
	case nextHop == nil:
		nextHop = []string{"via", peer.Addr(addr).String(), "dev", uplink.Name}
	}
	run := shellLine(append([]string{"ip", "route", "replace", dst.String()}, nextHop...)...)
	return analysis.Command{Node: n, Run: run, Undo: change.RestoreRoute(c.Host(n), dst)}
}

// nextHopInTunnel returns the arguments of ip route that lead to a peer's pod through a tunnel that both nodes have, or nil.
func nextHopInTunnel(c *cluster.Cluster, n, peer *cluster.Node, pod netip.Addr) (args []string) {
	for _, link := range c.Host(n).Links() {
		theirs := c.Host(peer).Link(link.Name)
		if theirs == nil || !cluster.IsTunnel(link) || link.Down {
			continue
		}
		for _, address := range theirs.Addresses {
			switch {
			case link.Kind == "vxlan" && c.PodRange(address.Addr()) == c.PodRange(pod):
				args = []string{"via", address.Addr().String(), "dev", link.Name, "onlink"}
			case link.Kind == "ipip":
				args = []string{"via", peer.Addr(pod).String(), "dev", link.Name, "onlink"}
			}
		}
	}
	return args
}
