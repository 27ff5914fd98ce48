package analyzers

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

var overlayMisaddressed = analysis.Analyzer{
	ID: "overlay-misaddressed",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		inTunnel := pass.Path.Stop != nil && pass.Path.Stop.Tunnel != ""
		// Calico's own rule drops what comes from an address that it does not know as a node's.
		if !inTunnel && !pass.EndedBy(sim.NoTunnelPeer) || pass.EndedByRule() && pass.StopOwner() != platform.Calico {
			return nil
		}
		if diagnostic := wrongCard(pass); diagnostic != nil || pass.MetObstacle() {
			return diagnostic
		}
		switch t := lastCrossing(pass); {
		case t != nil && (t.far == nil || t.far.Down):
			return nil // route-missing says so
		case t == nil:
			diagnostic := analysis.New(report.Error, pass.Path.Stop.Node, describeAt(pass.Path.Stop.Source, pass.Path.Stop.Text))
			diagnostic.Note = analysis.Sentence(pass.Path.Stop.String())
			return diagnostic
		case t.near.Tunnel.Port != t.far.Tunnel.Port || t.near.Tunnel.VNI != t.far.Tunnel.VNI:
			return t.oddOneOut(pass.Cluster)
		default:
			return t.outOfDate(pass.Cluster)
		}
	},
	Describe: func(group *analysis.Group) (string, []string) {
		if group.Variant == "card" {
			return fmt.Sprintf("the tunnel on %s uses another network card's address", group.NodeList()), append(group.Notes(),
				"Tell the network plugin which card to use: --iface for flannel, IP_AUTODETECTION_METHOD for Calico. Then restart its pod there.")
		}
		return fmt.Sprintf("the tunnel on %s does not match its peers", group.NodeList()), group.Notes()
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		if group.Variant == "card" {
			return nil
		}
		return append(suggestOwnCommands("Restart the network plugin's pod, and read its log: it should keep these entries current.")(group), restartPlugin(group))
	},
}

// wrongCard claims an end of the tunnel that is on none of its Node's addresses.
func wrongCard(pass *analysis.Pass) *analysis.Diagnostic {
	if pass.Path.Stop.Tunnel == "" {
		return nil
	}
	outer := pass.Path.Stop.Packet
	for _, n := range pass.Cluster.Nodes {
		for _, l := range pass.Cluster.Host(n).Links() {
			if local := l.Tunnel.Local; (local == outer.Src.Addr() || local == outer.Dst.Addr()) && !slices.Contains(n.Addrs, local) {
				diagnostic := analysis.New(report.Error, n, describeAt(l.Source, fmt.Sprintf("%s: local %s", l.Name, local)))
				diagnostic.Note = fmt.Sprintf("%s on %s uses %s, but the node's address is %s.", l.Name, n.Name, local, n.Addr(local))
				return diagnostic.As("card")
			}
		}
	}
	return nil
}

// crossing is a packet's way through a tunnel, from one node's link to another's.
type crossing struct {
	from, to *cluster.Node
	// far is nil if that node has no such link.
	near, far *rules.Link
	nextHop   netip.Addr
}

// lastCrossing returns the last tunnel that the path entered, or nil.
func lastCrossing(pass *analysis.Pass) *crossing {
	for _, h := range slices.Backward(pass.Path.Hops) {
		near := pass.Cluster.Host(h.Node).Link(h.Out)
		if h.Kind.IsRefusal() || near == nil || !sim.IsTunnel(near) {
			continue
		}
		if to := cmp.Or(pass.Cluster.AddrOwner(h.NextHop).Node, pass.Cluster.BlockOwner(h.NextHop)); to != nil {
			return &crossing{h.Node, to, near, pass.Cluster.Host(to).Link(h.Out), h.NextHop}
		}
		break
	}
	return nil
}

// oddOneOut claims the end whose port and VNI fewer nodes share.
func (t *crossing) oddOneOut(c *cluster.Cluster) *analysis.Diagnostic {
	setup := func(l *rules.Link) string { return fmt.Sprintf("port %d and VNI %d", l.Tunnel.Port, l.Tunnel.VNI) }
	votes := map[string]int{}
	for _, n := range c.Nodes {
		if l := c.Host(n).Link(t.near.Name); l != nil {
			votes[setup(l)]++
		}
	}
	n, odd, usual := t.to, t.far, t.near
	if votes[setup(t.near)] < votes[setup(t.far)] {
		n, odd, usual = t.from, t.near, t.far
	}
	diagnostic := analysis.New(report.Error, n, describeAt(odd.Source, odd.Name+": "+setup(odd)))
	diagnostic.Note = fmt.Sprintf("%s on %s has %s; its peers have %s.", odd.Name, n.Name, setup(odd), setup(usual))
	return diagnostic
}

// outOfDate claims the sender's neighbour or FDB entry for the far end.
func (t *crossing) outOfDate(c *cluster.Cluster) *analysis.Diagnostic {
	link, mac := t.near.Name, t.far.MAC
	addr := cmp.Or(t.far.Tunnel.Local, t.to.Addr(t.nextHop))
	known, _ := c.Host(t.from).TunnelPeer(link, t.nextHop)
	diagnostic := analysis.New(report.Error, t.from)
	diagnostic.Note = fmt.Sprintf("%s on %s has no entry for %s, which is at %s.", link, t.from.Name, t.to.Name, addr)
	if known.Remote.IsValid() {
		diagnostic.Evidence = append(diagnostic.Evidence, describeAt(known.Source, fmt.Sprintf("%s dev %s dst %s", known.MAC, link, known.Remote)))
		diagnostic.Note = fmt.Sprintf("%s on %s takes %s for %s at %s, but it is %s at %s.", link, t.from.Name, t.to.Name, known.MAC, known.Remote, mac, addr)
	}
	// Peers can only believe what a node publishes.
	if published := t.to.Annotation(platform.FlannelBackendData); strings.Contains(published, "VtepMAC") && !strings.Contains(published, mac) {
		diagnostic.Node = t.to
	}
	if known.MAC != mac {
		neighbour := func(mac string) string {
			return line("ip", "neigh", "replace", t.nextHop.String(), "lladdr", mac, "dev", link, "nud", "permanent")
		}
		undo := line("ip", "neigh", "del", t.nextHop.String(), "dev", link)
		if known.MAC != "" {
			undo = neighbour(known.MAC)
		}
		diagnostic.Commands = []analysis.Command{{Node: t.from, Run: neighbour(mac), Undo: undo}}
	}
	entry := func(verb string, dst netip.Addr) string {
		return line("bridge", "fdb", verb, mac, "dev", link, "dst", dst.String(), "self", "permanent")
	}
	fdb := analysis.Command{Node: t.from, Run: entry("replace", addr), Undo: entry("del", addr)}
	if known.MAC == mac && known.Remote.IsValid() {
		fdb.Undo = entry("replace", known.Remote)
	}
	diagnostic.Commands = append(diagnostic.Commands, fdb)
	return diagnostic
}
