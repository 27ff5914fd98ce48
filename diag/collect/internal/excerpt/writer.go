package excerpt

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
)

// writer writes pieces so that paste.Split finds each again, with all that it knew of it.
type writer struct {
	text      strings.Builder
	namesNode func(word string) bool
	// hint and caption are those in force at the end of the text.
	hint, caption string
	// block is nil unless the text ends inside one.
	block *openBlock
}

// openBlock is a paste.Block that is being written.
type openBlock struct {
	*paste.Block
	node string
	// last is the piece under the last heading.
	last paste.Piece
	// elided says that a line stands for lines left out.
	elided bool
}

// write starts a new line with a text. It does not end that line, as a dump that was cut off is known by its open last line.
func (w *writer) write(text string) {
	if written := w.text.String(); written != "" && !strings.HasSuffix(written, "\n") {
		w.text.WriteByte('\n')
	}
	w.text.WriteString(text)
}

func (w *writer) line(line string) { w.write(line + "\n") }

func (w *writer) add(piece paste.Piece) {
	if w.block != nil && w.block.Block != piece.Block {
		w.endBlock()
	}
	if w.block == nil && piece.Block != nil {
		w.block = &openBlock{Block: piece.Block, node: piece.Host}
		w.line("# node " + piece.Host)
	}
	// Whatever follows a block that lacks its end counts as a part of it, prompts and all.
	if w.block != nil && piece.Host == w.block.node && piece.Pod == "" && IsOfAHost(piece) {
		w.addToBlock(piece)
		return
	}
	needsPrompt := w.text.Len() > 0 || piece.Fragment || cmp.Or(piece.Command, piece.Host, piece.Pod) != ""
	if IsOfAHost(piece) {
		w.introduce(piece)
	}
	if needsPrompt {
		w.line(prompt(piece) + commandLine(piece))
	}
	w.write(piece.Text)
	// Only the next prompt shows that a command printed nothing, or where a server's answer ends.
	if piece.Text == "" || piece.Kind == paste.Attempt {
		w.line(strings.TrimSpace(prompt(piece)))
	}
}

func (w *writer) addToBlock(piece paste.Piece) {
	b := w.block
	sameOutput := b.last.Text != "" && piece.Text != "" && b.last.Command == piece.Command && b.last.Fragment == piece.Fragment
	if !sameOutput {
		heading := "# " + cmp.Or(piece.Command, "cat /dev/stdin")
		if piece.Fragment {
			heading += filter
		}
		w.line(heading)
	}
	b.last = piece
	w.write(piece.Text)
	if piece.Fragment && !b.Whole {
		w.line("...")
		b.elided = true
	}
}

// endBlock leaves a block without its last line if nothing else shows that it is not whole.
func (w *writer) endBlock() {
	if w.block != nil && (w.block.Whole || w.block.elided) {
		w.line("# end")
	}
	w.block = nil
}

// addLoss stands in for what may have been rules of a host.
func (w *writer) addLoss(host string) {
	w.line(strings.TrimSpace(prompt(paste.Piece{Host: host})))
	w.write(Unreadable)
}

// filter makes a command's output a fragment.
const filter = " | grep ."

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
		line += filter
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
