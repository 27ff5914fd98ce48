package analyzers

import (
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

var hostPortStale = analysis.Analyzer{
	ID:           "hostport-stale",
	CheckPath:    checkHostPortStale,
	CheckCluster: checkHostPortsInFragments,
	Describe:     describeHostPortStale,
	SuggestFixes: suggestOwnCommands("Nothing more is needed: these rules do not outlast a reboot."),
}

// checkHostPortStale reports a hostPort that a portmap rule DNATs to something other than its pod.
func checkHostPortStale(pass *analysis.Pass) *analysis.Diagnostic {
	frontend := pass.Conn.Frontend
	natNode, dnat := pass.Path.Translation()
	if frontend.Kind != cluster.HostPort || natNode == nil {
		return nil
	}
	if platform.OwnerOfChain(dnat.Place) != platform.Portmap || pass.Conn.Intends(pass.Cluster, dnat.Packet.Dst) {
		return nil
	}
	return staleHostPort(pass.Cluster, frontend.Pod, *dnat, dnat.Packet.Dst).AsCertain()
}

// checkHostPortsInFragments compares rules with pods, where too few rules are shown to simulate them.
func checkHostPortsInFragments(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, n := range scope.Entries {
		seen := map[uint16]bool{} // only the first rule for a port takes effect
		for _, m := range fragmentMappings(c.State(n)) {
			if platform.OwnerOfMapping(&m) != platform.Portmap || !m.To.IsValid() || seen[m.Port] {
				continue
			}
			seen[m.Port] = true
			frontend := c.FrontendAt(nil, netip.AddrPortFrom(n.Addr(m.To.Addr()), m.Port), m.Protocol)
			if frontend.Kind == cluster.HostPort && !slices.Contains(frontend.Pod.Addrs, m.To.Addr()) {
				found = append(found, staleHostPort(c, frontend.Pod, m.Rule, m.To).AsSuspicion())
			}
		}
	}
	return found
}

func describeHostPortStale(group *analysis.Group) (string, []string) {
	return fmt.Sprintf("a leftover hostPort rule on %s sends connections to a pod that is gone", group.NodeList()), group.Notes()
}

// staleHostPort reports a rule that sends a pod's hostPort elsewhere. Its fix deletes the jumps to the rule's chain.
func staleHostPort(c *cluster.Cluster, pod *cluster.Pod, rule packet.Step, to netip.AddrPort) *analysis.Diagnostic {
	d := analysis.New(report.Error, pod.Node, sim.Quote(rule))
	d.Note = fmt.Sprintf("It comes first and sends to %s, but %s is at %s.", to, pod, pod.Addr(to.Addr()))
	portmapChains := c.Host(pod.Node).Chains(func(p packet.Place) bool {
		return platform.SameTable(p, rule.Place) && platform.OwnerOfChain(p) == platform.Portmap
	})
	for _, chain := range portmapChains {
		for _, jump := range chain.Rules() {
			if !strings.HasSuffix(jump.Text, "-j "+rule.Place.Chain) {
				continue
			}
			run, undo, err := change.Delete(jump)
			if err == nil {
				d.Commands = append(d.Commands, analysis.Command{Node: pod.Node, Run: run, Undo: undo})
			}
		}
	}
	return d
}
