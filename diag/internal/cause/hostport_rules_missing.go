package cause

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var hostPortRulesMissing = Analyzer{
	ID:    "hostport-rules-missing",
	Title: "A running pod's hostPort has no DNAT rule",
	Explanation: `A hostPort is a NAT rule, in the chain CNI-HOSTPORT-DNAT, that the portmap plugin writes once, when the pod is created. Nothing watches it. When firewalld with its iptables backend restarts or reloads, or anything else flushes the nat table, kube-proxy writes its own rules again within a minute, but the hostPort's are gone until the pod is recreated. An Ingress controller on hostPorts 80 and 443 then looks healthy and answers nobody.

Delete the pod, so that its controller makes a new one. If the rule never appears, portmap is missing from the plugin list in /etc/cni/net.d. To end this for good, use firewalld's nftables backend, or run the controller with hostNetwork or behind a Service.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		frontend := pass.Conn.Frontend
		if frontend.Kind != cluster.HostPort || frontend.Pod.HostNetwork || !pass.missedNAT() || !pass.natIsShown(frontend.Node) {
			return nil
		}
		diagnostic := newDiagnostic(report.Error, frontend.Node, quoteObject(pass.Cluster, frontend.Pod.Object, fmt.Sprintf("Pod %s: hostPort %d", frontend.Pod, pass.Conn.To.Port())))
		diagnostic.Commands = []Command{{Run: kubectl(frontend.Pod.Namespace, "delete", "pod", frontend.Pod.Name)}}
		return diagnostic
	},
	Describe: func(group *Group) (string, []string) {
		a := group.First()
		details := []string{"The portmap plugin writes these rules (CNI-HOSTPORT-DNAT) only when a pod is created. They return when the pod is recreated, and not before."}
		details = append(details, flushedByFirewalld(group.Host(a.Node))...)
		var hosts []string
		for _, r := range group.IngressRoutes() {
			if slices.Contains(group.Controllers(r.Ingress), a.Conn.Frontend.Pod) && !slices.Contains(hosts, r.Host) && r.Host != "" {
				hosts = append(hosts, r.Host)
			}
		}
		if len(hosts) > 0 {
			details = append(details, "This cuts off the Ingress controller that serves "+list(hosts)+".")
		}
		return fmt.Sprintf("the hostPort rules of %s are gone on %s", group.services(), group.nodes()), details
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
