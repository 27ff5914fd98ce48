package analysis

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
)

// MaxNamed is how many things a sentence names before it counts the rest.
const MaxNamed = 4

// List gives "a, b and c", or "a, b, c and 7 more".
func List(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return english.List(names, MaxNamed-1)
}

func (g *Group) nodeNames() []string {
	names := make([]string, len(g.Nodes))
	for i, n := range g.Nodes {
		names[i] = n.Name
	}
	return names
}

// NodeList names the group's nodes.
func (g *Group) NodeList() string { return List(g.nodeNames()) }

// NodesDo names the group's nodes, followed by the verb in the form that fits.
func (g *Group) NodesDo(singular, plural string) string {
	if len(g.Nodes) == 1 {
		return g.NodeList() + " " + singular
	}
	return g.NodeList() + " " + plural
}

// ServiceList names what the group breaks.
func (g *Group) ServiceList() string {
	if len(g.Services) == 0 {
		return g.First().Pass.Conn.To.String()
	}
	return List(g.Services)
}

// ServicesDo names what the group breaks, followed by the verb in the form that fits.
func (g *Group) ServicesDo(singular, plural string) string {
	if len(g.Services) > 1 {
		return g.ServiceList() + " " + plural
	}
	return g.ServiceList() + " " + singular
}

// AllNotes returns the diagnostics' own words, without repeats.
func (g *Group) AllNotes() (notes []string) {
	seen := map[string]bool{"": true}
	for _, diagnostic := range g.Diagnostics {
		if !seen[diagnostic.Note] {
			seen[diagnostic.Note] = true
			notes = append(notes, diagnostic.Note)
		}
	}
	return notes
}

// Notes returns the diagnostics' own sentences, the first few.
func (g *Group) Notes() []string {
	notes := g.AllNotes()
	if len(notes) > MaxNamed {
		notes = append(notes[:MaxNamed-1], fmt.Sprintf("There are %d more like these.", len(notes)-MaxNamed+1))
	}
	return notes
}

var sentenceStarts = strings.Fields("a an chain chains it its link no nothing only rules set some the there this whether which what")

// Sentence gives a phrase its capital letter and its full stop.
func Sentence(text string) string {
	if text == "" {
		return ""
	}
	// A node's or a link's name keeps its spelling.
	if first, _, _ := strings.Cut(text, " "); slices.Contains(sentenceStarts, first) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return text + "."
}
