package analyzers

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var replyBypassesNAT = analysis.Analyzer{
	ID:           "reply-bypasses-nat",
	CheckPath:    checkReplyBypassesNAT,
	Describe:     describeReplyBypassesNAT,
	SuggestFixes: suggestOwnCommands("Mend kube-proxy's or the network plugin's configuration; this rule only bridges the time."),
}

// checkReplyBypassesNAT reports a request that was DNATed but not masqueraded, so that
// the reply does not come back through the node that could undo the DNAT.
func checkReplyBypassesNAT(pass *analysis.Pass) *analysis.Diagnostic {
	path := pass.Path
	natNode, dnat := path.Translation()
	if natNode == nil || path.Stop == nil || path.Stop.Tunnel != "" || !failedForItsSource(pass, natNode) {
		return nil
	}
	_, snat := path.Find(func(hop *sim.Hop, step *packet.Step) bool {
		return hop.Node == natNode && hop.Tunnel == "" && step.Action == packet.SNAT
	})
	replyCameBack := slices.ContainsFunc(path.Hops, func(hop sim.Hop) bool { return hop.Node == natNode && hop.Kind == packet.Reply })
	if snat != nil || replyCameBack || !pass.NATIsShown(natNode) {
		return nil
	}
	d := analysis.New(report.Error, natNode, sim.Quote(*dnat))
	d.Note = fmt.Sprintf("%s sends the request on with the client's address, %s, so the backend answers straight to it.",
		natNode.Name, path.Source)
	d.Commands = []analysis.Command{masquerade(pass, natNode, dnat)}
	return d
}

// failedForItsSource reports whether the path ended in one of the ways in which a missing masquerade shows.
func failedForItsSource(pass *analysis.Pass, natNode *cluster.Node) bool {
	path := pass.Path
	stop := path.Stop
	// Under IPVS a node calls from the Service's own address, which every other node has too.
	if pass.EndedBy(packet.Martian) && stop.Node != natNode && pass.Cluster.ServiceAt(path.Source).Port != nil {
		return true
	}
	if stop.Kind != packet.Reply {
		return false
	}
	atClientsNode := stop.Node == pass.Conn.From.Node && path.Backend != nil && path.Backend.Node != stop.Node
	droppedAsInvalid := pass.EndedByRule() && strings.Contains(strings.ToUpper(stop.Text), "INVALID")
	return pass.EndedBy(sim.Stray) || atClientsNode || droppedAsInvalid
}

func describeReplyBypassesNAT(group *analysis.Group) (string, []string) {
	const advice = "Check kube-proxy's clusterCIDR and the network plugin's masquerading. " +
		"The fix masquerades these connections, so backends see the node's address."
	summary := fmt.Sprintf("replies of %s bypass %s, which translated the request", group.ServiceList(), group.NodeList())
	return summary, []string{group.First().Note, advice}
}

// masquerade returns the command that masquerades connections like this one on the node that DNATs them.
func masquerade(pass *analysis.Pass, n *cluster.Node, dnat *packet.Step) analysis.Command {
	networkOf := func(addr netip.Addr) netip.Prefix { return cmp.Or(pass.Cluster.PodRange(addr), pass.NetworkOf(addr)) }
	traffic := change.Traffic{Protocol: pass.Conn.Protocol}
	if !pass.Conn.From.IsOutside() { // an outside client stands for any source
		traffic.Src = networkOf(pass.Path.Source)
	}
	place := packet.Place{Backend: dnat.Place.Backend, Family: dnat.Place.Family}
	var matchDialledPort []string
	byIPVS := place.Backend == ""
	if byIPVS {
		// conntrack does not mark what IPVS translates as DNAT, so match the backend instead.
		backend := dnat.Packet.Dst
		traffic.Dst = networkOf(backend.Addr())
		traffic.Ports = fmt.Sprint(backend.Port())
		if backend.Addr().Is6() {
			place.Family = packet.IPv6
		}
	} else {
		traffic.State = change.Translated
		matchDialledPort = []string{"--ctorigdstport", fmt.Sprint(pass.Conn.To.Port())}
	}
	if byIPVS || place.Backend == packet.NFTables {
		place.Backend = packet.IPTablesNFT
	}
	rule := slices.Concat(traffic.IPTables(), matchDialledPort, []string{"-m", "comment", "--comment", change.Tag, "-j", "MASQUERADE"})
	iptables := func(verb string) string {
		return shellLine(append([]string{sim.Tool(place), "-t", "nat", verb, "POSTROUTING"}, rule...)...)
	}
	return analysis.Command{Node: n, Run: iptables("-I"), Undo: iptables("-D")}
}
