package render

import (
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// script is all that is to be typed on each of some nodes.
type script struct {
	// Nodes is empty for kubectl commands.
	Nodes                []string
	Run, Permanent, Undo []string
}

// scripts gathers the nodes that get the very same commands. Gathering them for
// each command would be shorter still, but could change the order on a node.
func scripts(commands []report.Command) []script {
	var perNode []script
	for _, own := range groupBy(commands, func(c report.Command) string { return c.Node }) {
		var s script
		if own[0].Node != "" {
			s.Nodes = []string{own[0].Node}
		}
		for _, c := range own {
			s.Run = append(s.Run, c.Run)
			if c.Permanent != "" {
				s.Permanent = append(s.Permanent, c.Permanent)
			}
			if c.Undo != "" {
				s.Undo = slices.Insert(s.Undo, 0, c.Undo)
			}
		}
		perNode = append(perNode, s)
	}
	type content struct {
		onNode bool
		lines  string
	}
	alike := groupBy(perNode, func(s script) content {
		return content{s.Nodes != nil, strings.Join(slices.Concat(s.Run, s.Permanent, s.Undo), "\n")}
	})
	return mapped(alike, func(group []script) script {
		s := group[0]
		for _, other := range group[1:] {
			s.Nodes = append(s.Nodes, other.Nodes...)
		}
		return s
	})
}

// heading gives "Fix, as root on a and b".
func (s script) heading(purpose string, limit int) string {
	if s.Nodes == nil {
		return purpose
	}
	return purpose + ", as root on " + list(s.Nodes, limit)
}

const (
	findOut   = "To find out"
	learnMore = "To learn more"

	nodesInHeading = 4
)

func nextPurpose(f report.Finding) string {
	if f.Undecided {
		return findOut
	}
	return learnMore
}

func fixPurpose(f report.Finding) string {
	if f.Severity == report.Info {
		return "To change that"
	}
	return "Fix"
}

func fixCommands(f report.Finding) []report.Command {
	if f.Fix == nil {
		return nil
	}
	return f.Fix.Commands
}

// steps is what a section says to do: what to look at, the fix, and how to keep and undo that.
func (s section) steps(o Options) []point {
	// Looking comes first: a fix may destroy what there was to see.
	points := scriptPoints(nextPurpose(s.Finding), scripts(s.Next), o)
	if s.Fix == nil {
		return points
	}
	all := scripts(s.Fix.Commands)
	if !s.FixGiven {
		points = append(points, scriptPoints(fixPurpose(s.Finding), all, o)...)
		if len(all) > 0 {
			points = append(points, simulation(s.Fix).point())
		}
		if s.Fix.Opens != "" {
			points = append(points, point{Label: "Opens:", Text: s.Fix.Opens})
		}
		if s.Fix.Assumes != "" {
			points = append(points, point{Label: "Assumes:", Text: s.Fix.Assumes})
		}
	}
	permanent := twins(all, func(s script) []string { return s.Permanent })
	points = append(points, scriptPoints("To make the fix permanent", permanent, o)...)
	if s.Fix.Persist != "" {
		points = append(points, point{Label: "To keep the fix:", Text: s.Fix.Persist})
	}

	// Undoing comes last and apart, so that it is not pasted along with the fix.
	const purpose = "To undo the fix"
	undo := twins(all, func(s script) []string { return s.Undo })
	short := len(undo) == 1 && len(undo[0].Run) <= 2
	if len(undo) == 0 || short || o.Verbose || o.forOthers {
		return append(points, scriptPoints(purpose, undo, o)...)
	}
	return append(points, point{Label: purpose + ":", Text: "-v shows the commands."})
}

// twins returns the scripts that run other commands on the same nodes.
func twins(all []script, commands func(script) []string) []script {
	others := mapped(all, func(s script) script { return script{Nodes: s.Nodes, Run: commands(s)} })
	return filtered(others, func(s script) bool { return len(s.Run) > 0 })
}

func scriptPoints(purpose string, all []script, o Options) []point {
	// A script is given whole, unless it is so long that nobody would read it.
	const longest, sample = 12, 3
	var points []point
	shown, moreScripts := Cut(all, o.limit(3))
	for _, s := range shown {
		commands, moreCommands := s.Run, 0
		if len(commands) > longest {
			commands, moreCommands = Cut(commands, o.limit(sample))
		}
		points = append(points, point{Label: s.heading(purpose, o.limit(6)) + ":", Commands: mapped(commands, o.asCalled)})
		if moreCommands > 0 {
			points = append(points, point{Text: o.leftOut(moreCommands, "command")})
		}
	}
	if moreScripts > 0 {
		points = append(points, point{Text: o.leftOut(moreScripts, "variant")})
	}
	return points
}
