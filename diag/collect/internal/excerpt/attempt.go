package excerpt

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/attempt"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
)

var (
	shellWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	userInURL = regexp.MustCompile(`(://|\s["']?)[^\s/@"']+@`)
	query     = regexp.MustCompile(`\?[^\s"')]+`)
)

// leftOutAnswer stands for what a server sent.
const leftOutAnswer = "<html><!-- the answer is left out --></html>"

// maxCommandWords bounds the work on a command, which is read again for each of its words.
const maxCommandWords = 100

// trimAttempt keeps only those words of a command, and lines of its output, without
// which it would be read otherwise. So credentials, headers and the server's answer go.
func trimAttempt(piece paste.Piece) (paste.Piece, bool) {
	output := piece.Text
	if piece.Command != "" {
		_, output, _ = strings.Cut(output, "\n")
	}
	results := attempt.Read(attempt.Run{Command: piece.Command, Output: output, Ended: !piece.Fragment})
	words := shellWord.FindAllString(withoutCredentials(piece.Command), -1)
	if len(results) == 0 || len(words) > maxCommandWords {
		return piece, false
	}
	readsAlike := func(words, lines []string) bool {
		run := attempt.Run{Command: strings.Join(words, " "), Output: strings.Join(lines, "\n") + "\n", Ended: true}
		return slices.Equal(attempt.Read(run), results)
	}
	lines := strings.Split(strings.TrimSuffix(withoutCredentials(output), "\n"), "\n")
	lines = fewest(lines, func(lines []string) bool { return readsAlike(words, lines) })
	isStatusLine := len(lines) == 1 && strings.HasPrefix(lines[0], "HTTP/")
	if !isStatusLine && readsAlike(words, []string{leftOutAnswer}) {
		lines = []string{leftOutAnswer}
	}
	words = fewest(words, func(words []string) bool { return len(words) > 0 && readsAlike(words, lines) })
	if !readsAlike(words, lines) {
		return piece, false
	}
	piece.Command = strings.Join(words, " ")
	piece.Text = strings.Join(lines, "\n")
	piece.Fragment = false
	return piece, true
}

func withoutCredentials(text string) string {
	return query.ReplaceAllString(userInURL.ReplaceAllString(text, "$1"), "")
}

// fewest drops all the parts that it can while they still suffice. It tries two at once first, as an option goes with its value.
func fewest(parts []string, suffice func([]string) bool) []string {
	for _, count := range []int{2, 1} {
		for i := len(parts) - count; i >= 0; i = min(i-1, len(parts)-count) {
			if fewer := slices.Concat(parts[:i], parts[i+count:]); suffice(fewer) {
				parts = fewer
			}
		}
	}
	return parts
}
