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

// scripts folds the nodes that get the very same commands. Folding command by
// command would be shorter still, but could change the order on a node.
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

// Heading gives "Fix, as root on a and b:".
func (s script) Heading(purpose string, limit int) string {
	if s.Nodes == nil {
		return purpose + ":"
	}
	return purpose + ", as root on " + list(s.Nodes, limit) + ":"
}
