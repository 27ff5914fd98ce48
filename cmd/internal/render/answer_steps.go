package render

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// The part of an answer that says what to do.

// addStepsOfOnly moves what to do about the only cause up into the answer.
func (a *answer) addStepsOfOnly(cause *section, o Options) {
	hasNext, hasFix := len(cause.Next) > 0, len(fixCommands(cause.Finding)) > 0
	// Looking comes first: a fix may destroy what there was to see.
	if hasNext && a.addCommands(nextPurpose(cause.Finding), "", cause.Next, o) {
		cause.Next = nil
	}
	if hasFix {
		cause.FixGiven = a.addFix(fixPurpose(cause.Finding), cause.Fix, o)
	}
	if !hasNext && !hasFix && len(cause.Details) <= adviceLines {
		a.Points = append(a.Points, detailPoints(cause.Details)...)
		cause.Details = nil
	}
}

// addFirstStep says where to start, among several causes.
func (a *answer) addFirstStep(causes []*section, o Options) {
	open := filtered(causes, func(s *section) bool { return s.Undecided && s.Severity != report.Error })
	var next []report.Command
	for _, cause := range open {
		next = appendNew(next, cause.Next)
	}
	if len(next) > 0 {
		if a.addCommands(findOut, "", next, o) {
			for _, cause := range open {
				cause.Next = nil
			}
		}
		return
	}
	for i, cause := range causes {
		if len(fixCommands(cause.Finding)) > 0 {
			a.addFix(fmt.Sprintf("Fix for %d", i+1), cause.Fix, o)
			return
		}
	}
	for i, cause := range causes {
		if len(cause.Next) > 0 {
			a.addCommands(fmt.Sprintf("%s about %d", learnMore, i+1), "", cause.Next, o)
			return
		}
	}
}

// appendNew appends the commands that are not there yet.
func appendNew(commands, more []report.Command) []report.Command {
	seen := map[report.Command]bool{}
	for _, command := range commands {
		seen[command] = true
	}
	return append(commands, filtered(more, func(c report.Command) bool { return !seen[c] })...)
}

// addFix reports whether all of the fix had room.
func (a *answer) addFix(purpose string, fix *report.Fix, o Options) bool {
	remark := " (not simulated)"
	if fix.Simulated {
		remark = " (works in simulation)"
	}
	whole := a.addCommands(purpose, remark, fix.Commands, o)
	if fix.Opens != "" {
		a.Points = append(a.Points, point{Label: "Opens:", Text: fix.Opens})
	}
	return whole
}

// addCommands adds as many nodes' commands as have room, and reports whether
// that was all. It never adds part of a node's, which someone might paste.
func (a *answer) addCommands(purpose, remark string, commands []report.Command, o Options) bool {
	room := commandLines
	for i, s := range scripts(commands) {
		room -= 1 + len(s.Run)
		if room < 0 && i == 0 {
			a.Points = append(a.Points, point{Label: purpose + remark + ":", Text: count(len(commands), "command") + ", below."})
			return false
		}
		if room < 0 {
			a.Points = append(a.Points, point{Text: "That is not all: the other commands are below."})
			return false
		}
		heading := s.heading(purpose, o.limit(nodesInHeading)) + remark + ":"
		a.Points = append(a.Points, point{Label: heading, Commands: mapped(s.Run, o.asCalled)})
	}
	return true
}
