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
	// commandLines counts the first lines, which hold the command.
	commandLines int
	// fences counts the starts and ends of code blocks since the command.
	fences int
}

// startsAtOnce reports whether the line after the command is output.
func (a *attemptDraft) startsAtOnce() bool {
	return len(a.lines) > a.commandLines && a.lines[a.commandLines] != ""
}

// extendCommand takes the line with the given number for more of the command.
func (a *attemptDraft) extendCommand(more string, number int) {
	a.Command = strings.TrimSuffix(a.Command, `\`) + more
	if len(a.lines) == a.commandLines {
		a.commandLines++
	}
	for a.Line+len(a.lines) <= number {
		a.lines = append(a.lines, "")
	}
}

// Run returns the command and output of a piece of kind Attempt.
func (p Piece) Run() attempt.Run {
	run := attempt.Run{Command: p.Command, Output: p.Text, Ended: !p.Fragment}
	if p.Command != "" {
		_, run.Output, _ = strings.Cut(p.Text, "\n")
	}
	return run
}

// continueAttempt reports whether a line belongs to the command of the run at hand, and takes
// it if so. That is the line after a backslash, and an "echo $?" at the next prompt.
func (s *splitter) continueAttempt(line string) bool {
	a := s.attempt
	if a == nil || s.number-a.Line >= attemptLines {
		return false
	}
	followsBackslash := attempt.IsContinued(a.Command) && s.number == a.Line+a.commandLines
	if followsBackslash && !attempt.IsError(line) {
		a.extendCommand(" "+line, s.number)
		return true
	}
	const echoStatus = "echo $?"
	if !strings.HasSuffix(line, echoStatus) || strings.HasSuffix(a.Command, echoStatus) {
		return false
	}
	if c, _ := parsePrompt(line); c.line != echoStatus {
		return false
	}
	a.extendCommand("; "+echoStatus, s.number)
	return true
}

// beginAttempt starts a run at the line at hand, which holds its command.
func (s *splitter) beginAttempt(c command, line string) {
	piece := Piece{Kind: Attempt, Line: s.number, Command: c.line, Host: c.host, Pod: c.pod}
	if c.pod == "" && c.inContainer {
		piece.Pod = "/"
	}
	s.attempt = &attemptDraft{Piece: piece, lines: []string{line}, commandLines: 1}
}

// addToAttempt takes a line that belongs to no listing for output of the run at hand.
func (s *splitter) addToAttempt(line string) {
	if s.attempt == nil {
		if attempt.IsError(line) { // its command is not shown, or cannot be read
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
