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
	if slices.ContainsFunc(skips, func(s paste.Skip) bool { return s.Lost }) {
		w.line("$")
		w.text.WriteString(Unreadable)
	}
	return w.text.String()
}

// cutDown reports false for a piece of which nothing is to be kept.
func cutDown(piece paste.Piece) (paste.Piece, bool) {
	switch piece.Kind {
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

// writer writes pieces so that paste.Split finds each again, with all that it knew of it.
type writer struct {
	text      strings.Builder
	namesNode func(word string) bool
	// hint and caption are those in force at the end of the text.
	hint, caption string
}

func (w *writer) line(line string) { w.text.WriteString(line + "\n") }

func (w *writer) add(piece paste.Piece) {
	needsPrompt := w.text.Len() > 0 || piece.Fragment || cmp.Or(piece.Command, piece.Host, piece.Pod) != ""
	if IsOfAHost(piece) {
		w.introduce(piece)
	}
	if needsPrompt {
		w.line(prompt(piece) + commandLine(piece))
	}
	if piece.Text != "" {
		w.line(strings.TrimSuffix(piece.Text, "\n"))
	}
	// Only the next prompt shows that a command printed nothing, or where a server's answer ends.
	if piece.Text == "" || piece.Kind == paste.Attempt {
		w.line(strings.TrimSpace(prompt(piece)))
	}
}

var hostWord = regexp.MustCompile(`\w[\w.-]*\w`)

// introduce writes the words by which the prose above a piece told its node.
func (w *writer) introduce(piece paste.Piece) {
	nodes := slices.DeleteFunc(hostWord.FindAllString(piece.Caption, -1), func(word string) bool { return !w.namesNode(word) })
	caption := strings.Join(nodes, ", ")
	if piece.Hint == w.hint && caption == w.caption {
		return
	}
	if w.text.Len() > 0 {
		w.line("$") // ends the piece above
	}
	if piece.Hint != w.hint && piece.Hint != "" {
		w.line("On node " + piece.Hint + ":")
	}
	w.line("See " + cmp.Or(caption, "this") + ":")
	w.hint = piece.Hint
	w.caption = caption
}

var notInHostName = regexp.MustCompile(`[^\w.-]`)

func prompt(piece paste.Piece) string {
	switch {
	case piece.Pod == "/":
		return "/ # " // as in a container
	case piece.Host == "":
		return "$ "
	}
	return "user@" + notInHostName.ReplaceAllString(piece.Host, "-") + ":~$ "
}

func commandLine(piece paste.Piece) string {
	line := piece.Command
	if line == "" && piece.Kind != paste.Attempt {
		line = "cat" // which says nothing of its output
	}
	if piece.Fragment {
		line += " | grep ."
	}
	namespace, pod, _ := strings.Cut(piece.Pod, "/")
	switch {
	case pod == "":
		return line
	case namespace == "":
		return "kubectl exec " + pod + " -- " + line
	}
	return "kubectl exec -n " + namespace + " " + pod + " -- " + line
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
