package cause

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// maxNamed is how many things a sentence names before it counts the rest.
const maxNamed = 4

func list(names []string) string {
	switch n := len(names); {
	case n == 0:
		return "none"
	case n == 1:
		return names[0]
	case n > maxNamed:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed-1], ", "), n-maxNamed+1)
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}

// nodes names the case's nodes.
func (c *Case) nodes() string {
	names := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		names[i] = n.Name
	}
	return list(names)
}

// nodesDo names the case's nodes, followed by the verb in the form that fits.
func (c *Case) nodesDo(singular, plural string) string {
	if len(c.Nodes) == 1 {
		return c.nodes() + " " + singular
	}
	return c.nodes() + " " + plural
}

// services names what the case breaks.
func (c *Case) services() string {
	if len(c.Services) == 0 {
		return c.First().Conn.To.String()
	}
	return list(c.Services)
}

// notes returns the claims' own sentences, the first few.
func (c *Case) notes() (notes []string) {
	for _, found := range c.Claims {
		if found.Note != "" && !slices.Contains(notes, found.Note) {
			notes = append(notes, found.Note)
		}
	}
	if len(notes) > maxNamed {
		notes = append(notes[:maxNamed-1], fmt.Sprintf("There are %d more like these.", len(notes)-maxNamed+1))
	}
	return notes
}

func sentence(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + text[1:] + "."
}

func quoteSource(source packet.Source, text string) report.Evidence {
	return report.Evidence{File: source.File, Line: source.Line, Text: text}
}

// quoteObject points at an API object. Its text is a description, not a line of
// the file, so in a text file, where evidence is a quote, it has no line.
func quoteObject(c *cluster.Cluster, object any, text string) report.Evidence {
	return describeAt(c.Objects.Sources[object], text)
}

func describeAt(source packet.Source, text string) report.Evidence {
	if !strings.HasSuffix(source.File, ".json") && !strings.HasSuffix(source.File, ".yaml") {
		source.Line = 0
	}
	return quoteSource(source, text)
}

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
func patchService(s *cluster.Service, spec, undoSpec string) Command {
	patch := func(spec string) string {
		return kubectl(s.Namespace, "patch", "service", s.Name, "--type=merge", "-p", `{"spec":{`+spec+`}}`)
	}
	return Command{Run: patch(spec), Undo: patch(undoSpec)}
}

// each returns one remedy with the commands for all of the case's claims.
func (c *Case) each(persist string, commands func(*Claim) []Command) []Remedy {
	remedy := Remedy{Persist: persist}
	for _, found := range c.Claims {
		remedy.Commands = append(remedy.Commands, commands(found)...)
	}
	return []Remedy{remedy}
}

// ownRemedies is the Mend of an inspection whose claims bring their commands.
func ownRemedies(persist string) func(*Case) []Remedy {
	return func(c *Case) []Remedy { return c.each(persist, func(found *Claim) []Command { return found.Remedy }) }
}

// sysctl returns the command that changes a setting, and its undo.
func sysctl(n *cluster.Node, name string, from, to int64) Command {
	set := func(value int64) string { return line("sysctl", "-w", fmt.Sprintf("%s=%d", name, value)) }
	return Command{Node: n, Run: set(to), Undo: set(from)}
}

const persistSysctl = "Put the setting in a file that sorts last in /etc/sysctl.d, such as zz-kubernetes.conf, and look there for the file that sets it otherwise."

// restartProxy is the Mend of the causes for which kube-proxy must write its rules anew.
func restartProxy(c *Case) []Remedy {
	var remedy Remedy
	for _, n := range c.Nodes {
		if pod := c.RunsPod(n, "kube-proxy"); pod != nil {
			remedy.Commands = append(remedy.Commands, Command{Run: kubectl(pod.Namespace, "delete", "pod", pod.Name)})
		}
	}
	return []Remedy{remedy}
}

// proxyLogs is the Next of the same causes.
func proxyLogs(c *Case) []report.Command {
	if pod := c.RunsPod(c.Nodes[0], "kube-proxy"); pod != nil {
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

// proxyState says what the API shows of a node's kube-proxy pod.
func (c *Case) proxyState() string {
	n := c.Nodes[0]
	switch pod := c.RunsPod(n, "kube-proxy"); {
	case pod != nil && !cluster.IsReady(pod.Object) && !c.Objects.Partial[pod.Object]:
		return pod.String() + " is not ready."
	case pod != nil:
		return pod.String() + " is running, so its log should say why it does not sync."
	case c.RunsPod(nil, "kube-proxy") != nil && c.Objects.Listed["Pod"]:
		return "No kube-proxy pod runs on " + n.Name + ": see whether its DaemonSet's selector and tolerations fit that node."
	}
	return "Restart kube-proxy there; in k3s, k0s and MicroK8s it is part of the node's own service."
}
