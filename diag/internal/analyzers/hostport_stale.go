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
	ID: "hostport-stale",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		frontend := pass.Conn.Frontend
		n, dnat := pass.Path.Translation()
		if frontend.Kind != cluster.HostPort || n == nil || platform.OwnerOfChain(dnat.Place) != platform.Portmap || pass.Conn.Intends(pass.Cluster, dnat.Packet.Dst) {
			return nil
		}
		return staleHostPort(pass.Cluster, frontend.Pod, *dnat, dnat.Packet.Dst).AsCertain()
	},
	// A fragment cannot be walked, but it can be compared.
	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, n := range scope.Entries {
			decided := map[uint16]bool{}
			for _, m := range fragmentMappings(scope.Cluster.State(n)) {
				if platform.OwnerOfMapping(&m) != platform.Portmap || !m.To.IsValid() || decided[m.Port] {
					continue
				}
				decided[m.Port] = true
				frontend := scope.Cluster.FrontendAt(nil, netip.AddrPortFrom(n.Addr(m.To.Addr()), m.Port), m.Protocol)
				if frontend.Kind == cluster.HostPort && !slices.Contains(frontend.Pod.Addrs, m.To.Addr()) {
					claims = append(claims, staleHostPort(scope.Cluster, frontend.Pod, m.Rule, m.To).AsSuspicion())
				}
			}
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		return fmt.Sprintf("a leftover hostPort rule on %s sends connections to a pod that is gone", group.NodeList()), group.Notes()
	},
	SuggestFixes: suggestOwnCommands("Nothing more is needed: these rules do not outlast a reboot."),
}

func staleHostPort(c *cluster.Cluster, pod *cluster.Pod, rule packet.Step, to netip.AddrPort) *analysis.Diagnostic {
	diagnostic := analysis.New(report.Error, pod.Node, sim.Quote(rule))
	diagnostic.Note = fmt.Sprintf("It comes first and sends to %s, but %s is at %s.", to, pod, pod.Addr(to.Addr()))
	for _, chain := range c.Host(pod.Node).Chains(func(p packet.Place) bool {
		return platform.SameTable(p, rule.Place) && platform.OwnerOfChain(p) == platform.Portmap
	}) {
		for _, jump := range chain.Rules() {
			if run, undo, err := change.Delete(jump); err == nil && strings.HasSuffix(jump.Text, "-j "+rule.Place.Chain) {
				diagnostic.Commands = append(diagnostic.Commands, analysis.Command{Node: pod.Node, Run: run, Undo: undo})
			}
		}
	}
	return diagnostic
}
