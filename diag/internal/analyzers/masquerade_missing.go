package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var masqueradeMissing = analysis.Analyzer{
	ID:        "masquerade-missing",
	CheckPath: checkMasqueradeMissing,
	Describe:  describeMasqueradeMissing,
	SuggestFixes: suggestOwnCommands("Turn on the network plugin's own masquerading (--ip-masq, natOutgoing, ip-masq-agent); " +
		"this rule only bridges the time."),
}

// checkMasqueradeMissing reports a pod's request that leaves the cluster with the pod's own address.
func checkMasqueradeMissing(pass *analysis.Pass) *analysis.Diagnostic {
	c, path, pod := pass.Cluster, pass.Path, pass.Conn.From.Pod
	if pod == nil || !slices.Contains(pod.Addrs, path.Source) || !pass.NATIsShown(pod.Node) {
		return nil
	}
	target := path.Target.Addr()
	if c.PodRange(target).IsValid() || c.AddrOwner(target).Node != nil || c.ServiceAt(target).Port != nil {
		return nil
	}
	replyLost := pass.EndedBy(sim.Lost) && path.Stop.Kind == packet.Reply && path.Stop.Node == nil
	// Of an address that is no endpoint nothing is known, but its reply would have no way back either.
	leftCluster := path.Stop == nil && path.Doubt != nil && path.Doubt.Kind == packet.Outside
	replyWouldBeLost := leftCluster && !c.RoutedOutside(pod, path.Source)
	if !replyLost && !replyWouldBeLost {
		return nil
	}
	d := analysis.New(report.Error, pod.Node)
	d.Note = fmt.Sprintf("The request reaches %s from %s, and the network outside the nodes has no route back to that.", target, path.Source)
	d.Commands = []analysis.Command{masqueradePods(pod.Node, c.PodRange(path.Source))}
	return d
}

func describeMasqueradeMissing(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("connections from pods on %s to %s leave the cluster without masquerading", group.NodeList(), group.ServiceList())
	return summary, []string{group.First().Note}
}

// masqueradePods returns the command that gives the node's address to all that pods send out of their network.
func masqueradePods(n *cluster.Node, pods netip.Prefix) analysis.Command {
	tool := "iptables"
	if pods.Addr().Is6() {
		tool = "ip6tables"
	}
	rule := func(verb string) string {
		return shellLine(tool, "-t", "nat", verb, "POSTROUTING", "-s", pods.String(), "!", "-d", pods.String(),
			"-m", "comment", "--comment", change.Tag, "-j", "MASQUERADE")
	}
	return analysis.Command{Node: n, Run: rule("-A"), Undo: rule("-D")}
}
