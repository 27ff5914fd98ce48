package render

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file lays out what a check gains by a comparison with an older input.

// isSettledAndOld reports whether a finding has no say in the verdict. What was undecided before may hide a new failure.
func isSettledAndOld(f report.Finding) bool { return f.Change == report.Old && !f.Undecided }

// onlyNews returns the check as if it had not been compared, and had no old findings.
func onlyNews(c *report.Check) *report.Check {
	news := *c
	news.Findings = slices.DeleteFunc(slices.Clone(c.Findings), isSettledAndOld)
	news.Changes = nil
	return &news
}

// comparedVerdict goes by the new findings, as the exit status does. It never says "works" beside an old error.
func comparedVerdict(c *report.Check, o Options) phrase {
	verdict := checkVerdict(onlyNews(c), o)
	old := filtered(c.Findings, isSettledAndOld)
	switch {
	case verdict.Tone != good:
		return verdict
	case hasError(old):
		return phrase{mixed, "There is no new cause, but old failures remain"}
	case hasDoubt(old):
		return phrase{mixed, "There is no new cause, but old warnings remain"}
	}
	return verdict
}

// comparedAnswer is the answer for the new findings. The old ones come last among the sections.
func comparedAnswer(c *report.Check, o Options) answer {
	news := onlyNews(c)
	a := checkAnswer(news, o)
	if verdict := comparedVerdict(c, o); verdict != checkVerdict(news, o) {
		a.Headline = verdict.sentence()
	}
	a.Sections = append(a.Sections, newAnswer(filtered(c.Findings, isSettledAndOld)).Sections...)
	a.Points = append(a.Points, point{Label: "Since the older input:", Text: tally(c)})
	return a
}

// tally gives "2 changes; 1 new finding, 0 old, 0 resolved."
func tally(c *report.Check) string {
	old := len(filtered(c.Findings, func(f report.Finding) bool { return f.Change == report.Old }))
	changes := count(len(c.Changes), "change")
	return fmt.Sprintf("%s; %s, %d old, %d resolved.", changes, count(len(c.Findings)-old, "new finding"), old, len(c.Resolved))
}

func resolvedLine(f report.Finding) string { return findingLabel(f) + ": " + f.Summary }

// comparison lists the changes and the resolved findings. It quotes only for the first change, unless all is asked for.
func (p *page) comparison(c *report.Check) {
	changes, more := Cut(c.Changes, p.limit(8))
	if len(changes) > 0 {
		p.prose("", p.bold, "What changed")
	}
	for i, change := range changes {
		p.hanging("  - ", "    ", p.plain, change.Summary)
		if i == 0 || p.Verbose {
			evidence, more := Cut(change.Evidence, p.limit(2))
			for _, e := range evidence {
				p.evidence("    ", e)
			}
			p.more("    ", more, "line")
		}
	}
	p.more("  ", more, "change")
	p.gap()

	resolved, more := Cut(c.Resolved, p.limit(5))
	if len(resolved) > 0 {
		p.prose("", p.bold, "Resolved")
	}
	for _, f := range resolved {
		p.hanging("  - ", "    ", p.plain, resolvedLine(f))
	}
	p.more("  ", more, "finding")
	p.gap()
}

func (m *markdown) comparison(c *report.Check) {
	changes, more := Cut(c.Changes, m.limit(20))
	if len(changes) > 0 {
		m.add("### ", "What changed")
	}
	for _, change := range changes {
		m.add("", change.Summary+".")
		quotes, more := Cut(mapped(change.Evidence, m.quoteChange), m.limit(4))
		m.fence(quotes)
		m.more(more, "line")
	}
	m.more(more, "change")

	resolved, more := Cut(c.Resolved, m.limit(20))
	if len(resolved) > 0 {
		m.add("### ", "Resolved")
	}
	for _, f := range resolved {
		m.add("- ", resolvedLine(f))
	}
	m.more(more, "finding")
}

// quoteChange keeps the place even of a paste, because it tells the two inputs apart.
func (m *markdown) quoteChange(e report.Evidence) string {
	return cmp.Or(place(e), "(not in the input)") + "  " + e.Text
}

// addResolved adds a passing test for each resolved finding, under the name that it failed by.
func (s *junitSuite) addResolved(c *report.Check) {
	for _, f := range c.Resolved {
		s.add(junitCase{Class: "findings." + f.ID, Name: f.Summary, Out: "Resolved since the older input."}, nil, report.Passed)
	}
}
