package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file builds the commands that several analyzers suggest.

// How to make a change last, for the fixes that share a way.
const (
	persistManifest = "Change the manifest too."
	persistDeletion = "Remove the rule where it comes from too."
	persistSysctl   = "Put the setting in a file that sorts last in /etc/sysctl.d, such as zz-kubernetes.conf, " +
		"and look there for the file that sets it otherwise."
)

// shellLine quotes a command for the shell. It returns "" if that cannot be done
// safely, and a fix with such a command is not printed.
func shellLine(args ...string) string {
	text, _ := change.Line(args...)
	return text
}

// validNames reports whether the API would accept an object's names. Others might be read as flags.
func validNames(namespace, name string) bool {
	return len(validation.IsDNS1123Label(namespace)) == 0 && len(validation.IsDNS1123Subdomain(name)) == 0
}

// kubectl returns a kubectl command on one object, or "" if its names are not valid. kind may be "".
func kubectl(namespace, verb, kind, name string, more ...string) string {
	if !validNames(namespace, name) {
		return ""
	}
	return shellLine(slices.Concat([]string{"kubectl", "-n", namespace, verb}, strings.Fields(kind), []string{name}, more)...)
}

// onKubectl wraps a kubectl command as a finding's next step. It returns nil for "".
func onKubectl(command string) []report.Command {
	if command == "" {
		return nil
	}
	return []report.Command{{Run: command}}
}

// patchService returns the command that changes a Service's spec, and its undo.
func patchService(service *cluster.Service, spec, undoSpec string) analysis.Command {
	patch := func(spec string) string {
		return kubectl(service.Namespace, "patch", "service", service.Name, "--type=merge", "-p", `{"spec":{`+spec+`}}`)
	}
	return analysis.Command{Run: patch(spec), Undo: patch(undoSpec)}
}

// deletePod returns the command that deletes a pod, so that its controller makes a new one.
func deletePod(pod *cluster.Pod) analysis.Command {
	return analysis.Command{Run: kubectl(pod.Namespace, "delete", "pod", pod.Name)}
}

// setSysctl returns the command that changes a setting, and its undo.
func setSysctl(n *cluster.Node, name string, from, to int64) analysis.Command {
	set := func(value int64) string { return shellLine("sysctl", "-w", fmt.Sprintf("%s=%d", name, value)) }
	return analysis.Command{Node: n, Run: set(to), Undo: set(from)}
}

// disableRule deletes a rule or, where nft would need its handle for that, accepts
// the traffic just before it.
func disableRule(n *cluster.Node, rule packet.Step, traffic change.Traffic) analysis.Command {
	run, undo, err := change.Delete(rule)
	if err != nil {
		run, undo, _ = change.Accept(rule.Place, traffic)
	}
	return analysis.Command{Node: n, Run: run, Undo: undo}
}

// fixForEach returns a single fix, with the commands for all of the group's diagnostics.
func fixForEach(group *analysis.Group, persist string, commands func(*analysis.Diagnostic) []analysis.Command) []analysis.SuggestedFix {
	fix := analysis.SuggestedFix{Persist: persist}
	for _, d := range group.Diagnostics {
		fix.Commands = append(fix.Commands, commands(d)...)
	}
	return []analysis.SuggestedFix{fix}
}

// suggestOwnCommands returns the SuggestFixes of an analyzer that puts the commands in its diagnostics.
func suggestOwnCommands(persist string) func(*analysis.Group) []analysis.SuggestedFix {
	return func(group *analysis.Group) []analysis.SuggestedFix {
		return fixForEach(group, persist, func(d *analysis.Diagnostic) []analysis.Command { return d.Commands })
	}
}
