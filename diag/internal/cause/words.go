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

func (c *Case) nodeNames() []string {
	names := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		names[i] = n.Name
	}
	return names
}

// nodes names the case's nodes.
func (c *Case) nodes() string { return list(c.nodeNames()) }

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

// servicesDo names what the case breaks, followed by the verb in the form that fits.
func (c *Case) servicesDo(singular, plural string) string {
	if len(c.Services) > 1 {
		return c.services() + " " + plural
	}
	return c.services() + " " + singular
}

// allNotes returns the claims' own words, without repeats.
func (c *Case) allNotes() (notes []string) {
	seen := map[string]bool{"": true}
	for _, found := range c.Claims {
		if !seen[found.Note] {
			notes, seen[found.Note] = append(notes, found.Note), true
		}
	}
	return notes
}

// notes returns the claims' own sentences, the first few.
func (c *Case) notes() []string {
	notes := c.allNotes()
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
func (c *Case) proxyState() string {
	n := c.Nodes[0]
	switch pod := c.Agent(n, platform.KubeProxy); {
	case pod != nil && !cluster.IsReady(pod.Object) && !c.Objects.Partial[pod.Object]:
		return pod.String() + " is not ready."
	case pod != nil:
		return pod.String() + " is running, so its log should say why it does not sync."
	case c.Agent(nil, platform.KubeProxy) != nil && c.Objects.Listed["Pod"]:
		return "No kube-proxy pod runs on " + n.Name + ": see whether its DaemonSet's selector and tolerations fit that node."
	}
	return "Restart kube-proxy there; in k3s, k0s and MicroK8s it is part of the node's own service."
}
