package analyzers

import (
	"cmp"
	"fmt"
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
	ID: "reply-bypasses-nat",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		at, dnat := pass.Path.Translation()
		if at == nil || pass.Path.Stop == nil || pass.Path.Stop.Tunnel != "" {
			return nil
		}
		// Under IPVS a node calls from the Service's own address, which every other node has too.
		ownAddress := pass.EndedBy(packet.Martian) && pass.Path.Stop.Node != at && pass.Cluster.ServiceAt(pass.Path.Source).Port != nil
		if pass.Path.Stop.Kind != packet.Reply && !ownAddress {
			return nil
		}
		_, snat := pass.Path.Find(func(h *sim.Hop, s *packet.Step) bool {
			return h.Node == at && h.Tunnel == "" && s.Action == packet.SNAT
		})
		visited := func(n *cluster.Node, kind packet.Kind) bool {
			return slices.ContainsFunc(pass.Path.Hops, func(h sim.Hop) bool { return h.Node == n && h.Kind == kind })
		}
		// The reply got to the client's side, or was refused as part of no connection.
		atClientsNode := pass.Path.Stop.Node == pass.Conn.From.Node && pass.Path.Backend != nil && pass.Path.Backend.Node != pass.Path.Stop.Node
		invalid := pass.EndedByRule() && strings.Contains(strings.ToUpper(pass.Path.Stop.Text), "INVALID")
		astray := pass.EndedBy(sim.Stray) || atClientsNode || invalid || ownAddress
		if snat != nil || visited(at, packet.Reply) || !astray || !pass.NATIsShown(at) {
			return nil
		}
		diagnostic := analysis.New(report.Error, at, sim.Quote(*dnat))
		diagnostic.Note = fmt.Sprintf("%s sends the request on with the client's address, %s, so the backend answers straight to it.", at.Name, pass.Path.Source)
		diagnostic.Commands = []analysis.Command{masquerade(pass, at, dnat)}
		return diagnostic
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("replies of %s bypass %s, which translated the request", group.ServiceList(), group.NodeList()), []string{group.First().Note,
			"Check kube-proxy's clusterCIDR and the network plugin's masquerading. The fix masquerades these connections, so backends see the node's address."}
	},
	SuggestFixes: suggestOwnCommands("Mend kube-proxy's or the network plugin's configuration; this rule only bridges the time."),
}

// masquerade returns the command that masquerades connections like this one on
// the node that translates them.
func masquerade(pass *analysis.Pass, n *cluster.Node, dnat *packet.Step) analysis.Command {
	at := packet.Place{Backend: dnat.Place.Backend, Family: dnat.Place.Family}
	traffic := change.Traffic{Protocol: pass.Conn.Protocol, State: change.Translated}
	if !pass.Conn.From.IsOutside() { // an outside client stands for all
		traffic.Src = cmp.Or(pass.Cluster.PodRange(pass.Path.Source), pass.NetworkOf(pass.Path.Source))
	}
	dialled := []string{"--ctorigdstport", fmt.Sprint(pass.Conn.To.Port())}
	if backend := dnat.Packet.Dst; at.Backend == "" { // IPVS, whose NAT conntrack does not call DNAT
		traffic.State, traffic.Ports, dialled = change.AnyState, fmt.Sprint(backend.Port()), nil
		traffic.Dst = cmp.Or(pass.Cluster.PodRange(backend.Addr()), pass.NetworkOf(backend.Addr()))
		if backend.Addr().Is6() {
			at.Family = packet.IPv6
		}
	}
	if at.Backend == packet.NFTables || at.Backend == "" {
		at.Backend = packet.IPTablesNFT
	}
	rule := func(verb string) string {
		return line(slices.Concat([]string{sim.Tool(at), "-t", "nat", verb, "POSTROUTING"}, traffic.IPTables(), dialled,
			[]string{"-m", "comment", "--comment", change.Tag, "-j", "MASQUERADE"})...)
	}
	return analysis.Command{Node: n, Run: rule("-I"), Undo: rule("-D")}
}
