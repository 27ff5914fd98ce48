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
	ID:           "vxlan-checksum",
	CheckCluster: checkVXLANChecksum,
	Describe:     describeVXLANChecksum,
	SuggestFixes: suggestOwnCommands("Upgrade kube-proxy, or keep the rule off the tunnel's own packets; " +
		"until then, run the command whenever the link is created, from a udev rule."),
}

// checksumOffload is ethtool's name for the feature.
const checksumOffload = "tx-checksum-ip-generic"

// checkVXLANChecksum reports VXLAN links with checksum offload whose outer packets are masqueraded.
func checkVXLANChecksum(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, n := range scope.Entries {
		host := scope.Cluster.Host(n)
		for _, link := range host.Links() {
			offload, _ := host.Setting(rules.FeatureSetting(link.Name, checksumOffload))
			if link.Kind != "vxlan" || offload.Value == 0 {
				continue
			}
			if !link.Tunnel.Checksummed && !natAddsChecksum(n) {
				continue
			}
			port, snat := masqueradedTunnel(scope, n)
			if snat == nil {
				continue
			}
			setOffload := func(state string) string { return shellLine("ethtool", "-K", link.Name, checksumOffload, state) }
			d := analysis.New(report.Warning, n, quoteSource(offload.Source, offload.Text), sim.Quote(*snat))
			d.Port = port
			d.Commands = []analysis.Command{{Node: n, Run: setOffload("off"), Undo: setOffload("on")}}
			found = append(found, d)
		}
	}
	return found
}

func describeVXLANChecksum(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("VXLAN packets from %s may leave with a bad checksum", group.NodeList())
	return summary, []string{"The outer packet is masqueraded while checksum offload is on, which the kernel gets wrong."}
}

// natAddsChecksum reports whether the node's kernel is so old that NAT gives a checksum even to a packet that has none.
func natAddsChecksum(n *cluster.Node) bool {
	if n.Object == nil {
		return false
	}
	kernel, err := version.ParseGeneric(n.Object.Status.NodeInfo.KernelVersion)
	return err == nil && kernel.LessThan(version.MajorMinor(5, 7))
}

// masqueradedTunnel returns a port for which the node masquerades an outer packet, and the rule that does it.
func masqueradedTunnel(scope *analysis.Scope, n *cluster.Node) (*cluster.Port, *packet.Step) {
	walker := sim.Walker{Cluster: scope.Cluster, KeepHops: true}
	isOuterSNAT := func(hop *sim.Hop, step *packet.Step) bool { return hop.Tunnel != "" && step.Action == packet.SNAT }
	for _, port := range scope.Ports {
		for _, addr := range port.Service.ClusterIPs {
			conn := sim.Connection{From: sim.Client{Node: n}, To: netip.AddrPortFrom(addr, port.Port), Protocol: port.Protocol}
			conn.Frontend = scope.Cluster.FrontendAt(n, conn.To, conn.Protocol)
			for _, path := range walker.Walk(&conn) {
				_, snat := path.Find(isOuterSNAT)
				if snat != nil {
					return port, snat
				}
			}
		}
	}
	return nil, nil
}
