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
	ID: "mtu-mismatch",

	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		var narrowest *cluster.Node
		var card *rules.Link
		for _, n := range scope.Cluster.Nodes {
			if l, _ := scope.Cluster.Uplink(n, n.Addrs[0]); l != nil && l.MTU > 0 && (card == nil || l.MTU < card.MTU) {
				narrowest, card = n, l
			}
		}
		for _, n := range scope.Entries {
			for _, l := range scope.Cluster.Host(n).Links() {
				overhead := tunnelOverhead(l)
				if card == nil || overhead == 0 || l.Tunnel.External || l.MTU+overhead <= card.MTU || !carriesPods(scope.Cluster, n, l) {
					continue
				}
				diagnostic := analysis.New(report.Warning, n, describeAt(l.Source, fmt.Sprintf("%s: mtu %d", l.Name, l.MTU)),
					describeAt(card.Source, fmt.Sprintf("%s: mtu %d", card.Name, card.MTU)))
				diagnostic.Note = fmt.Sprintf("%s sends packets of up to %d bytes, but %s on %s takes %d.", l.Name, l.MTU+overhead, card.Name, narrowest.Name, card.MTU)
				set := func(mtu int) string { return line("ip", "link", "set", "dev", l.Name, "mtu", fmt.Sprint(mtu)) }
				diagnostic.Commands = []analysis.Command{{Node: n, Run: set(card.MTU - overhead), Undo: set(l.MTU)}}
				if own, _ := scope.Cluster.Uplink(n, n.Addrs[0]); own != nil && l.MTU+overhead > own.MTU {
					diagnostic.Commands[0].Undo = "" // the kernel would refuse it
				}
				claims = append(claims, diagnostic)
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("the tunnel's MTU on %s is too large, so big packets between nodes may be lost", group.NodeList()), group.Notes()
	},
	SuggestFixes: suggestOwnCommands("Set the MTU in the network plugin's configuration, and recreate the pods."),
}

// tunnelOverhead returns the bytes that a link adds to each packet, or 0.
func tunnelOverhead(l *rules.Link) int {
	switch {
	case l.Kind == "vxlan" && l.Tunnel.Local.Is6():
		return 70
	case l.Kind == "vxlan":
		return 50
	case l.Kind == "ipip":
		return 20
	}
	return 0
}

func carriesPods(c *cluster.Cluster, n *cluster.Node, l *rules.Link) bool {
	return slices.ContainsFunc(c.Host(n).Routes(), func(r rules.Route) bool { return r.Uses(l.Name) && c.PodRange(r.Dst.Addr()).IsValid() })
}
