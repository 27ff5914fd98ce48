package render

import (
	"encoding/xml"
	"reflect"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestJUnit(t *testing.T) {
	golden(t, "check.xml", rendered(t, format("junit").Check, brokenCheck(), defaults))
}

func TestJUnitAgreesWithTheExitStatus(t *testing.T) {
	for name, tc := range map[string]struct {
		failOn                    []report.Severity
		ignore                    bool
		failures, errors, skipped int
	}{
		"by default": {defaults.FailOn, false, 3, 2, 0},
		"never":      {nil, false, 0, 3, 2},
		"ignored":    {defaults.FailOn, true, 0, 0, 4},
	} {
		c := brokenCheck()
		taint(reflect.ValueOf(c), hostile+"]]><a>&\uffff")
		for i := range c.Findings {
			c.Findings[i].Severity = brokenCheck().Findings[i].Severity
			c.Findings[i].Ignored = tc.ignore
		}
		var got junitSuites
		out := rendered(t, format("junit").Check, c, Options{FailOn: tc.failOn})
		if err := xml.NewDecoder(strings.NewReader(out)).Decode(&got); err != nil {
			t.Fatal(err)
		}
		if s := got.Suite; len(s.Cases) != 6 || s.Failures != tc.failures || s.Errors != tc.errors || s.Skipped != tc.skipped {
			t.Errorf("%s: %d tests, %d failures, %d errors, %d skipped", name, len(s.Cases), s.Failures, s.Errors, s.Skipped)
		}
	}
}
