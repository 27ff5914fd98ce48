package render

import (
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestEveryFormatShowsAComparison(t *testing.T) {
	c := brokenCheck()
	for i := range c.Findings {
		c.Findings[i].Change = report.New
	}
	c.Resolved = []report.Finding{{ID: "no-endpoints", Severity: report.Error, Summary: "shop/cart has no endpoints"}}
	c.Changes = []report.Change{{
		Summary:  "ufw now denies <b>\x1b",
		Evidence: []report.Evidence{{File: "ufw.txt", Line: 7, Text: "8472/udp ALLOW", Older: true}},
	}}
	own := map[string][]string{
		"text":     {"What changed\n  - ufw now denies <b>", "(older) ufw.txt:7", "Resolved\n", "(new)"},
		"json":     {`"older": true`, `"change": "new"`},
		"yaml":     {"older: true", "change: new"},
		"junit":    {"(older) ufw.txt:7", "Resolved since the older input."},
		"markdown": {"### What changed", `denies \<b\>`, "(older) ufw.txt:7", "### Resolved"},
		"html":     {"<h2>What changed</h2>", "denies &lt;b&gt;", "(older) ufw.txt:7", "<h2>Resolved</h2>"},
	}
	for _, f := range Formats {
		out := rendered(t, f.Check, c, Options{FailOn: []report.Severity{report.Error}})
		for _, want := range append(own[f.Name], "ufw now denies", "has no endpoints") {
			if !strings.Contains(out, want) {
				t.Errorf("%s lacks %q", f.Name, want)
			}
		}
		if strings.Contains(out, "\x1b") {
			t.Errorf("%s lets an escape code through", f.Name)
		}
	}
}

func TestTheAnswerGoesByNewFindings(t *testing.T) {
	old := report.Finding{Severity: report.Error, Summary: "an old fault", Change: report.Old}
	fresh := report.Finding{Severity: report.Error, Summary: "a new fault", Change: report.New}
	undecided := report.Finding{Severity: report.Warning, Summary: "a gap", Change: report.Old, Undecided: true}
	for want, findings := range map[string][]report.Finding{
		"✗ Some connections fail: a new fault.":             {old, fresh},
		"◐ There is no new cause, but old failures remain.": {old},
		"? Not everything could be decided: a gap.":         {old, undecided},
	} {
		a := checkAnswer(&report.Check{Findings: findings, Changes: []report.Change{}}, Options{})
		if got := a.Headline.String(); got != want || len(a.Sections) != len(findings) {
			t.Errorf("got %q with %d sections, want %q", got, len(a.Sections), want)
		}
	}
}
