package cause

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
)

// MaxNamed is how many things a sentence names before it counts the rest.
const MaxNamed = 4

func List(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return english.List(names, MaxNamed-1)
}

func (group *Group) nodeNames() []string {
	names := make([]string, len(group.Nodes))
	for i, n := range group.Nodes {
		names[i] = n.Name
	}
	return names
}

// NodeList names the case's nodes.
func (group *Group) NodeList() string { return List(group.nodeNames()) }

// NodesDo names the case's nodes, followed by the verb in the form that fits.
func (group *Group) NodesDo(singular, plural string) string {
	if len(group.Nodes) == 1 {
		return group.NodeList() + " " + singular
	}
	return group.NodeList() + " " + plural
}

// ServiceList names what the case breaks.
func (group *Group) ServiceList() string {
	if len(group.Services) == 0 {
		return group.First().Pass.Conn.To.String()
	}
	return List(group.Services)
}

// ServicesDo names what the case breaks, followed by the verb in the form that fits.
func (group *Group) ServicesDo(singular, plural string) string {
	if len(group.Services) > 1 {
		return group.ServiceList() + " " + plural
	}
	return group.ServiceList() + " " + singular
}

// AllNotes returns the claims' own words, without repeats.
func (group *Group) AllNotes() (notes []string) {
	seen := map[string]bool{"": true}
	for _, diagnostic := range group.Diagnostics {
		if !seen[diagnostic.Note] {
			notes, seen[diagnostic.Note] = append(notes, diagnostic.Note), true
		}
	}
	return notes
}

// Notes returns the claims' own sentences, the first few.
func (group *Group) Notes() []string {
	notes := group.AllNotes()
	if len(notes) > MaxNamed {
		notes = append(notes[:MaxNamed-1], fmt.Sprintf("There are %d more like these.", len(notes)-MaxNamed+1))
	}
	return notes
}

var sentenceStarts = strings.Fields("a an chain chains it its link no nothing only rules set some the there this whether which what")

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
