package cause

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// maxNamed is how many things a sentence names before it counts the rest.
const maxNamed = 4

func list(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return english.List(names, maxNamed-1)
}

func (group *Group) nodeNames() []string {
	names := make([]string, len(group.Nodes))
	for i, n := range group.Nodes {
		names[i] = n.Name
	}
	return names
}

// nodes names the case's nodes.
func (group *Group) nodes() string { return list(group.nodeNames()) }

// nodesDo names the case's nodes, followed by the verb in the form that fits.
func (group *Group) nodesDo(singular, plural string) string {
	if len(group.Nodes) == 1 {
		return group.nodes() + " " + singular
	}
	return group.nodes() + " " + plural
}

// services names what the case breaks.
func (group *Group) services() string {
	if len(group.Services) == 0 {
		return group.First().Conn.To.String()
	}
	return list(group.Services)
}

// servicesDo names what the case breaks, followed by the verb in the form that fits.
func (group *Group) servicesDo(singular, plural string) string {
	if len(group.Services) > 1 {
		return group.services() + " " + plural
	}
	return group.services() + " " + singular
}

// allNotes returns the claims' own words, without repeats.
func (group *Group) allNotes() (notes []string) {
	seen := map[string]bool{"": true}
	for _, diagnostic := range group.Diagnostics {
		if !seen[diagnostic.Note] {
			notes, seen[diagnostic.Note] = append(notes, diagnostic.Note), true
		}
	}
	return notes
}

// notes returns the claims' own sentences, the first few.
func (group *Group) notes() []string {
	notes := group.allNotes()
	if len(notes) > maxNamed {
		notes = append(notes[:maxNamed-1], fmt.Sprintf("There are %d more like these.", len(notes)-maxNamed+1))
	}
	return notes
}

var sentenceStarts = strings.Fields("a an chain chains it its link no nothing only rules set some the there this whether which what")

func sentence(text string) string {
	if text == "" {
		return ""
	}
	// A node's or a link's name keeps its spelling.
	if first, _, _ := strings.Cut(text, " "); slices.Contains(sentenceStarts, first) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return text + "."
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

// proxyState says what the API shows of a node's kube-proxy pod.
func (group *Group) proxyState() string {
	n := group.Nodes[0]
	switch pod := group.Agent(n, platform.KubeProxy); {
	case pod != nil && !cluster.IsReady(pod.Object) && !group.Objects.Partial[pod.Object]:
		return pod.String() + " is not ready."
	case pod != nil:
		return pod.String() + " is running, so its log should say why it does not sync."
	case group.Agent(nil, platform.KubeProxy) != nil && group.Objects.Listed["Pod"]:
		return "No kube-proxy pod runs on " + n.Name + ": see whether its DaemonSet's selector and tolerations fit that node."
	}
	return "Restart kube-proxy there; in k3s, k0s and MicroK8s it is part of the node's own service."
}
