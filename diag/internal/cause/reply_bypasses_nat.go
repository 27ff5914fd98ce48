package cause

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var replyBypassesNAT = Analyzer{
	ID:    "reply-bypasses-nat",
	Title: "The reply skips the node that translated the request, for want of masquerading",
	Explanation: `Only the node that changed a request's destination can change the reply's source back. Masquerading makes sure that the reply comes that way. Without it, the backend answers the client directly, from an address that the client never called.

kube-proxy decides what to masquerade by ´clusterCIDR´, and the network plugin masquerades what pods send out of the pod network. Check that ´clusterCIDR´ is the pod network, and that the plugin's masquerading (´--ip-masq´, ´natOutgoing´) is on. A common victim is a pod that calls another node's node port under ´externalTrafficPolicy: Local´.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		at, dnat := pass.Translation()
		if at == nil || pass.Stop == nil || pass.Stop.Tunnel != "" {
			return nil
		}
		// Under IPVS a node calls from the Service's own address, which every other node has too.
		ownAddress := pass.endedBy(packet.Martian) && pass.Stop.Node != at && pass.ServiceAt(pass.Source).Port != nil
		if pass.Stop.Kind != packet.Reply && !ownAddress {
			return nil
		}
		_, snat := pass.Find(func(h *sim.Hop, s *packet.Step) bool {
			return h.Node == at && h.Tunnel == "" && s.Action == packet.SNAT
		})
		visited := func(n *cluster.Node, kind packet.Kind) bool {
			return slices.ContainsFunc(pass.Hops, func(h sim.Hop) bool { return h.Node == n && h.Kind == kind })
		}
		// The reply got to the client's side, or was refused as part of no connection.
		atClientsNode := pass.Stop.Node == pass.Conn.From.Node && pass.Backend != nil && pass.Backend.Node != pass.Stop.Node
		invalid := pass.endedByRule() && strings.Contains(strings.ToUpper(pass.Stop.Text), "INVALID")
		astray := pass.endedBy(sim.Stray) || atClientsNode || invalid || ownAddress
		if snat != nil || visited(at, packet.Reply) || !astray || !pass.natIsShown(at) {
			return nil
		}
		diagnostic := newDiagnostic(report.Error, at, sim.Quote(*dnat))
		diagnostic.Note = fmt.Sprintf("%s sends the request on with the client's address, %s, so the backend answers straight to it.", at.Name, pass.Source)
		diagnostic.Commands = []Command{pass.masquerade(at, dnat)}
		return diagnostic
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("replies of %s bypass %s, which translated the request", group.services(), group.nodes()), []string{group.First().Note,
			"Check kube-proxy's clusterCIDR and the network plugin's masquerading. The fix masquerades these connections, so backends see the node's address."}
	},
	SuggestFixes: suggestOwnCommands("Mend kube-proxy's or the network plugin's configuration; this rule only bridges the time."),
}

// masquerade returns the command that masquerades connections like this one on
// the node that translates them.
func (pass *Pass) masquerade(n *cluster.Node, dnat *packet.Step) Command {
	at := packet.Place{Backend: dnat.Place.Backend, Family: dnat.Place.Family}
	traffic := change.Traffic{Protocol: pass.Conn.Protocol, State: change.Translated}
	if !pass.Conn.From.IsOutside() { // an outside client stands for all
		traffic.Src = cmp.Or(pass.PodRange(pass.Source), pass.networkOf(pass.Source))
	}
	dialled := []string{"--ctorigdstport", fmt.Sprint(pass.Conn.To.Port())}
	if backend := dnat.Packet.Dst; at.Backend == "" { // IPVS, whose NAT conntrack does not call DNAT
		traffic.State, traffic.Ports, dialled = change.AnyState, fmt.Sprint(backend.Port()), nil
		traffic.Dst = cmp.Or(pass.PodRange(backend.Addr()), pass.networkOf(backend.Addr()))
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
	return Command{Node: n, Run: rule("-I"), Undo: rule("-D")}
}
