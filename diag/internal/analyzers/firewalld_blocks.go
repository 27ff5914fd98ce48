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
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var firewalldBlocks = analysis.Analyzer{
	ID: "firewalld-blocks",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if pass.StopOwner() != platform.Firewalld {
			return nil
		}
		diagnostic := pass.BlameStop()
		if saved := pass.Path.Stop.Node.Saved; pass.Path.Stop.Place.Assumed && saved != nil && saved.Firewalld != nil {
			for _, z := range saved.Firewalld.Zones {
				if z.Name == firewalldZone(pass) {
					diagnostic.Evidence = []report.Evidence{quoteSource(z.Source, z.Text)}
				}
			}
		}
		return diagnostic
	},
	Describe: func(group *analysis.Group) (string, []string) {
		why := ""
		switch s := group.First().Pass.Path.Stop; {
		case s.Tunnel != "":
			why = "Zone " + firewalldZone(group.First().Pass) + " does not open the tunnel, so pods on other nodes cannot be reached, whichever node ports are open."
		case s.Hook == packet.Forward:
			why = "The pod network is in no trusted zone. Opening the node port does not help: the connection is forwarded, and does not meet the list of ports."
		}
		return fmt.Sprintf("firewalld on %s blocks %s", group.NodeList(), stoppedWhat(group)), ruleDetails(group, why)
	},
	SuggestFixes: suggestFirewalldFixes,
}

// firewalldZone returns the zone that the stopped packet was put in.
func firewalldZone(pass *analysis.Pass) string {
	zone := change.ZoneIn(pass.Path.Stop.Place.Chain)
	for _, h := range pass.Path.Hops {
		for _, s := range h.Steps {
			if h.Node == pass.Path.Stop.Node && s.Packet == pass.Path.Stop.Packet && s.Hook == packet.Input {
				zone = cmp.Or(zone, change.ZoneIn(s.Text))
			}
		}
	}
	return cmp.Or(zone, change.DefaultZone(pass.Cluster.Host(pass.Path.Stop.Node)))
}

// suggestFirewalldFixes first trusts only the pod network. Where nodes masquerade to
// their own addresses, the nftables backend can allow that without a reload only
// by trusting those too.
func suggestFirewalldFixes(group *analysis.Group) (remedies []analysis.SuggestedFix) {
	for _, trustNodes := range []bool{false, true} {
		fix := analysis.SuggestedFix{Persist: "The --permanent twin keeps it. Do not reload."}
		var opens []string
		add := func(n *cluster.Node, what string, args ...string) {
			run := append([]string{"firewall-cmd"}, args...)
			undo := slices.Clone(run)
			undo[2] = strings.Replace(undo[2], "--add-", "--remove-", 1)
			fix.Commands = append(fix.Commands, analysis.Command{n, line(run...), line(undo...), line(slices.Insert(run, 1, "--permanent")...)})
			if !slices.Contains(opens, what) {
				opens = append(opens, what)
			}
		}
		trust := func(n *cluster.Node, network netip.Prefix) {
			add(n, "all traffic from "+network.String()+", also to the node itself", "--zone=trusted", "--add-source="+network.String())
		}
		for _, o := range openingsOf(group) {
			n, src := o.Pass.Path.Stop.Node, o.Pass.Path.Stop.Packet.Src.Addr()
			family := [2]string{"ipv4", "ipv6"}[cluster.Family(src)]
			switch {
			case o.Pass.Path.Stop.Hook == packet.Input:
				add(n, o.String(), "--zone="+firewalldZone(o.Pass), firewalldEntry(o.Traffic, family))
			case group.Cluster.PodRange(src).IsValid():
				trust(n, group.Cluster.PodRange(src))
			case o.Pass.Path.Stop.Place.Backend != packet.NFTables:
				add(n, o.String(), slices.Concat([]string{"--direct", "--add-rule", family, "filter", o.Pass.Path.Stop.Entered.Chain, "0"},
					o.IPTables(), []string{"-j", "ACCEPT"})...)
			case trustNodes:
				trust(n, o.Pass.NetworkOf(src))
			}
		}
		fix.Opens = strings.Join(opens, "; ")
		remedies = append(remedies, fix)
	}
	return remedies
}

func firewalldEntry(t change.Traffic, family string) string {
	what := fmt.Sprintf("port port=%s protocol=%s", t.Ports, t.Protocol)
	if t.Ports == "" {
		what = "protocol value=" + t.Protocol.String()
	}
	if t.Src.IsValid() {
		return fmt.Sprintf("--add-rich-rule=rule family=%s source address=%s %s accept", family, t.Src, what)
	}
	return fmt.Sprintf("--add-port=%s/%s", t.Ports, t.Protocol)
}
