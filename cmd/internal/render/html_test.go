package render

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestHTMLKeepsInputAsText(t *testing.T) {
	c := brokenCheck()
	taint(reflect.ValueOf(c), `"'><script>alert(1)</script>`)
	out := rendered(t, format("html").Check, c, defaults)
	if n := strings.Count(out, "<script"); n != 1 {
		t.Errorf("%d scripts, want only the page's own", n)
	}
}

func TestStops(t *testing.T) {
	want := []stop{{Text: "client"}, {Text: "cp-0:31118"}, {"worker-1", phrase{bad, "filter FORWARD"}}}
	if diff := cmp.Diff(want, stops("client → cp-0:31118 → worker-1 ✗ filter FORWARD")); diff != "" {
		t.Error(diff)
	}
}

func TestMatrix(t *testing.T) {
	entry := func(n int, nodes string, outcomes ...report.Outcomes) report.Entry {
		return report.Entry{Nodes: strings.Fields(nodes), NodeCount: n, Results: results("node port", nil, outcomes...)}
	}
	m := newMatrix([]report.Reachability{
		{Entries: []report.Entry{entry(3, "a b c", allTimeout, allOK, allOK), entry(97, "", allOK)}},
		{Entries: []report.Entry{entry(1, "b", halfOK, allTimeout)}},
		{Entries: []report.Entry{entry(40, "", allOK)}},
	})
	got := mapped(m.Rows, func(row matrixRow) []string {
		return slices.Insert(mapped(row.Cells, func(c *matrixCell) string {
			if c == nil {
				return ""
			}
			return strings.TrimSpace(c.Worst.String() + " " + strings.TrimSpace(c.Scope))
		}), 0, strings.Join(row.Nodes, " "))
	})
	const some = "✓ works (only on the 40 nodes with this port)"
	want := [][]string{
		{"a c", "✗ times out from outside", "", some},
		{"b", "✗ times out from outside", "✗ times out from a pod; also others", some},
		{"", "✓ works", "", some},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
