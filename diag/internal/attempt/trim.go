package attempt

import (
	"regexp"
	"slices"
	"strings"
)

// This file cuts a run down to what may be shown to others.

var (
	userInURL = regexp.MustCompile(`(://|\s["']?)[^\s/@"']+@`)
	urlPath   = regexp.MustCompile(`( ["']?(?:\w+://)?[^\s/"']*[^\s/"':])/[^\s"']+`)
	query     = regexp.MustCompile(`\?[^\s"')]+`)
)

// leftOutAnswer stands for what a server sent.
const leftOutAnswer = "<html><!-- the answer is left out --></html>"

// maxCommandWords bounds the work on a command, which is read again for each of its words.
const maxCommandWords = 100

// Trim keeps only those words of a command, and lines of its output, without which it would
// be read otherwise. So credentials, headers and the server's answer go. It reports false
// if the run shows no connection, or cannot be cut down.
func Trim(run Run) (Run, bool) {
	results := Read(run)
	if len(results) == 0 {
		return Run{}, false
	}
	trimmed := Run{Command: withoutCredentials(run.Command), Ended: run.Ended}
	readsAlike := func(lines []string) bool {
		trimmed.Output = strings.Join(lines, "\n") + "\n"
		return slices.Equal(Read(trimmed), results)
	}
	lines := strings.Split(strings.TrimSuffix(withoutCredentials(run.Output), "\n"), "\n")
	lines = fewest(lines, readsAlike)
	isStatusLine := len(lines) == 1 && strings.HasPrefix(lines[0], "HTTP/")
	if !isStatusLine && readsAlike([]string{leftOutAnswer}) {
		lines = []string{leftOutAnswer}
	}
	if !readsAlike(lines) {
		return Run{}, false
	}
	command, ok := trimCommand(trimmed, results)
	trimmed.Command = command
	return trimmed, ok
}

// Quote returns what a report may show of a run with the given results: the command
// as Trim leaves it, or the error that stands for it. It is "" if there is neither.
func Quote(run Run, results []Result) string {
	if run.Command == "" {
		return withoutCredentials(strings.TrimSpace(run.Output))
	}
	command, _ := trimCommand(run, results)
	// A path may hold a token. Trim keeps it, as an Ingress routes by it.
	return urlPath.ReplaceAllString(command, "$1/…")
}

func trimCommand(run Run, results []Result) (string, bool) {
	readsAlike := func(words []string) bool {
		shorter := Run{Command: strings.Join(words, " "), Output: run.Output, Ended: run.Ended}
		keepsCommand := len(words) > 0 || run.Command == ""
		return keepsCommand && slices.Equal(Read(shorter), results)
	}
	line := withoutCredentials(run.Command)
	for _, candidate := range []string{withoutPreamble(line), line} {
		words := shellWord.FindAllString(candidate, -1)
		if len(words) <= maxCommandWords && readsAlike(words) {
			return strings.Join(fewest(words, readsAlike), " "), true
		}
	}
	return "", false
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
