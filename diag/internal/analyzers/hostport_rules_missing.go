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
	ID:        "hostport-rules-missing",
	CheckPath: checkHostPortRulesMissing,
	Describe:  describeHostPortRulesMissing,
	SuggestFixes: suggestOwnCommands("Keep whatever flushed the nat table from doing so again. " +
		"For firewalld, FirewallBackend=nftables is not enough in release 1.3.3, which flushes iptables with either backend."),
}

// checkHostPortRulesMissing reports a connection to a hostPort that no rule DNATed.
func checkHostPortRulesMissing(pass *analysis.Pass) *analysis.Diagnostic {
	frontend := pass.Conn.Frontend
	pod := frontend.Pod
	if frontend.Kind != cluster.HostPort || pod.HostNetwork || !pass.MissedNAT() || !pass.NATIsShown(frontend.Node) {
		return nil
	}
	declared := quoteObject(pass.Cluster, pod.Object, fmt.Sprintf("Pod %s: hostPort %d", pod, pass.Conn.To.Port()))
	d := analysis.New(report.Error, frontend.Node, declared)
	d.Commands = []analysis.Command{deletePod(pod)}
	return d
}

func describeHostPortRulesMissing(group *analysis.Group) (string, []string) {
	first := group.First()
	details := []string{"The portmap plugin writes these rules (CNI-HOSTPORT-DNAT) only when a pod is created. " +
		"They return when the pod is recreated, and not before."}
	details = append(details, flushedByFirewalld(group.Cluster.Host(first.Node))...)
	if relayed := first.Pass.Conn.Frontend.Pod.Relays; relayed != nil {
		details = append(details, "This pod is how k3s's ServiceLB takes connections for "+relayed.String()+".")
	}
	hosts := ingressHostsOf(group.Cluster, first.Pass.Conn.Frontend.Pod)
	if len(hosts) > 0 {
		details = append(details, "This cuts off the Ingress controller that serves "+analysis.List(hosts)+".")
	}
	return fmt.Sprintf("the hostPort rules of %s are gone on %s", group.ServiceList(), group.NodeList()), details
}

// ingressHostsOf returns the host names that a pod serves as an Ingress controller.
func ingressHostsOf(c *cluster.Cluster, pod *cluster.Pod) (hosts []string) {
	for _, route := range c.IngressRoutes() {
		if route.Host != "" && slices.Contains(c.Controllers(route.Gateway), pod) {
			hosts = appendNew(hosts, route.Host)
		}
	}
	return hosts
}

// flushedByFirewalld names the likeliest reason for lost rules, if firewalld runs on the host.
func flushedByFirewalld(host *rules.Host) []string {
	chains := host.Chains(func(p packet.Place) bool { return platform.OwnerOfChain(p) == platform.Firewalld })
	switch {
	case len(chains) == 0:
		return nil
	case chains[0].Policy.Place.Backend == packet.NFTables:
		return []string{"firewalld runs there. Some releases, such as 1.3.3, flush iptables when they restart or reload, " +
			"even with the nftables backend."}
	}
	return []string{"firewalld runs there with its iptables backend, which flushes every table when it restarts or reloads."}
}
