package render

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestDescribe(t *testing.T) {
	for want, outcomes := range map[string]report.Outcomes{
		"✓ works":            allOK,
		"✗ refused":          {Refused: 1},
		"✗ fails":            {Refused: 0.5, Timeout: 0.5},
		"◐ 50% time out":     halfOK,
		"◐ <1% time out":     {OK: 0.999, Timeout: 0.001},
		"◐ >99% unreachable": {OK: 0.001, Unreachable: 0.999},
		"◐ 50% fail":         {OK: 0.5, Refused: 0.25, Timeout: 0.25},
		"◐ 25%+ refused":     {Refused: 0.25, Unknown: 0.75},
		"? 33% unknown":      {OK: 2.0 / 3, Unknown: 1.0 / 3},
		"? unknown":          {Unknown: 1},
	} {
		if got := describe(outcomes).String(); got != want {
			t.Errorf("%+v: got %q, want %q", outcomes, got, want)
		}
	}
}

func TestClosingLine(t *testing.T) {
	for want, findings := range map[string][]report.Finding{
		"✓ Works as configured":                        nil,
		"✓ Works as configured: 1 note":                {{Severity: report.Info}},
		"✓ Nothing unexpected: 1 ignored finding":      {{Severity: report.Error, Ignored: true}},
		"◐ Nothing is known to fail: 1 warning":        {{Severity: report.Warning}},
		"? Not everything could be decided: 1 warning": {{Severity: report.Warning, Undecided: true}},
		"✗ Some connections fail: 2 errors and 1 note": {{Severity: report.Error}, {Severity: report.Info}, {Severity: report.Error}},
	} {
		got := checkClosing(&report.Check{Findings: findings, Connections: 2}, defaults).String()
		if got != want+" (2 connections simulated)." {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestScripts(t *testing.T) {
	got := scripts([]report.Command{
		{Node: "a", Run: "1", Undo: "-1"}, {Node: "b", Run: "1", Undo: "-1"}, {Node: "c", Run: "1", Permanent: "1!"},
		{Node: "a", Run: "2", Undo: "-2"}, {Node: "b", Run: "2", Undo: "-2"}, {Run: "1", Permanent: "1!"},
	})
	want := []script{
		{Nodes: []string{"a", "b"}, Run: []string{"1", "2"}, Undo: []string{"-2", "-1"}},
		{Nodes: []string{"c"}, Run: []string{"1"}, Permanent: []string{"1!"}},
		{Run: []string{"1"}, Permanent: []string{"1!"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
