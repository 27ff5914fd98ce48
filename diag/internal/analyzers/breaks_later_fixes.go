package analyzers

import (
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file says why something does not last, and writes the commands that make it.

// lasting is a reason, and the lines to run on the node. There may be none.
type lasting struct {
	why   string
	lines []string
}

const (
	lastSysctlFile = "/etc/sysctl.d/zz-kubernetes.conf"
	modulesFile    = "/etc/modules-load.d/kubernetes.conf"
)

// lastingFix mends the boot configuration of a node, so that an event no longer brings a finding.
func lastingFix(c *cluster.Cluster, n *cluster.Node, event change.Event, later report.Finding) lasting {
	files := boot.Files(c.State(n).Boot)
	firewalld := files.Unit("firewalld")
	flushedByFirewalld := event == change.FirewalldReload || event == change.FirewalldRestart
	switch {
	case later.ID == firewalldBlocks.ID && !firewalld.Active:
		return lasting{"firewalld is stopped, but still starts at boot.", []string{"systemctl disable firewalld"}}
	case later.ID == firewalldBlocks.ID:
		lines := change.Unsaved(c, n)
		if lines == nil {
			lines = permanentTwins(n, later)
		}
		return lasting{"What lets this through is not in firewalld's permanent configuration.", lines}
	case later.ID == hostPortRulesMissing.ID:
		return lasting{why: "That flushes the rules which portmap writes only when a pod is created. " +
			"Recreate the pod each time, or run it with hostNetwork."}
	case later.ID == forwardingOff.ID:
		return lasting{"No file in /etc turns forwarding on.", savedSysctls(n, later)}
	case later.ID == bridgeNetfilterOff.ID && !files.LoadsModule("br_netfilter"):
		return lasting{"No file in /etc loads br_netfilter.", []string{appendLine(modulesFile, "br_netfilter")}}
	case later.ID == bridgeNetfilterOff.ID, later.ID == reversePathDrop.ID:
		return lasting{"A file in /etc/sysctl.d sets another value than the present one.", savedSysctls(n, later)}
	case flushedByFirewalld:
		return lasting{"firewalld flushes the iptables rules that were typed.", asDirectRules(n, later)}
	case later.ID == proxyRulesMissing.ID && event == change.NFTablesRestart:
		return lasting{why: "The service flushes the whole ruleset, and kube-proxy in nftables mode does not notice. " +
			"Restart kube-proxy after it."}
	}
	return lastingRules(files, n, later)
}

// lastingRules mends the rules that a node loads at boot.
func lastingRules(files boot.Files, n *cluster.Node, later report.Finding) lasting {
	var cleaned []string
	for _, unit := range []string{"netfilter-persistent", "iptables"} {
		for _, name := range boot.SavedRules[unit] {
			holdsKubernetes := strings.Contains(files[name], "KUBE-") || strings.Contains(files[name], "CNI-")
			if holdsKubernetes && files.Unit(unit).Enabled {
				cleaned = append(cleaned, "sed -i -e /KUBE-/d -e /CNI-/d /"+name)
			}
		}
	}
	docker := files.Unit("docker")
	switch {
	case cleaned != nil:
		return lasting{"The saved iptables rules include Kubernetes' own.", cleaned}
	case later.ID == forwardDrop.ID && (docker.Enabled || docker.Active):
		return lasting{
			"Docker sets that policy when it has to turn forwarding on itself.",
			[]string{appendLine(lastSysctlFile, "net.ipv4.ip_forward = 1")},
		}
	case files.Unit("nftables").Enabled:
		conf := "/" + files.NFTablesConf()
		return lasting{"What lets this through is not in " + conf + ".", rewriteFix(n, later, func(args []string) string {
			if args[0] != "nft" {
				return ""
			}
			return appendLine(conf, strings.Join(args[1:], " "))
		})}
	}
	return lasting{why: "What lets this through is in no file that is loaded at boot, unless a script adds it."}
}

func appendLine(file, line string) string {
	command := shellLine("echo", line)
	if command == "" {
		return ""
	}
	return command + " >> " + file
}

// rewriteFix turns each command of a finding's fix on a node into another. It returns none if one cannot be.
func rewriteFix(n *cluster.Node, f report.Finding, rewrite func(args []string) string) (lines []string) {
	for _, command := range commandsOn(n, f) {
		lines = append(lines, rewrite(change.Arguments(command.Run)))
	}
	if slices.Contains(lines, "") {
		return nil
	}
	return lines
}

func commandsOn(n *cluster.Node, f report.Finding) []report.Command {
	if f.Fix == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.Fix.Commands), func(command report.Command) bool { return command.Node != n.Name })
}

func permanentTwins(n *cluster.Node, f report.Finding) (lines []string) {
	for _, command := range commandsOn(n, f) {
		lines = append(lines, command.Permanent)
	}
	return lines
}

func savedSysctls(n *cluster.Node, f report.Finding) []string {
	return rewriteFix(n, f, func(args []string) string {
		if args[0] != "sysctl" {
			return ""
		}
		return appendLine(lastSysctlFile, strings.Replace(args[len(args)-1], "=", " = ", 1))
	})
}

// asDirectRules has firewalld itself add the rules of a fix to table filter.
func asDirectRules(n *cluster.Node, f report.Finding) []string {
	return rewriteFix(n, f, func(args []string) string {
		if len(args) < 4 || args[1] != "-A" {
			return ""
		}
		family := "ipv4"
		if strings.HasPrefix(args[0], "ip6tables") {
			family = "ipv6"
		}
		direct := []string{"firewall-cmd", "--permanent", "--direct", "--add-rule", family, "filter", args[2], "0"}
		return shellLine(append(direct, args[3:]...)...)
	})
}
