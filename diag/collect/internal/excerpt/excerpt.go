// Package excerpt cuts saved text down to what a collection would hold: the
// tools' output that package paste recognises, and the allowed fields of API
// objects. Prose, prompts and all other commands are left out. What the readers
// learn from those, such as the host that a command ran on, is written anew.
package excerpt

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cilium"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// Unreadable stands for text that may have held rules and could not be read. The
// readers take it for a stray rule, so the excerpt passes no check that the original would not.
const Unreadable = "Text that could not be read is left out here. It may have held rules: -j UNKNOWN\n"

// largeList is the size from which a text that starts as API objects is taken to be nothing else.
const largeList = 1 << 20

var (
	jsonObjects = regexp.MustCompile(`^[\s\[]*\{\s*"(?:apiVersion|kind|items|metadata)"\s*:`)
	yamlList    = regexp.MustCompile(`^(?:(?:#.*|---.*|apiVersion: .*|kind: .*)\n)*items:`)
)

func head(text string) string { return text[:min(len(text), 4<<10)] }

// Of returns the excerpt of a text that paste.Clean has been through. It is
// empty if nothing is recognised. Of a caption it keeps only the words that name a node.
func Of(text string, namesNode func(word string) bool) string {
	isLarge := len(text) >= largeList
	switch {
	case jsonObjects.MatchString(head(text)) && (isLarge || strings.Contains(text, objects.LogsStart)):
		return trimJSON(withoutLogs(text))
	case yamlList.MatchString(head(text)) && isLarge:
		return trimYAML(text)
	}
	pieces, skips := paste.Split(text)
	w := &writer{namesNode: namesNode}
	hosts := map[string]bool{}
	for _, piece := range pieces {
		if IsOfAHost(piece) {
			hosts[cmp.Or(piece.Host, piece.Hint)] = true
		}
	}
	for _, piece := range pieces {
		if len(hosts) < 2 {
			piece.Hint = "" // it is a guess from prose, and serves only to tell hosts apart
		}
		if kept, ok := cutDown(piece); ok {
			w.add(kept)
		}
	}
	w.endBlock()
	lost := map[string]bool{}
	for _, skip := range skips {
		if skip.Lost && !lost[skip.Host] {
			lost[skip.Host] = true
			w.addLoss(skip.Host)
		}
	}
	return w.text.String()
}

// programsError tells an error, which starts with its program, from a remark in its place.
var programsError = regexp.MustCompile(`^\S+(?: v\S+(?: \(\w+\))?)?: `)

// cutDown reports false for a piece of which nothing is to be kept.
func cutDown(piece paste.Piece) (paste.Piece, bool) {
	switch piece.Kind {
	case paste.Failure:
		if !programsError.MatchString(piece.Text) {
			piece.Text = "The command failed."
		}
		return piece, true
	case paste.Attempt:
		return trimAttempt(piece)
	case paste.JSON:
		if IsOfAHost(piece) {
			return piece, true
		}
		if !strings.Contains(piece.Text, `"kind"`) && !strings.Contains(piece.Text, `"items"`) {
			return piece, false
		}
		piece.Text = trimJSON(piece.Text)
	case paste.YAML:
		piece.Text = trimYAML(piece.Text)
	case paste.Description:
		piece.Text = trimDescriptions(piece.Text)
	case paste.Table:
		table := objects.ReadTable(piece.Text, objects.Origin{Command: piece.Command})
		if !table.Usable() && len(table.Problems) == 0 {
			return piece, false
		}
	default:
		return piece, true
	}
	piece.Command = trimKubectl(piece.Command)
	return piece, piece.Text != ""
}

// IsOfAHost reports whether a piece shows the state of a node or a pod.
func IsOfAHost(piece paste.Piece) bool {
	if piece.Kind != paste.JSON {
		return !slices.Contains([]paste.Kind{paste.YAML, paste.Table, paste.Description, paste.Attempt}, piece.Kind)
	}
	if jsonObjects.MatchString(head(piece.Text)) {
		return false
	}
	_, isDump := rules.Recognize(piece.Text, piece.Command)
	_, isCilium := cilium.Recognize(piece.Text, piece.Command)
	isEmptyList := strings.Trim(piece.Text, "[] \n") == ""
	return isDump || isCilium || isEmptyList
}

// The flags of kubectl that say what its output lists. The others may hold a token, or name a user or a server.
var (
	kubectlSwitches = []string{"-A", "--all-namespaces", "--show-labels", "--no-headers", "-w", "--watch", "--"}
	kubectlOptions  = []string{"-n", "--namespace", "-l", "--selector", "--field-selector", "-f", "--filename", "-o", "--output", "-L"}
)

func trimKubectl(command string) string {
	var kept []string
	words := strings.Fields(command)
	for i := 0; i < len(words); i++ {
		word := words[i]
		flag, _, hasValue := strings.Cut(word, "=")
		switch {
		case word[0] != '-', slices.Contains(kubectlSwitches, flag), slices.Contains(kubectlOptions, flag):
			kept = append(kept, word)
		case len(word) > 2 && slices.Contains(kubectlOptions, word[:2]):
			kept = append(kept, word[:2], word[2:])
		case !hasValue && i+1 < len(words) && mayBeValue(words[i+1]):
			i++
		}
	}
	return strings.Join(kept, " ")
}

func mayBeValue(word string) bool { return word[0] != '-' && word != "get" && word != "describe" }
