package cause

import (
	"fmt"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var routeMissing = Analyzer{
	ID:    "route-missing",
	Title: "A node has no working route to a pod, or back to the client",
	Explanation: `Every node needs a route to every other node's pods: through a tunnel, or straight to that node's address. Without one, the packet follows the default route to a gateway that knows no pod address. With strict ´rp_filter´, packets from those pods are discarded as well.

The network plugin's agent writes these routes, or BGP does for Calico and kube-router. The fix copies the route from one that works; it lasts only until the agent rewrites them, so find out why the agent left it out.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if n, link := pass.deadTunnel(); n != nil {
			diagnostic := newDiagnostic(report.Error, n).as(link)
			if l := pass.Host(n).Link(link); l != nil {
				diagnostic.Evidence = append(diagnostic.Evidence, describeAt(l.Source, link+": down"))
			}
			return diagnostic
		}
		addr, unrouted := pass.unrouted()
		if !unrouted {
			return nil
		}
		diagnostic := pass.blameStop()
		if diagnostic.Note = addr.String(); pass.BlockOwner(addr) != nil {
			diagnostic.Note = "the pods of " + pass.BlockOwner(addr).Name
		}
		return diagnostic
	},
	Describe: func(group *Group) (string, []string) {
		if group.Variant != "" {
			return fmt.Sprintf("the tunnel %s on %s is down or gone, and the routes to other nodes' pods with it", group.Variant, group.nodes()),
				[]string{"The network plugin sets it up when its pod starts."}
		}
		s := group.First().Stop
		details := []string{sentence(s.String())}
		if l := group.Host(s.Node).Link(s.Out); s.Action == packet.NoNeighbour && l != nil && l.Kind == "bridge" && group.FacesPods(s.Node, l) {
			details = append(details, "The network of the bridge "+l.Name+" overlaps those pods' addresses: give it another.")
		}
		return fmt.Sprintf("%s no working route to %s", group.nodesDo("has", "have"), list(group.allNotes())), details
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		if group.Variant != "" {
			return []SuggestedFix{restartPlugin(group)}
		}
		return group.each("Restart the network plugin's pod on the node, and read its log: it should write this route.", func(diagnostic *Diagnostic) []Command {
			addr, _ := diagnostic.unrouted()
			return []Command{addRoute(group.Cluster, diagnostic.Node, addr)}
		})
	},
}

// deadTunnel returns a node on the path that has no working end for the tunnel
// by which a peer sends to it, and that link's name.
func (pass *Pass) deadTunnel() (*cluster.Node, string) {
	if t := pass.lastCrossing(); pass.endedBy(sim.TunnelUnclaimed) && t != nil && (t.far == nil || t.far.Down) {
		return t.to, t.near.Name
	}
	addr, unrouted := pass.unrouted()
	peer := pass.BlockOwner(addr)
	if !unrouted || peer == nil || len(pass.Stop.Node.Blocks) == 0 {
		return nil, ""
	}
	n := pass.Stop.Node
	if back := pass.Host(peer).RouteTo(n.Blocks[0].Addr(), netip.Addr{}); back != nil {
		theirs, ours := pass.Host(peer).Link(back.Hops[0].Link), pass.Host(n).Link(back.Hops[0].Link)
		if theirs != nil && theirs.Kind == "vxlan" && (ours == nil || ours.Down) {
			return n, theirs.Name
		}
	}
	return nil, ""
}

// unrouted returns the address for which the path's last node lacks a route.
func (pass *Pass) unrouted() (netip.Addr, bool) {
	if pass.Stop == nil || pass.Stop.Node == nil || pass.Stop.Tunnel != "" {
		return netip.Addr{}, false
	}
	n, src, dst := pass.Stop.Node, pass.Stop.Packet.Src.Addr(), pass.Stop.Packet.Dst.Addr()
	elsewhere := func(addr netip.Addr) bool { return pass.BlockOwner(addr) != nil && pass.BlockOwner(addr) != n }
	switch {
	case pass.failedReversePath():
		r := pass.Host(n).RouteTo(src, netip.Addr{})
		return src, elsewhere(src) && (r == nil || !pass.PodRange(r.Dst.Addr()).IsValid())
	case pass.endedBy(packet.NoRoute, packet.LinkDown):
		return dst, true
	case pass.endedBy(sim.Lost, packet.Looped):
		return dst, pass.PodRange(dst).IsValid()
	}
	return dst, pass.endedBy(packet.NoNeighbour) && elsewhere(dst)
}

// addRoute returns the command that routes another node's pods as the node
// routes the others: through its tunnel if it has one, or else directly.
func addRoute(c *cluster.Cluster, n *cluster.Node, addr netip.Addr) Command {
	peer, h := c.BlockOwner(addr), c.Host(n)
	uplink, _ := c.Uplink(n, addr)
	if peer == nil || uplink == nil {
		return Command{}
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
	return Command{Node: n, Run: line(append([]string{"ip", "route", "replace", block.String()}, via...)...), Undo: change.RestoreRoute(h, block)}
}
