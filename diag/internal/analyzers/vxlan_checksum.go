package analyzers

import (
	"fmt"
	"net/netip"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var vxlanChecksum = analysis.Analyzer{
	ID: "vxlan-checksum",

	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, n := range scope.Entries {
			for _, l := range scope.Cluster.Host(n).Links() {
				offload, _ := scope.Cluster.Host(n).Setting(rules.FeatureSetting(l.Name, "tx-checksum-ip-generic"))
				if l.Kind != "vxlan" || offload.Value == 0 || !l.Tunnel.Checksummed && !hasOldKernel(n) {
					continue
				}
				if port, rule := masqueradedTunnel(scope, n); rule != nil {
					diagnostic := analysis.New(report.Warning, n, quoteSource(offload.Source, offload.Text), sim.Quote(*rule))
					set := func(state string) string { return line("ethtool", "-K", l.Name, "tx-checksum-ip-generic", state) }
					diagnostic.Port, diagnostic.Commands = port, []analysis.Command{{Node: n, Run: set("off"), Undo: set("on")}}
					claims = append(claims, diagnostic)
				}
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("VXLAN packets from %s may leave with a bad checksum", group.NodeList()),
			[]string{"The outer packet is masqueraded while checksum offload is on, which the kernel gets wrong."}
	},
	SuggestFixes: suggestOwnCommands("Upgrade kube-proxy, or keep the rule off the tunnel's own packets; until then, run the command whenever the link is created, from a udev rule."),
}

// hasOldKernel reports whether NAT gives a checksum even to a packet that has none.
func hasOldKernel(n *cluster.Node) bool {
	if n.Object == nil {
		return false
	}
	kernel, err := version.ParseGeneric(n.Object.Status.NodeInfo.KernelVersion)
	return err == nil && kernel.LessThan(version.MajorMinor(5, 7))
}

// masqueradedTunnel finds a port for which the node masquerades an outer packet.
func masqueradedTunnel(scope *analysis.Scope, n *cluster.Node) (*cluster.Port, *packet.Step) {
	walker := sim.Walker{Cluster: scope.Cluster, KeepHops: true}
	for _, port := range scope.Ports {
		for _, addr := range port.Service.ClusterIPs {
			conn := sim.Connection{From: sim.Client{Node: n}, To: netip.AddrPortFrom(addr, port.Port), Protocol: port.Protocol}
			conn.Frontend = scope.Cluster.FrontendAt(n, conn.To, conn.Protocol)
			for _, p := range walker.Walk(&conn) {
				if _, rule := p.Find(func(h *sim.Hop, s *packet.Step) bool { return h.Tunnel != "" && s.Action == packet.SNAT }); rule != nil {
					return port, rule
				}
			}
		}
	}
	return nil, nil
}
