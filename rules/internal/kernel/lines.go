package kernel

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// ReadLines hands each line that is neither blank nor a comment to read, and
// returns its errors as problems. The line is a copy, without its indentation.
func ReadLines(text string, start packet.Source, read func(line string, at packet.Source) error) []packet.Problem {
	var problems []packet.Problem
	at := packet.Source{File: start.File, Line: max(start.Line, 1) - 1}
	for line := range strings.Lines(text) {
		at.Line++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := read(strings.Clone(line), at); err != nil {
			problems = append(problems, packet.Problem{Source: at, Cause: err.Error()})
		}
	}
	return problems
}
