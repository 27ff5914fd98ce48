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
	ID:           "overlay-misaddressed",
	CheckPath:    checkOverlayMisaddressed,
	Describe:     describeOverlayMisaddressed,
	SuggestFixes: suggestTunnelFixes,
}

// wrongCard is the variant of overlayMisaddressed for a tunnel on the wrong network card.
const wrongCard = "card"

// checkOverlayMisaddressed reports a packet that was lost because the two ends of a tunnel disagree.
func checkOverlayMisaddressed(pass *analysis.Pass) *analysis.Diagnostic {
	stop := pass.Path.Stop
	inTunnel := stop != nil && stop.Tunnel != ""
	if !inTunnel && !pass.EndedBy(sim.NoTunnelPeer) {
		return nil
	}
	// Of rules, only Calico's count here: it drops what comes from an address that it does not know as a node's.
	if pass.EndedByRule() && pass.StopOwner() != platform.Calico {
		return nil
	}
	d := checkTunnelAddresses(pass)
	if d != nil || pass.MetObstacle() {
		return d
	}
	tunnel := lastCrossing(pass)
	switch {
	case tunnel == nil:
		d = analysis.New(report.Error, stop.Node, paraphrase(stop.Source, stop.Text))
		d.Note = analysis.Sentence(stop.String())
		return d
	case tunnel.farEndIsDown():
		return nil // routeMissing reports that
	case tunnel.near.Tunnel.Port != tunnel.far.Tunnel.Port || tunnel.near.Tunnel.VNI != tunnel.far.Tunnel.VNI:
		return tunnel.blameRarerSettings(pass.Cluster)
	}
	return tunnel.blamePeerEntries(pass.Cluster)
}

func describeOverlayMisaddressed(group *analysis.Group) (string, []string) {
	if group.Variant != wrongCard {
		return fmt.Sprintf("the tunnel on %s does not match its peers", group.NodeList()), group.Notes()
	}
	const advice = "Tell the network plugin which card to use: --iface for flannel, IP_AUTODETECTION_METHOD for Calico. " +
		"Then restart its pod there."
	return fmt.Sprintf("the tunnel on %s uses another network card's address", group.NodeList()), append(group.Notes(), advice)
}

// suggestTunnelFixes corrects the entries by hand, or else restarts the plugin. Neither changes the card.
func suggestTunnelFixes(group *analysis.Group) []analysis.SuggestedFix {
	if group.Variant == wrongCard {
		return nil
	}
	byHand := suggestOwnCommands("Restart the network plugin's pod, and read its log: it should keep these entries current.")
	return append(byHand(group), fixByRestartingPlugin(group))
}

// checkTunnelAddresses reports an end of the tunnel whose address is none of its Node's.
func checkTunnelAddresses(pass *analysis.Pass) *analysis.Diagnostic {
	if pass.Path.Stop.Tunnel == "" {
		return nil
	}
	outer := pass.Path.Stop.Packet
	for _, n := range pass.Cluster.Nodes {
		for _, link := range pass.Cluster.Host(n).Links() {
			local := link.Tunnel.Local
			isEnd := local == outer.Src.Addr() || local == outer.Dst.Addr()
			if isEnd && !slices.Contains(n.Addrs, local) {
				d := analysis.New(report.Error, n, paraphrase(link.Source, fmt.Sprintf("%s: local %s", link.Name, local)))
				d.Note = fmt.Sprintf("%s on %s uses %s, but the node's address is %s.", link.Name, n.Name, local, n.Addr(local))
				return d.As(wrongCard)
			}
		}
	}
	return nil
}

// crossing is a packet's way through a tunnel, from one node's link to another's.
type crossing struct {
	from, to *cluster.Node
	// near and far are the links on from and to. far is nil if that node has no such link.
	near, far *rules.Link
	nextHop   netip.Addr
}

// lastCrossing returns the last tunnel that the path entered. It returns nil if
// there is none, or if the next hop is no node's.
func lastCrossing(pass *analysis.Pass) *crossing {
	c := pass.Cluster
	for _, hop := range slices.Backward(pass.Path.Hops) {
		near := c.Host(hop.Node).Link(hop.Out)
		if hop.Kind.IsRefusal() || near == nil || !cluster.IsTunnel(near) {
			continue
		}
		to := cmp.Or(c.AddrOwner(hop.NextHop).Node, c.BlockOwner(hop.NextHop))
		if to == nil {
			return nil
		}
		return &crossing{from: hop.Node, to: to, near: near, far: c.Host(to).Link(hop.Out), nextHop: hop.NextHop}
	}
	return nil
}

