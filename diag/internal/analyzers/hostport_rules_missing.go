package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var hostPortRulesMissing = analysis.Analyzer{
	ID: "hostport-rules-missing",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		frontend := pass.Conn.Frontend
		if frontend.Kind != cluster.HostPort || frontend.Pod.HostNetwork || !pass.MissedNAT() || !pass.NATIsShown(frontend.Node) {
			return nil
		}
		diagnostic := analysis.New(report.Error, frontend.Node, quoteObject(pass.Cluster, frontend.Pod.Object, fmt.Sprintf("Pod %s: hostPort %d", frontend.Pod, pass.Conn.To.Port())))
		diagnostic.Commands = []analysis.Command{{Run: kubectl(frontend.Pod.Namespace, "delete", "pod", frontend.Pod.Name)}}
		return diagnostic
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a := group.First()
		details := []string{"The portmap plugin writes these rules (CNI-HOSTPORT-DNAT) only when a pod is created. They return when the pod is recreated, and not before."}
		details = append(details, flushedByFirewalld(group.Cluster.Host(a.Node))...)
		var hosts []string
		for _, r := range group.Cluster.IngressRoutes() {
			if slices.Contains(group.Cluster.Controllers(r.Ingress), a.Pass.Conn.Frontend.Pod) && !slices.Contains(hosts, r.Host) && r.Host != "" {
				hosts = append(hosts, r.Host)
			}
		}
		if len(hosts) > 0 {
			details = append(details, "This cuts off the Ingress controller that serves "+analysis.List(hosts)+".")
		}
		return fmt.Sprintf("the hostPort rules of %s are gone on %s", group.ServiceList(), group.NodeList()), details
	},
	SuggestFixes: suggestOwnCommands("Keep whatever flushed the nat table from doing so again; for firewalld, set FirewallBackend=nftables."),
}

// flushedByFirewalld names the likeliest reason for lost rules, where it applies.
func flushedByFirewalld(h *rules.Host) []string {
	if len(h.Chains(func(p packet.Place) bool {
		return p.Backend != packet.NFTables && platform.OwnerOfChain(p) == platform.Firewalld
	})) == 0 {
		return nil
	}
	return []string{"firewalld runs there with its iptables backend, which flushes every table when it restarts or reloads."}
}
