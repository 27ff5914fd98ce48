package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// pathsShown is how many paths a trace shows before it folds those that are alike.
const pathsShown = 4

func traceText(w io.Writer, t *report.Trace, o Options) error {
	p := newPage(o)
	a := traceAnswer(t, o)
	p.answer(a)
	p.paths(t)
	p.sections(a.Sections)
	p.basis(t.Inputs, t.Assumptions, t.Notes)
	p.closing(traceVerdict(t, "", o).sentence(), t.Findings, nil)
	return p.flush(w)
}

// paths gives the shares of the outcomes, and then the ways to them.
func (p *page) paths(t *report.Trace) {
	title := t.From + " → " + t.To
	if !strings.Contains(t.To, "://") {
		title += "/" + strings.ToUpper(t.Protocol)
	}
	if t.Service != "" {
		title += "  (" + t.Service + ")"
	}
	p.hanging("", "  ", p.bold, title)
	for _, s := range shares(t.Outcomes) {
		ph := phrase{outcomePhrases[s.outcome].Tone, s.String()}
		if s.outcome == report.OK && len(t.Backends) > 0 {
			p.hanging("  "+p.cell(ph)+": ", "    ", p.plain, list(backendShares(t.Backends), p.limit(4)))
		} else {
			p.say("  ", ph)
		}
	}

	groups, more := Cut(foldPaths(t.Paths, p.limit(pathsShown)), p.limit(pathsShown))
	for _, alike := range groups {
		p.gap()
		p.path(alike)
	}
	p.gap()
	p.more("", more, "different path")
}

func backendShares(backends map[string]float64) []string {
	names := slices.Sorted(maps.Keys(backends))
	if len(names) == 1 {
		return names
	}
	return mapped(names, func(name string) string { return name + " (" + percent(backends[name]) + ")" })
}

func worstFirst(paths []report.Path) []report.Path {
	rank := map[tone]int{bad: 0, unsure: 1, good: 2}
	return slices.SortedStableFunc(slices.Values(paths), func(a, b report.Path) int {
		return cmp.Compare(rank[outcomePhrases[a.Outcome].Tone], rank[outcomePhrases[b.Outcome].Tone])
	})
}

// foldPaths puts the paths that do not work first. If there are more than
// limit, it gathers those that differ only in nodes and addresses.
func foldPaths(paths []report.Path, limit int) [][]report.Path {
	paths = worstFirst(paths)
	if len(paths) <= limit {
		return slices.Collect(slices.Chunk(paths, 1))
	}
	return groupBy(paths, func(path report.Path) string {
		shape := []string{string(path.Outcome)}
		for _, hop := range path.Hops {
			shape = append(shape, hop.Packet, hop.Tunnel)
			for _, step := range decidingSteps(hop) {
				shape = append(shape, step.Action)
				// The names of NAT chains are left out, as each backend has its own.
				if step.Action != "dnat" && step.Action != "snat" {
					shape = append(shape, step.Where)
				}
			}
		}
		return strings.Join(shape, "\n")
	})
}

func decidingSteps(hop report.Hop) []report.Step {
	return slices.DeleteFunc(slices.Clone(hop.Steps), func(s report.Step) bool { return !s.Deciding })
}

// path shows the first of some paths that are alike.
func (p *page) path(alike []report.Path) {
	path := alike[0]
	total := outcomeShare{outcome: path.Outcome}
	for _, other := range alike {
		total.share += other.Share
	}
	head := phrase{outcomePhrases[path.Outcome].Tone, total.String()}
	if len(alike) > 1 {
		head.Text += fmt.Sprintf(" on %d paths like this", len(alike))
	}
	p.hanging(p.tones[head.Tone].Bold(true).Render(head.String()+":")+" ", "  ", p.bold, path.Summary)
	if path.Reason != "" {
		p.prose("  ", p.plain, path.Reason)
	}
	if path.SeenSource != "" {
		p.prose("  ", p.plain, cmp.Or(path.Backend, "The backend")+" sees the client as "+path.SeenSource+".")
	}
	for _, hop := range path.Hops {
		steps := hop.Steps
		if !p.Verbose {
			steps = decidingSteps(hop)
		}
		if !p.Verbose && path.Outcome == report.OK {
			// Where nothing goes wrong, the result of a rule says enough.
			steps = mapped(steps, func(s report.Step) report.Step {
				s.Evidence = report.Evidence{}
				return s
			})
		}
		plainRequest := hop.Packet == "request" && hop.Tunnel == ""
		if p.Verbose || len(steps) > 0 || plainRequest {
			p.hop(hop, steps)
		}
	}
}

func (p *page) hop(hop report.Hop, steps []report.Step) {
	about := hop.Packet
	if hop.Tunnel != "" {
		about += " in " + hop.Tunnel
	}
	about += " " + hop.Flow
	if hop.In != "" {
		about += ", in " + hop.In
	}
	if hop.Out != "" {
		about += ", out " + hop.Out
	}
	p.hanging("  "+p.bold.Render(hop.Node)+"  ", "      ", p.faint, about)
	for _, step := range steps {
		style := p.faint
		if step.Deciding {
			style = p.plain
		}
		text := strings.TrimSpace(step.Action + " " + step.Detail)
		if step.Where != "" {
			text += "  (" + step.Where + ")"
		}
		p.hanging("    ", "      ", style, text)
		if step.Evidence != (report.Evidence{}) {
			p.evidence("      ", step.Evidence)
		}
	}
}
