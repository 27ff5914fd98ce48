package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// recording is the part of a file in testdata/recorded that names a connection which really failed.
type recording struct {
	Probes []struct {
		From, To, Protocol string
		Outcomes           map[string]int
	}
}

func TestTheFirstTenLinesAreTheAnswer(t *testing.T) {
	// Only a recording of a fault has a twin that is fixed.
	twins, err := filepath.Glob("../../../testdata/recorded/*.fixed.json")
	if err != nil || len(twins) == 0 {
		t.Fatal("no recordings", err)
	}
	for _, twin := range twins {
		stem := strings.TrimSuffix(twin, ".fixed.json")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			t.Parallel()
			snapshot, err := diag.Load(t.Context(), diag.Input{Path: stem + ".tar.gz"})
			if err != nil {
				t.Fatal(err)
			}
			check, err := diag.Check(t.Context(), snapshot, diag.CheckOptions{})
			if err != nil {
				t.Fatal(err)
			}
			trace, err := diag.Trace(t.Context(), snapshot, failedConnection(t, stem+".json"))
			if err != nil {
				t.Fatal(err)
			}
			for _, format := range render.Formats {
				if format.Name == "text" || format.Name == "markdown" {
					requireAnswer(t, firstTenLines(t, format.Check, check), check.Status(report.Error), check.Findings)
					requireAnswer(t, firstTenLines(t, format.Trace, trace), trace.Status(), trace.Findings)
				}
			}
		})
	}
}

// failedConnection returns the first connection of a recording that failed or, if none did, its last.
func failedConnection(t *testing.T, path string) (options diag.TraceOptions) {
	var r recording
	data, err := os.ReadFile(path)
	if err := errors.Join(err, json.Unmarshal(data, &r)); err != nil {
		t.Fatal(err)
	}
	for _, p := range r.Probes {
		options = diag.TraceOptions{From: p.From, To: p.To, Protocol: p.Protocol}
		if p.Outcomes["ok"] == 0 || len(p.Outcomes) > 1 {
			break
		}
	}
	return options
}

// firstTenLines returns them as one line, without Markdown's marks.
func firstTenLines[R any](t *testing.T, write render.Writer[R], result *R) string {
	var out strings.Builder
	if err := write(&out, result, render.Options{Width: 80, Program: "kubectl nodeport"}); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(out.String(), "\n")
	return bare(strings.Join(lines[:min(10, len(lines))], " "))
}

func bare(text string) string {
	return strings.Join(strings.Fields(strings.NewReplacer(`\`, "", "**", "").Replace(text)), " ")
}

// requireAnswer wants the verdict, every error or else some finding, and what to do about one of them.
func requireAnswer(t *testing.T, opening string, status report.Status, findings []report.Finding) {
	t.Helper()
	mark := map[report.Status]string{report.Passed: "✓", report.Failed: "✗", report.Undecided: "?"}[status]
	if !strings.HasPrefix(opening, mark) {
		t.Errorf("the verdict is not %s: %s", mark, opening)
	}
	says := func(text string) bool { return strings.Contains(opening, bare(text)) }
	var named, advised bool
	for _, f := range findings {
		if !says(f.Summary) {
			if f.Severity == report.Error {
				t.Errorf("%q is missing: %s", f.Summary, opening)
			}
			continue
		}
		named = true
		switch {
		case f.Fix != nil && len(f.Fix.Commands) > 0:
			advised = advised || says(f.Fix.Commands[0].Run)
		case len(f.Next) > 0:
			advised = advised || says(f.Next[0].Run)
		default:
			advised = advised || slices.ContainsFunc(f.Details, says)
		}
	}
	if len(findings) > 0 && !named {
		t.Errorf("no cause: %s", opening)
	}
	if status != report.Passed && !advised {
		t.Errorf("no fix and no next step: %s", opening)
	}
}
