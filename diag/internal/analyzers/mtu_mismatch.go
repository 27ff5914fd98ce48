package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

var mtuMismatch = analysis.Analyzer{
	ID:           "mtu-mismatch",
	CheckCluster: checkMTUMismatch,
	Describe:     describeMTUMismatch,
	SuggestFixes: suggestOwnCommands("Set the MTU in the network plugin's configuration, and recreate the pods."),
}

// checkMTUMismatch reports tunnels whose outer packets may be larger than some node's uplink takes.
func checkMTUMismatch(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	uplinkNode, uplink := smallestUplink(c)
	if uplink == nil {
		return nil
	}
	for _, n := range scope.Entries {
		for _, link := range c.Host(n).Links() {
			overhead := tunnelOverhead(link)
			outerSize := link.MTU + overhead
			if overhead == 0 || link.Tunnel.External || outerSize <= uplink.MTU || !carriesPods(c, n, link) {
				continue
			}
			d := analysis.New(report.Warning, n, quoteMTU(link), quoteMTU(uplink))
			d.Note = fmt.Sprintf("%s sends packets of up to %d bytes, but %s on %s takes %d.",
				link.Name, outerSize, uplink.Name, uplinkNode.Name, uplink.MTU)
			d.Commands = []analysis.Command{setTunnelMTU(c, n, link, uplink.MTU-overhead)}
			found = append(found, d)
		}
	}
	return found
}

func describeMTUMismatch(group *analysis.Group) (string, []string) {
	return fmt.Sprintf("the tunnel's MTU on %s is too large, so big packets between nodes may be lost", group.NodeList()), group.Notes()
}

// smallestUplink returns the uplink with the smallest MTU and its node, or nil if no MTU is shown.
func smallestUplink(c *cluster.Cluster) (owner *cluster.Node, smallest *rules.Link) {
	for _, n := range c.Nodes {
		link, _ := c.Uplink(n, n.Addrs[0])
		if link == nil || link.MTU <= 0 {
			continue
		}
		if smallest == nil || link.MTU < smallest.MTU {
			owner, smallest = n, link
		}
	}
	return owner, smallest
}

// quoteMTU points at a link's MTU in the input.
func quoteMTU(link *rules.Link) report.Evidence {
	return paraphrase(link.Source, fmt.Sprintf("%s: mtu %d", link.Name, link.MTU))
}

// setTunnelMTU returns the command that changes a tunnel's MTU.
func setTunnelMTU(c *cluster.Cluster, n *cluster.Node, tunnel *rules.Link, mtu int) analysis.Command {
	set := func(mtu int) string {
		return shellLine("ip", "link", "set", "dev", tunnel.Name, "mtu", fmt.Sprint(mtu))
	}
	command := analysis.Command{Node: n, Run: set(mtu), Undo: set(tunnel.MTU)}
	uplink, _ := c.Uplink(n, n.Addrs[0])
	if uplink != nil && tunnel.MTU+tunnelOverhead(tunnel) > uplink.MTU {
		command.Undo = "" // the kernel would refuse the old MTU
	}
	return command
}

// tunnelOverhead returns the bytes that a link adds to each packet, or 0.
func tunnelOverhead(link *rules.Link) int {
	switch {
	case link.Kind == "vxlan" && link.Tunnel.Local.Is6():
		return 70
	case link.Kind == "vxlan":
		return 50
	case link.Kind == "ipip":
		return 20
	}
	return 0
}

// carriesPods reports whether a node routes some of the pod network through a link.
func carriesPods(c *cluster.Cluster, n *cluster.Node, link *rules.Link) bool {
	return slices.ContainsFunc(c.Host(n).Routes(), func(route rules.Route) bool {
		return route.Uses(link.Name) && c.PodRange(route.Dst.Addr()).IsValid()
	})
}
