package render

import (
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestOnlyAPassSaysThatItRestsOnRealConnections(t *testing.T) {
	for _, undecided := range []bool{false, true} {
		c := &report.Check{RestsOnProbes: true, Findings: []report.Finding{{Severity: report.Info, Undecided: undecided}}}
		if verdict := checkVerdict(c, Options{}).Text; strings.Contains(verdict, "rests on real connections") == undecided {
			t.Errorf("undecided is %v, and the verdict is %q", undecided, verdict)
		}
	}
}
