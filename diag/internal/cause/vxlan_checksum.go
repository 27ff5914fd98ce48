package cause

import (
	"fmt"
	"net/netip"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var vxlanChecksum = Analyzer{
	ID:    "vxlan-checksum",
	Title: "Masqueraded VXLAN packets leave with a bad checksum",
	Explanation: `A VXLAN packet keeps the mark of the packet inside it. If kube-proxy's masquerade mark is still set, the outer packet is masqueraded too, which spoils its UDP checksum when checksum offload is on. From Linux 5.7 that happens only to a tunnel with ´udpcsum´, which is the default. The other node discards it. Connections from a node to a Service time out, or open after 63 seconds, when TCP's retries lose the mark.

Offload being on is no fault by itself. This is reported only if the output of ´ethtool -k´ shows it on for the tunnel, the rules do masquerade the outer packet, and the tunnel has ´udpcsum´ or the Node reports an older kernel. Whether the checksum is ever verified depends on the network cards, so it stays a warning.`,

	CheckCluster: func(s *Scope) (claims []*Diagnostic) {
		for _, n := range s.Entries {
			for _, l := range s.Host(n).Links() {
				offload, _ := s.Host(n).Setting(rules.FeatureSetting(l.Name, "tx-checksum-ip-generic"))
				if l.Kind != "vxlan" || offload.Value == 0 || !l.Tunnel.Checksummed && !hasOldKernel(n) {
					continue
				}
				if port, rule := masqueradedTunnel(s, n); rule != nil {
					diagnostic := newDiagnostic(report.Warning, n, quoteSource(offload.Source, offload.Text), sim.Quote(*rule))
					set := func(state string) string { return line("ethtool", "-K", l.Name, "tx-checksum-ip-generic", state) }
					diagnostic.Port, diagnostic.Commands = port, []Command{{Node: n, Run: set("off"), Undo: set("on")}}
					claims = append(claims, diagnostic)
				}
			}
		}
		return claims
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("VXLAN packets from %s may leave with a bad checksum", group.nodes()),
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
func masqueradedTunnel(s *Scope, n *cluster.Node) (*cluster.Port, *packet.Step) {
	walker := sim.Walker{Cluster: s.Cluster, KeepHops: true}
	for _, port := range s.Ports {
		for _, addr := range port.Service.ClusterIPs {
			conn := sim.Connection{From: sim.Client{Node: n}, To: netip.AddrPortFrom(addr, port.Port), Protocol: port.Protocol}
			conn.Frontend = s.FrontendAt(n, conn.To, conn.Protocol)
			for _, p := range walker.Walk(&conn) {
				if _, rule := p.Find(func(h *sim.Hop, s *packet.Step) bool { return h.Tunnel != "" && s.Action == packet.SNAT }); rule != nil {
					return port, rule
				}
			}
		}
	}
	return nil, nil
}