// farEndIsDown reports whether the receiving node's link is down or gone.
func (t *crossing) farEndIsDown() bool { return t.far == nil || t.far.Down }

// blameRarerSettings reports the end whose port and VNI fewer nodes share.
func (t *crossing) blameRarerSettings(c *cluster.Cluster) *analysis.Diagnostic {
	settings := func(link *rules.Link) string {
		return fmt.Sprintf("port %d and VNI %d", link.Tunnel.Port, link.Tunnel.VNI)
	}
	nodesWith := map[string]int{}
	for _, n := range c.Nodes {
		if link := c.Host(n).Link(t.near.Name); link != nil {
			nodesWith[settings(link)]++
		}
	}
	blamed := t.to
	rare, usual := t.far, t.near
	if nodesWith[settings(t.near)] < nodesWith[settings(t.far)] {
		blamed = t.from
		rare, usual = usual, rare
	}
	d := analysis.New(report.Error, blamed, paraphrase(rare.Source, rare.Name+": "+settings(rare)))
	d.Note = fmt.Sprintf("%s on %s has %s; its peers have %s.", rare.Name, blamed.Name, settings(rare), settings(usual))
	return d
}

// farAddr returns the address at which the far end takes outer packets.
func (t *crossing) farAddr() netip.Addr { return cmp.Or(t.far.Tunnel.Local, t.to.Addr(t.nextHop)) }

// blamePeerEntries reports the sender's neighbour or FDB entry for the far end as missing or out of date.
func (t *crossing) blamePeerEntries(c *cluster.Cluster) *analysis.Diagnostic {
	link := t.near.Name
	entry, _ := c.Host(t.from).TunnelPeer(link, t.nextHop)
	d := analysis.New(report.Error, t.from)
	if entry.Remote.IsValid() {
		d.Evidence = []report.Evidence{paraphrase(entry.Source, fmt.Sprintf("%s dev %s dst %s", entry.MAC, link, entry.Remote))}
		d.Note = fmt.Sprintf("%s on %s takes %s for %s at %s, but it is %s at %s.",
			link, t.from.Name, t.to.Name, entry.MAC, entry.Remote, t.far.MAC, t.farAddr())
	} else {
		d.Note = fmt.Sprintf("%s on %s has no entry for %s, which is at %s.", link, t.from.Name, t.to.Name, t.farAddr())
	}
	// flannel fills these entries from the far Node's annotation. If that is wrong, the fault is that node's.
	published := t.to.Annotation(platform.FlannelBackendData)
	if strings.Contains(published, "VtepMAC") && !strings.Contains(published, t.far.MAC) {
		d.Node = t.to
	}
	if entry.MAC != t.far.MAC {
		d.Commands = append(d.Commands, t.replaceNeighbour(entry))
	}
	d.Commands = append(d.Commands, t.replaceFDBEntry(entry))
	return d
}

// replaceNeighbour returns the command that gives the next hop the far end's MAC address.
func (t *crossing) replaceNeighbour(old rules.TunnelPeer) analysis.Command {
	replace := func(mac string) string {
		return shellLine("ip", "neigh", "replace", t.nextHop.String(), "lladdr", mac, "dev", t.near.Name, "nud", "permanent")
	}
	undo := shellLine("ip", "neigh", "del", t.nextHop.String(), "dev", t.near.Name)
	if old.MAC != "" {
		undo = replace(old.MAC)
	}
	return analysis.Command{Node: t.from, Run: replace(t.far.MAC), Undo: undo}
}

// replaceFDBEntry returns the command that sends frames for the far end's MAC address to its node.
func (t *crossing) replaceFDBEntry(old rules.TunnelPeer) analysis.Command {
	fdb := func(verb string, dst netip.Addr) string {
		return shellLine("bridge", "fdb", verb, t.far.MAC, "dev", t.near.Name, "dst", dst.String(), "self", "permanent")
	}
	undo := fdb("del", t.farAddr())
	if old.MAC == t.far.MAC && old.Remote.IsValid() {
		undo = fdb("replace", old.Remote)
	}
	return analysis.Command{Node: t.from, Run: fdb("replace", t.farAddr()), Undo: undo}
}
