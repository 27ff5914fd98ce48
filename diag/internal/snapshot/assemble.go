package snapshot

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// assemble merges the files, which are in input order.
func assemble(contents []*content) *Snapshot {
	var parts []*part
	for _, c := range contents {
		slices.SortStableFunc(c.parts, func(a, b *part) int { return cmp.Compare(a.line, b.line) })
		parts = append(parts, c.parts...)
	}
	s := &Snapshot{Objects: mergeObjects(contents), PodSockets: map[string][]rules.Socket{}, EmptySocketFiles: map[string]string{}}
	readListingsWithNames(parts, &s.Objects)
	names := newNamer(&s.Objects, contents)
	pods := podsByName(s.Objects.Pods)

	s.addPodSockets(contents)
	s.assignParts(parts, names, pods)
	s.addNodes(contents, parts, names)
	s.addAttempts(parts, names, pods)
	s.addInputs(parts)
	s.addManifests(contents)
	s.markSilentNodes(contents)
	s.Problems = mergedSnapshots(contents)
	s.addRemarks(contents)
	return s
}

// addRemarks gathers the files' problems and notes.
func (s *Snapshot) addRemarks(contents []*content) {
	var skipped []string
	for _, c := range contents {
		problems := c.problems
		for _, p := range c.parts {
			if !p.dropped {
				problems = append(problems, p.problems...)
			}
		}
		slices.SortStableFunc(problems, func(a, b packet.Problem) int { return cmp.Compare(a.Line, b.Line) })
		s.Problems = append(s.Problems, problems...)
		s.Notes = append(s.Notes, c.notes...)
		if c.skipped {
			skipped = append(skipped, c.name)
		}
	}
	if len(skipped) > 0 {
		s.Notes = append(s.Notes, "skipped, as nothing in them was recognised: "+english.List(skipped, 5))
	}
}

// snapshotFolder is a folder with cluster.json and nodes/ in it.
type snapshotFolder struct {
	input int
	path  string
}

// mergedSnapshots returns a Problem for each snapshot that shows the same nodes
// as an earlier one. The merge of two is a cluster that never existed. A closer
// look at a few of the nodes may well be added to a snapshot.
func mergedSnapshots(contents []*content) []packet.Problem {
	var folders []snapshotFolder
	nodesIn := map[snapshotFolder]map[string]bool{}
	for _, c := range contents {
		if c.place.base == bundle.ObjectsFile && c.place.found && len(c.parts) > 0 {
			folder := snapshotFolder{c.input, c.place.folder}
			folders = append(folders, folder)
			nodesIn[folder] = map[string]bool{}
		}
	}
	for _, c := range contents {
		nodes := nodesIn[snapshotFolder{c.input, cmp.Or(c.place.snapshotFolder, ".")}]
		if nodes != nil && c.place.node != "" && len(c.parts) > 0 {
			nodes[c.place.node] = true
		}
	}
	var problems []packet.Problem
	for i, later := range folders {
		same := slices.IndexFunc(folders[:i], func(earlier snapshotFolder) bool { return mostlySame(nodesIn[earlier], nodesIn[later]) })
		if same < 0 {
			continue
		}
		cause := fmt.Sprintf("is a second snapshot of the nodes in %s, and the two were merged; check one at a time", folders[same].path)
		problems = append(problems, packet.Problem{Source: packet.Source{File: later.path}, Cause: cause})
	}
	return problems
}

// mostlySame reports whether two sets share more than half of the larger.
func mostlySame(a, b map[string]bool) bool {
	shared := 0
	for name := range a {
		if b[name] {
			shared++
		}
	}
	return 2*shared > max(len(a), len(b))
}
