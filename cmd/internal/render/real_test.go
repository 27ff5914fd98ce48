package render

import (
	"regexp"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestProbesStandBesideTheirPrediction(t *testing.T) {
	c := brokenCheck()
	c.Probes = []report.Probe{
		{Service: "shop/web", From: "external:10.0.0.9", To: "192.0.2.1:80", Predicted: allOK, Observed: allOK, Tries: 4},
		{
			Service: "shop/web", Node: "cp-0", From: "external:10.0.0.9", To: "10.0.0.1:30080",
			Predicted: allOK, Observed: allTimeout, Tries: 4,
		},
	}
	table := `Real connections from 10.0.0.9
  service    address                 predicted   real
  shop/web   10.0.0.1:30080 (cp-0)   ✓ works     ✗ times out
  shop/web   192.0.2.1:80            ✓ works     ✓ works
`
	for name, want := range map[string]string{
		"text": table, "junit": "✓ works     ✗ times out",
		"markdown": "| ✓ works | ✗ times out |\n",
		"html":     `<td class="good">✓ works</td><td class="bad">✗ times out</td>`,
	} {
		if out := rendered(t, format(name).Check, c, defaults); !strings.Contains(out, want) || strings.Contains(out, notChecked(nil)) {
			t.Errorf("%s lacks %q, or calls firewalls unchecked:\n%s", name, want, out)
		}
	}
	out := rendered(t, format("text").Check, c, Options{Width: 50})
	if !strings.Contains(out, "shop/web, 10.0.0.1:30080 (cp-0)\n    predicted") {
		t.Errorf("no list on a narrow screen:\n%s", out)
	}
}

func TestAttemptsStandBesideTheirPrediction(t *testing.T) {
	c := soundCheck()
	c.Attempts = []report.Attempt{failedCurl}
	row := regexp.MustCompile(`curl 10.0.0.1:30080[ |]*from outside[ |]*✓ works[ |]*✗ refused`)
	for _, name := range documents {
		if out := visible(t, name, c); !row.MatchString(out) || !strings.Contains(out, "✗ Real connections to 10.0.0.1:30080 fail.") {
			t.Errorf("%s lacks the row or the headline:\n%s", name, out)
		}
	}
}

func TestAttemptsShowNoMadeUpClientAsFact(t *testing.T) {
	rows := attemptTable([]report.Attempt{
		{From: "external:10.0.0.101", Observed: report.Unknown}, {From: "node:elm", ClientAssumed: true, Observed: report.OK},
	}).Rows
	if rows[0].Where != "from outside" || rows[0].Real.Tone != bad || rows[1].Where != "from node:elm (assumed)" {
		t.Errorf("got %+v", rows)
	}
}
