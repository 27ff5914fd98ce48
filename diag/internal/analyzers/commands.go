package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file builds the commands of fixes.

// line quotes a command. It is "" if that cannot be done safely, which makes
// the whole remedy unusable.
func line(args ...string) string {
	text, _ := change.Line(args...)
	return text
}

// kubectl returns a kubectl command on one object, or "" if its names are none
// that the API would accept, and so might be read as flags.
func kubectl(namespace, verb, kind, name string, more ...string) string {
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return ""
	}
	return line(slices.Concat([]string{"kubectl", "-n", namespace, verb}, strings.Fields(kind), []string{name}, more)...)
}

// patchService returns the command that changes a Service's spec, and its undo.
func patchService(s *cluster.Service, spec, undoSpec string) analysis.Command {
	patch := func(spec string) string {
		return kubectl(s.Namespace, "patch", "service", s.Name, "--type=merge", "-p", `{"spec":{`+spec+`}}`)
	}
	return analysis.Command{Run: patch(spec), Undo: patch(undoSpec)}
}

// fixForEach returns one remedy with the commands for all of the case's claims.
func fixForEach(group *analysis.Group, persist string, commands func(*analysis.Diagnostic) []analysis.Command) []analysis.SuggestedFix {
	fix := analysis.SuggestedFix{Persist: persist}
	for _, diagnostic := range group.Diagnostics {
		fix.Commands = append(fix.Commands, commands(diagnostic)...)
	}
	return []analysis.SuggestedFix{fix}
}

// suggestOwnCommands is the Mend of an inspection whose claims bring their commands.
func suggestOwnCommands(persist string) func(*analysis.Group) []analysis.SuggestedFix {
	return func(group *analysis.Group) []analysis.SuggestedFix {
		return fixForEach(group, persist, func(diagnostic *analysis.Diagnostic) []analysis.Command { return diagnostic.Commands })
	}
}

// sysctl returns the command that changes a setting, and its undo.
func sysctl(n *cluster.Node, name string, from, to int64) analysis.Command {
	set := func(value int64) string { return line("sysctl", "-w", fmt.Sprintf("%s=%d", name, value)) }
	return analysis.Command{Node: n, Run: set(to), Undo: set(from)}
}

const persistSysctl = "Put the setting in a file that sorts last in /etc/sysctl.d, such as zz-kubernetes.conf, and look there for the file that sets it otherwise."

// restartProxy is the Mend of the causes for which kube-proxy must write its rules anew.
func restartProxy(group *analysis.Group) []analysis.SuggestedFix {
	var fix analysis.SuggestedFix
	for _, n := range group.Nodes {
		if pod := group.Cluster.Agent(n, platform.KubeProxy); pod != nil {
			fix.Commands = append(fix.Commands, analysis.Command{Run: kubectl(pod.Namespace, "delete", "pod", pod.Name)})
		}
	}
	return []analysis.SuggestedFix{fix}
}

// proxyLogs is the Next of the same causes.
func proxyLogs(group *analysis.Group) []report.Command {
	if pod := group.Cluster.Agent(group.Nodes[0], platform.KubeProxy); pod != nil {
		return onKubectl(kubectl(pod.Namespace, "logs", "", pod.Name, "--tail=50"))
	}
	return onKubectl("kubectl -n kube-system get pods -o wide")
}

func onKubectl(command string) []report.Command {
	if command == "" {
		return nil
	}
	return []report.Command{{Run: command}}
}

// restartPlugin deletes the network plugin's pod on the case's nodes, so that a
// new one sets them up afresh.
func restartPlugin(group *analysis.Group) (fix analysis.SuggestedFix) {
	plugins := platform.Select(func(plugin *platform.Component) bool { return plugin.SetsUpRoutes })
	for _, n := range group.Nodes {
		if agent := group.Cluster.Agent(n, plugins...); agent != nil {
			fix.Commands = append(fix.Commands, analysis.Command{Run: kubectl(agent.Namespace, "delete", "pod", agent.Name)})
		}
	}
	return fix
}

// disarm deletes a rule or, where nft would need its handle for that, accepts
// the traffic just before it.
func disarm(n *cluster.Node, rule packet.Step, traffic change.Traffic) analysis.Command {
	run, undo, err := change.Delete(rule)
	if err != nil {
		run, undo, _ = change.Accept(rule.Place, traffic)
	}
	return analysis.Command{Node: n, Run: run, Undo: undo}
}
