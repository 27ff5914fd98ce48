package analyzers

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var hostPortStale = analysis.Analyzer{
	ID:           "hostport-stale",
	CheckPath:    checkHostPortStale,
	CheckCluster: checkHostPortsInFragments,
	Describe:     describeHostPortStale,
	SuggestFixes: suggestOwnCommands("Nothing more is needed: these rules do not outlast a reboot."),
	Next:         showHostPortHandles,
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
		mappings := portmapMappings(fragmentMappings(c.State(n)))
		for i, m := range mappings {
			samePort := func(other rules.Mapping) bool { return sameHostPort(&m, &other) }
			if slices.ContainsFunc(mappings[:i], samePort) {
				continue // only the first rule for a port takes effect
			}
			pod := hostPortOwner(c, n, &m, mappings[i+1:])
			if pod != nil && !slices.Contains(pod.Addrs, m.To.Addr()) {
				found = append(found, staleHostPort(c, pod, m.Rule, m.To).AsSuspicion())
			}
		}
	}
	return found
}

// portmapMappings returns those that portmap's rules DNAT.
func portmapMappings(all []rules.Mapping) (found []rules.Mapping) {
	for _, m := range all {
		if platform.OwnerOfMapping(&m) == platform.Portmap && m.To.IsValid() {
			found = append(found, m)
		}
	}
	return found
}

func sameHostPort(a, b *rules.Mapping) bool {
	return a.Port == b.Port && a.Protocol == b.Protocol && a.Addr == b.Addr && a.IPv6 == b.IPv6
}

// hostPortOwner returns the pod that a mapping's port belongs to, or nil. Where no pod's spec is shown, a later
// rule for the same port tells, if the first leads to no pod: two pods cannot have one hostPort on a node.
func hostPortOwner(c *cluster.Cluster, n *cluster.Node, first *rules.Mapping, later []rules.Mapping) *cluster.Pod {
	frontend := c.FrontendAt(nil, netip.AddrPortFrom(n.Addr(first.To.Addr()), first.Port), first.Protocol)
	if frontend.Kind == cluster.HostPort {
		return frontend.Pod
	}
	if c.PodAt(first.To.Addr()) != nil {
		return nil
	}
	for _, m := range later {
		if pod := c.PodAt(m.To.Addr()); pod != nil && pod.Node == n && sameHostPort(first, &m) {
			return pod
		}
	}
	return nil
}

func describeHostPortStale(group *analysis.Group) (string, []string) {
	return fmt.Sprintf("a leftover hostPort rule on %s sends connections to a pod that is gone", group.NodeList()), group.Notes()
}

// staleHostPort reports a rule that sends a pod's hostPort elsewhere.
func staleHostPort(c *cluster.Cluster, pod *cluster.Pod, rule packet.Step, to netip.AddrPort) *analysis.Diagnostic {
	d := analysis.New(report.Error, pod.Node, sim.Quote(rule))
	d.Note = fmt.Sprintf("It comes first and sends to %s, but %s is at %s.", to, pod, pod.Addr(to.Addr()))
	if slices.Contains(platform.PortmapChainsNFT, rule.Place.Chain) {
		d.Commands = deleteByHandle(c, pod, rule)
	} else {
		d.Commands = deleteJumpsTo(c, pod, rule)
	}
	return d
}

// deleteByHandle deletes a rule of portmap's nftables backend, and any others for its port that miss the pod.
// It returns nil if the input has no handles.
func deleteByHandle(c *cluster.Cluster, pod *cluster.Pod, rule packet.Step) (commands []analysis.Command) {
	mappings := portmapMappings(c.State(pod.Node).Mappings())
	i := slices.IndexFunc(mappings, func(m rules.Mapping) bool { return m.Rule.Place == rule.Place })
	if i < 0 || rule.Place.Handle == 0 {
		return nil
	}
	for _, m := range mappings {
		at := m.Rule.Place
		if at.Chain == rule.Place.Chain && sameHostPort(&m, &mappings[i]) && !slices.Contains(pod.Addrs, m.To.Addr()) {
			run := shellLine("nft", "delete", "rule", string(at.Family), at.Table, at.Chain, "handle", strconv.Itoa(at.Handle))
			commands = append(commands, analysis.Command{Node: pod.Node, Run: run})
		}
	}
	return commands
}

// showHostPortHandles asks for the handles, without which nft deletes no rule.
func showHostPortHandles(group *analysis.Group) []report.Command {
	first := group.First()
	table := platform.Portmap.Tables[0]
	inTable := func(p packet.Place) bool { return p.Table == table }
	chains := group.Cluster.Host(first.Node).Chains(inTable)
	if len(first.Commands) > 0 || len(chains) == 0 {
		return nil
	}
	family := string(chains[0].Policy.Place.Family)
	return []report.Command{{Node: first.Node.Name, Run: shellLine("nft", "-a", "list", "table", family, table)}}
}

// deleteJumpsTo deletes the jumps to the chain that portmap's iptables backend made for a pod.
func deleteJumpsTo(c *cluster.Cluster, pod *cluster.Pod, rule packet.Step) (commands []analysis.Command) {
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
				commands = append(commands, analysis.Command{Node: pod.Node, Run: run, Undo: undo})
			}
		}
	}
	return commands
}
