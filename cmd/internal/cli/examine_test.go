package cli

import (
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestReasonsToLookCloser(t *testing.T) {
	unseen := []report.Unseen{{What: "sockets", Nodes: []string{"b", "c"}}, {What: "routing rules", Nodes: []string{"a", "b"}}}
	finding := func(id string, severity report.Severity, nodes ...string) []report.Finding {
		return []report.Finding{{ID: id, Severity: severity, Nodes: nodes}}
	}
	ignored := finding("target-port-closed", report.Warning, "b")
	ignored[0].Ignored = true
	for name, tc := range map[string]struct {
		doubts
		strict bool
		want   string
	}{
		"a plain pass":                    {doubts{nil, unseen}, false, ""},
		"a strict pass":                   {doubts{nil, unseen}, true, "a b c"},
		"a strict pass with all seen":     {doubts{}, true, ""},
		"a doubtful target port":          {doubts{finding("target-port-closed", report.Warning, "b"), unseen}, false, "b"},
		"a target port that is closed":    {doubts{finding("target-port-closed", report.Error, "b"), unseen}, false, ""},
		"a doubt that is expected":        {doubts{ignored, unseen}, false, ""},
		"another warning":                 {doubts{finding("mtu-mismatch", report.Warning, "b"), unseen}, false, ""},
		"a failed probe":                  {doubts{finding("outside-the-nodes", report.Error, "c", "d"), unseen}, false, "c"},
		"a failed probe at a node seen":   {doubts{finding("outside-the-nodes", report.Error, "d"), unseen}, false, "a b c"},
		"a failed probe with all seen":    {doubts{finding("outside-the-nodes", report.Error, "c"), nil}, false, ""},
		"a probe that should have failed": {doubts{finding("model-wrong", report.Warning, "a"), unseen}, false, "a"},
	} {
		if got := strings.Join(tc.nodesToReadAgain(tc.strict), " "); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestWaitHonoursStrict(t *testing.T) {
	g := gate{result: &report.Check{Unseen: []report.Unseen{{What: "sockets"}, {What: "routing rules"}}}}
	if !g.passes() {
		t.Error("without --strict, what is unseen is waited for")
	}
	g.strict = true
	if reason := g.obstacle(nil); g.passes() || reason != "not seen: sockets, routing rules" {
		t.Errorf("with --strict, it passes, or waits for %q", reason)
	}
}

func TestAReportsGapsAreNotWarnedOfToo(t *testing.T) {
	const gap = "you lack the permission to create pods/exec"
	api := " --via exec" + demoAPI(t, 0)
	for command, wantOnStderr := range map[string]bool{"check": false, "check nothing": true, "collect -o -": true} {
		stdout, stderr, _ := run(t.Context(), nil, strings.Fields(command+api)...)
		inReport := strings.Contains(strings.Join(strings.Fields(stdout), " "), gap)
		if strings.Contains(stderr, gap) != wantOnStderr || inReport == wantOnStderr {
			t.Errorf("%s: the report has the gap: %v; stderr:\n%s", command, inReport, stderr)
		}
	}
}
