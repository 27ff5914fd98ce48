package since

import (
	"path"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file compares what a node would load at boot or at a reload.

func (s side) boot() boot.Files { return s.cluster.State(s.Node).Boot }

func (s side) quoteBoot(file, text string) report.Evidence {
	return report.Evidence{File: path.Join("nodes", s.Name, file), Text: text}
}

func (p *nodePair) compareBoot() {
	if p.before.boot().WereRead() && p.now.boot().WereRead() {
		p.compareUnits()
		p.compareBootFiles()
	}
}

func (p *nodePair) compareUnits() {
	before, now := p.before.boot(), p.now.boot()
	for _, name := range now.Units() {
		enabled := now.Unit(name).Enabled
		switch {
		case !slices.Contains(before.Units(), name), enabled == before.Unit(name).Enabled:
		case enabled:
			p.add(bootConfiguration, name+" now starts at boot", p.now.quoteBoot(boot.UnitsFile, name+".service enabled"))
		default:
			p.add(bootConfiguration, name+" no longer starts at boot", older(p.before.quoteBoot(boot.UnitsFile, name+".service enabled")))
		}
	}
}

// compareBootFiles makes one change of all the files that differ, and quotes a line that each has lost or gained.
func (p *nodePair) compareBootFiles() {
	before, now := p.before.boot(), p.now.boot()
	var changed []string
	var evidence []report.Evidence
	for _, file := range keysOfBoth(before, now) {
		if !strings.HasPrefix(file, "etc/") || before[file] == now[file] || p.toldOfUFW(file) {
			continue
		}
		was, is := before.Settings(file), now.Settings(file)
		if slices.Equal(was, is) {
			continue
		}
		changed = append(changed, "/"+file)
		lost, gained := firstDifference(was, is)
		evidence = append(evidence, older(p.before.quoteBoot(file, lost)), p.now.quoteBoot(file, gained))
	}
	if changed != nil {
		p.add(bootConfiguration, analysis.List(changed)+" changed", evidence...)
	}
}

// toldOfUFW reports whether a file only repeats a change that is listed: ufw's commands write its files too.
func (p *nodePair) toldOfUFW(file string) bool {
	return p.told[platform.UFW] && strings.Contains(file, "/ufw")
}

// firstDifference returns the first line of each text that is outside their common start and end, or "".
func firstDifference(a, b []string) (inA, inB string) {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	if len(a) > 0 {
		inA = a[0]
	}
	if len(b) > 0 {
		inB = b[0]
	}
	return inA, inB
}
