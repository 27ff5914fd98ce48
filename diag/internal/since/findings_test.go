package since

import (
	"slices"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analyzers"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestMarkFindings(t *testing.T) {
	older := &analysis.Diagnosis{
		Findings: []report.Finding{{ID: "a", Severity: report.Warning, Nodes: []string{"n1", "n2"}, Services: []string{"ns/web"}}},
		Variants: []string{"v"},
	}
	for _, c := range []struct {
		name, variant string
		edit          func(*report.Finding)
		want          report.Age
	}{
		{"the same", "v", func(*report.Finding) {}, report.Old},
		{"on fewer nodes", "v", func(f *report.Finding) { f.Nodes = []string{"n2"} }, report.Old},
		{"milder", "v", func(f *report.Finding) { f.Severity = report.Info }, report.Old},
		{"graver", "v", func(f *report.Finding) { f.Severity = report.Error }, report.New},
		{"on another node too", "v", func(f *report.Finding) { f.Nodes = []string{"n1", "n3"} }, report.New},
		{"for another Service too", "v", func(f *report.Finding) { f.Services = []string{"ns/db", "ns/web"} }, report.New},
		{"another variant", "w", func(*report.Finding) {}, report.New},
		{"another ID", "v", func(f *report.Finding) { f.ID = "b" }, report.New},
	} {
		f := older.Findings[0]
		c.edit(&f)
		now := &analysis.Diagnosis{Findings: []report.Finding{f}, Variants: []string{c.variant}}
		if got := markFindings(older, now, nil)[0].Change; got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestUsualCausesNameRealFindings(t *testing.T) {
	for id := range usualCauses {
		if !slices.ContainsFunc(analyzers.Topics(), func(topic report.Topic) bool { return topic.ID == id }) {
			t.Errorf("there is no finding %q", id)
		}
	}
}
