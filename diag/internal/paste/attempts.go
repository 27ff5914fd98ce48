package paste

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/attempt"
)

// This file finds the runs of curl and its kin. Their output may be any text,
// so it has no shape: it is whatever follows the command.

// attemptLines bounds the output that is kept of one run.
const attemptLines = 200

// attemptDraft is a piece of kind Attempt that may still grow.
type attemptDraft struct {
	Piece
	lines []string
	// fences counts the starts and ends of code blocks since the command.
	fences int
}

// startsAtOnce reports whether the line after the command is output.
func (a *attemptDraft) startsAtOnce() bool { return len(a.lines) > 1 && a.lines[1] != "" }

// beginAttempt starts a run at the line at hand, which holds its command.
func (s *splitter) beginAttempt(c command, line string) {
	piece := Piece{Kind: Attempt, Line: s.number, Command: c.line, Host: c.host, Pod: c.pod}
	if c.pod == "" && c.inContainer {
		piece.Pod = "/"
	}
	s.attempt = &attemptDraft{Piece: piece, lines: []string{line}}
}

// addToAttempt takes a line that belongs to no listing for output of the run at hand.
func (s *splitter) addToAttempt(line string) {
	if s.attempt == nil {
		if s.command.line == "" && attempt.IsError(line) { // the post does not show the command
			s.close()
			s.beginAttempt(command{}, line)
			s.endAttempt(true)
		}
		return
	}
	a := s.attempt
	if s.number-a.Line >= attemptLines {
		s.endAttempt(false)
		return
	}
	for a.Line+len(a.lines) < s.number {
		a.lines = append(a.lines, "")
	}
	a.lines = append(a.lines, line)
}

// fenceAttempt ends the run at hand with its code block. If that has only the
// command, the output may be in the next block.
func (s *splitter) fenceAttempt() {
	a := s.attempt
	if a == nil {
		return
	}
	a.fences++
	if a.startsAtOnce() || a.fences == 3 {
		s.endAttempt(true)
	}
}

// endAttempt ends the run at hand. Marked says that a prompt or a fence ends it.
func (s *splitter) endAttempt(marked bool) {
	a := s.attempt
	if a == nil {
		return
	}
	s.attempt = nil
	a.Text = strings.Join(a.lines, "\n") + "\n"
	// After a blank line, the writer's own words may have followed the command.
	a.Fragment = !marked || !a.startsAtOnce()
	s.pieces = append(s.pieces, a.Piece)
}
