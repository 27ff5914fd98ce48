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
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var firewalldBlocks = analysis.Analyzer{
	ID:           "firewalld-blocks",
	CheckPath:    checkFirewalldBlocks,
	HoldsFor:     analysis.SameClass,
	Describe:     describeFirewalldBlocks,
	SuggestFixes: suggestFirewalldFixes,
}

// strictForwardPorts is the variant of firewalldBlocks for DNATed connections that this setting rejects.
const strictForwardPorts = "strict-forward-ports"

// checkFirewalldBlocks reports a packet that one of firewalld's rules stopped.
func checkFirewalldBlocks(pass *analysis.Pass) *analysis.Diagnostic {
	if pass.StopOwner() != platform.Firewalld {
		return nil
	}
	d := pass.BlameStop()
	stop := pass.Path.Stop
	if isStrictForwardPorts(*stop) {
		return d.As(strictForwardPorts)
	}
	// Without that setting the connection is accepted ahead of the zones, so a zone's verdict is no second fault.
	for _, earlier := range pass.Path.Bypassed {
		if isStrictForwardPorts(earlier) && earlier.Node == stop.Node && earlier.Packet == stop.Packet {
			d.Evidence = nil
			return d.As(strictForwardPorts)
		}
	}
	saved := stop.Node.Saved
	// A rule that was generated from firewalld's own listing is in no file, so quote its zone.
	if stop.Place.Assumed && saved != nil && saved.Firewalld != nil {
		for _, zone := range saved.Firewalld.Zones {
			if zone.Name == firewalldZone(pass) {
				d.Evidence = []report.Evidence{quoteSource(zone.Source, zone.Text)}
			}
		}
	}
	return d
}

func isStrictForwardPorts(stop sim.Stop) bool {
	return platform.OwnerOfChain(stop.Place) == platform.Firewalld && strings.HasSuffix(stop.Place.Chain, platform.StrictForwardPortsChain)
}

func describeFirewalldBlocks(group *analysis.Group) (string, []string) {
	pass := group.First().Pass
	stop := pass.Path.Stop
	summary := fmt.Sprintf("firewalld on %s blocks %s", group.NodeList(), stoppedWhat(group))
	var why string
	switch {
	case group.Variant == strictForwardPorts:
		return summary, []string{"With StrictForwardPorts=yes, firewalld rejects all DNATed connections but those of its own " +
			"forward ports. It does so ahead of every zone, so trusting a source does not help."}
	case stop.Tunnel != "":
		why = "Zone " + firewalldZone(pass) + " does not open the tunnel, " +
			"so pods on other nodes cannot be reached, whichever node ports are open."
	case stop.Hook == packet.Forward:
		why = "The pod network is in no trusted zone. " +
			"Opening the node port does not help: the connection is forwarded, and does not meet the list of ports."
	}
	return summary, ruleDetails(group, why)
}

// firewalldZone returns the zone that the stopped packet was put in.
func firewalldZone(pass *analysis.Pass) string {
	stop := pass.Path.Stop
	zone := change.ZoneIn(stop.Place.Chain)
	for _, hop := range pass.Path.Hops {
		for _, step := range hop.Steps {
			if hop.Node == stop.Node && step.Packet == stop.Packet && step.Hook == packet.Input {
				zone = cmp.Or(zone, change.ZoneIn(step.Text))
			}
		}
	}
	return cmp.Or(zone, change.DefaultZone(pass.Cluster.Host(stop.Node)))
}

// suggestFirewalldFixes first trusts only the pod network, and then the nodes' network too. Where
// nodes masquerade to their own addresses, the nftables backend has no other way without a reload.
func suggestFirewalldFixes(group *analysis.Group) []analysis.SuggestedFix {
	if isStrictForwardPorts(*group.First().Pass.Path.Stop) {
		return []analysis.SuggestedFix{fixStrictForwardPorts(group)}
	}
	return []analysis.SuggestedFix{firewalldFix(group, false), firewalldFix(group, true)}
}

// fixStrictForwardPorts turns the setting off. firewall-cmd has no option for it, so this takes a reload.
func fixStrictForwardPorts(group *analysis.Group) analysis.SuggestedFix {
	set := func(value string) string {
		return "sed -i 's/^StrictForwardPorts *=.*/StrictForwardPorts=" + value + "/' /etc/firewalld/firewalld.conf && firewall-cmd --reload"
	}
	fix := analysis.SuggestedFix{
		NotSimulated: true,
		Opens:        "every port that any program DNATs, such as a container's published ports",
		Persist:      "It lasts. The reload drops whatever was added without --permanent.",
	}
	for _, n := range group.Nodes {
		fix.Commands = append(fix.Commands, analysis.Command{Node: n, Run: set("no"), Undo: set("yes")})
	}
	return fix
}

// firewalldFix lets the group's traffic through with firewall-cmd.
func firewalldFix(group *analysis.Group, trustNodes bool) analysis.SuggestedFix {
	fix := analysis.SuggestedFix{Persist: "Run each command with --permanent too. No reload is needed."}
	var opens []string
	add := func(command analysis.Command, traffic string) {
		fix.Commands = append(fix.Commands, command)
		opens = appendNew(opens, traffic)
	}
	trust := func(n *cluster.Node, network netip.Prefix) {
		command := firewallCmd(n, "--zone=trusted", "--add-source="+network.String())
		add(command, "all traffic from "+network.String()+", also to the node itself")
	}
	for _, o := range openingsOf(group) {
		stop := o.stop()
		src := stop.Packet.Src.Addr()
		pods := group.Cluster.PodRange(src)
		family := [2]string{"ipv4", "ipv6"}[cluster.Family(src)]
		switch {
		case stop.Hook == packet.Input:
			add(firewallCmd(stop.Node, "--zone="+firewalldZone(o.pass), zoneOption(o.traffic, family)), o.traffic.String())
		case pods.IsValid():
			trust(stop.Node, pods)
		case stop.Place.Backend != packet.NFTables:
			rule := slices.Concat([]string{family, "filter", stop.Entered.Chain, "0"}, o.traffic.IPTables(), []string{"-j", "ACCEPT"})
			add(firewallCmd(stop.Node, "--direct", "--add-rule", rule...), o.traffic.String())
		case trustNodes:
			trust(stop.Node, o.pass.NetworkOf(src))
		}
	}
	fix.Opens = strings.Join(opens, "; ")
	return fix
}

// firewallCmd returns a command with an --add-… option, its undo, and its permanent form.
func firewallCmd(n *cluster.Node, where, addOption string, args ...string) analysis.Command {
	command := func(options ...string) string {
		return shellLine(slices.Concat([]string{"firewall-cmd"}, options, args)...)
	}
	return analysis.Command{
		Node:      n,
		Run:       command(where, addOption),
		Undo:      command(where, strings.Replace(addOption, "--add-", "--remove-", 1)),
		Permanent: command("--permanent", where, addOption),
	}
}

// zoneOption returns the firewall-cmd option that opens a zone to the traffic.
func zoneOption(t change.Traffic, family string) string {
	if !t.Src.IsValid() {
		return fmt.Sprintf("--add-port=%s/%s", t.Ports, t.Protocol)
	}
	what := fmt.Sprintf("port port=%s protocol=%s", t.Ports, t.Protocol)
	if t.Ports == "" {
		what = "protocol value=" + t.Protocol.String()
	}
	return fmt.Sprintf("--add-rich-rule=rule family=%s source address=%s %s accept", family, t.Src, what)
}
