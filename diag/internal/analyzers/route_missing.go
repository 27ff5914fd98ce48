package analyzers

import (
	"fmt"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var routeMissing = analysis.Analyzer{
	ID: "route-missing",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if n, link := deadTunnel(pass); n != nil {
			diagnostic := analysis.New(report.Error, n).As(link)
			if l := pass.Cluster.Host(n).Link(link); l != nil {
				diagnostic.Evidence = append(diagnostic.Evidence, describeAt(l.Source, link+": down"))
			}
			return diagnostic
		}
		addr, unrouted := unroutedAddr(pass)
		if !unrouted {
			return nil
		}
		diagnostic := pass.BlameStop()
		if diagnostic.Note = addr.String(); pass.Cluster.BlockOwner(addr) != nil {
			diagnostic.Note = "the pods of " + pass.Cluster.BlockOwner(addr).Name
		}
		return diagnostic
	},
	Describe: func(group *analysis.Group) (string, []string) {
		if group.Variant != "" {
			return fmt.Sprintf("the tunnel %s on %s is down or gone, and the routes to other nodes' pods with it", group.Variant, group.NodeList()),
				[]string{"The network plugin sets it up when its pod starts."}
		}
		s := group.First().Pass.Path.Stop
		details := []string{analysis.Sentence(s.String())}
		if l := group.Cluster.Host(s.Node).Link(s.Out); s.Action == packet.NoNeighbour && l != nil && l.Kind == "bridge" && group.Cluster.FacesPods(s.Node, l) {
			details = append(details, "The network of the bridge "+l.Name+" overlaps those pods' addresses: give it another.")
		}
		return fmt.Sprintf("%s no working route to %s", group.NodesDo("has", "have"), analysis.List(group.AllNotes())), details
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		if group.Variant != "" {
			return []analysis.SuggestedFix{restartPlugin(group)}
		}
		return fixForEach(group, "Restart the network plugin's pod on the node, and read its log: it should write this route.", func(diagnostic *analysis.Diagnostic) []analysis.Command {
			addr, _ := unroutedAddr(diagnostic.Pass)
			return []analysis.Command{addRoute(group.Cluster, diagnostic.Node, addr)}
		})
	},
}

// deadTunnel returns a node on the path that has no working end for the tunnel
// by which a peer sends to it, and that link's name.
func deadTunnel(pass *analysis.Pass) (*cluster.Node, string) {
	if t := lastCrossing(pass); pass.EndedBy(sim.TunnelUnclaimed) && t != nil && (t.far == nil || t.far.Down) {
		return t.to, t.near.Name
	}
	addr, unrouted := unroutedAddr(pass)
	peer := pass.Cluster.BlockOwner(addr)
	if !unrouted || peer == nil || len(pass.Path.Stop.Node.Blocks) == 0 {
		return nil, ""
	}
	n := pass.Path.Stop.Node
	if back := pass.Cluster.Host(peer).RouteTo(n.Blocks[0].Addr(), netip.Addr{}); back != nil {
		theirs, ours := pass.Cluster.Host(peer).Link(back.Hops[0].Link), pass.Cluster.Host(n).Link(back.Hops[0].Link)
		if theirs != nil && theirs.Kind == "vxlan" && (ours == nil || ours.Down) {
			return n, theirs.Name
		}
	}
	return nil, ""
}

// unroutedAddr returns the address for which the path's last node lacks a route.
func unroutedAddr(pass *analysis.Pass) (netip.Addr, bool) {
	if pass.Path.Stop == nil || pass.Path.Stop.Node == nil || pass.Path.Stop.Tunnel != "" {
		return netip.Addr{}, false
	}
	n, src, dst := pass.Path.Stop.Node, pass.Path.Stop.Packet.Src.Addr(), pass.Path.Stop.Packet.Dst.Addr()
	elsewhere := func(addr netip.Addr) bool {
		return pass.Cluster.BlockOwner(addr) != nil && pass.Cluster.BlockOwner(addr) != n
	}
	switch {
	case failedReversePath(pass):
		r := pass.Cluster.Host(n).RouteTo(src, netip.Addr{})
		return src, elsewhere(src) && (r == nil || !pass.Cluster.PodRange(r.Dst.Addr()).IsValid())
	case pass.EndedBy(packet.NoRoute, packet.LinkDown):
		return dst, true
	case pass.EndedBy(sim.Lost, packet.Looped):
		return dst, pass.Cluster.PodRange(dst).IsValid()
	}
	return dst, pass.EndedBy(packet.NoNeighbour) && elsewhere(dst)
}

// addRoute returns the command that routes another node's pods as the node
// routes the others: through its tunnel if it has one, or else directly.
func addRoute(c *cluster.Cluster, n *cluster.Node, addr netip.Addr) analysis.Command {
	peer, h := c.BlockOwner(addr), c.Host(n)
	uplink, _ := c.Uplink(n, addr)
	if peer == nil || uplink == nil {
		return analysis.Command{}
	}
	block, via := netip.PrefixFrom(addr, addr.BitLen()), []string{"via", peer.Addr(addr).String(), "dev", uplink.Name}
	for _, b := range peer.Blocks {
		if b.Contains(addr) {
			block = b
		}
	}
	for _, l := range h.Links() {
		theirs := c.Host(peer).Link(l.Name)
		for i := 0; theirs != nil && sim.IsTunnel(l) && !l.Down && i < len(theirs.Addresses); i++ {
			if hop := theirs.Addresses[i].Addr(); c.PodRange(hop) == c.PodRange(addr) && l.Kind == "vxlan" {
				via = []string{"via", hop.String(), "dev", l.Name, "onlink"}
			} else if l.Kind == "ipip" {
				via = []string{"via", peer.Addr(addr).String(), "dev", l.Name, "onlink"}
			}
		}
	}
	if own := c.PodAt(addr); peer == n && own != nil {
		via = []string{"dev", own.Link}
	}
	return analysis.Command{Node: n, Run: line(append([]string{"ip", "route", "replace", block.String()}, via...)...), Undo: change.RestoreRoute(h, block)}
}
