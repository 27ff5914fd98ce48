package render

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestMarkdown(t *testing.T) {
	golden(t, "check.md", rendered(t, format("markdown").Check, brokenCheck(), defaults))
}

// structure lists a document's elements, other than text and code spans.
func structure(t *testing.T, c *report.Check) []string {
	source := rendered(t, format("markdown").Check, c, defaults)
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader([]byte(source)))
	var kinds []string
	var walk func(ast.Node)
	walk = func(n ast.Node) {
		if n.Kind() != ast.KindText && n.Kind() != ast.KindCodeSpan {
			kinds = append(kinds, n.Kind().String())
		}
		for child := n.FirstChild(); child != nil; child = child.NextSibling() {
			walk(child)
		}
	}
	walk(document)
	return kinds
}

func TestInputAddsNoMarkup(t *testing.T) {
	structureWith := func(s string) string {
		c := brokenCheck()
		c.Findings[0].Details = []string{strings.TrimSpace(s)}
		c.Findings[0].Evidence[0] = report.Evidence{Text: s}
		taint(reflect.ValueOf(c), s)
		return strings.Join(structure(t, c), "\n")
	}
	want := structureWith("harmless")
	for _, s := range []string{
		"<script>x</script>", "![a](b)", " *a* _b_ ~~c~~", "| a |", "```", "``````", "`<b>", "`a``<b>`", "\\`<b>`", "\n# a",
		"# a", "- a", "1. a", "---", "> a", " https://example.com", " www.example.com", " a@example.com",
	} {
		if diff := cmp.Diff(want, structureWith(s)); diff != "" {
			t.Errorf("%q changes the document:\n%s", s, diff)
		}
	}
}

func TestReplyToAPost(t *testing.T) {
	const file = "/home/me/post.txt"
	c := brokenCheck()
	c.Inputs = []report.Input{{File: file, Line: 7}, {File: file, Line: 90}}
	c.Reachability = nil
	c.Attempts = []report.Attempt{failedCurl}
	drop := forwardDrop("worker-1", "worker-2")
	drop.Severity = report.Warning
	drop.Undecided = true
	drop.Details = []string{"The accept rules are in iptables-legacy (" + file + ":112)."}
	drop.Evidence = slices.Repeat([]report.Evidence{{File: file, Line: 71, Text: ":FORWARD DROP [0:0]"}}, 2)
	c.Findings = []report.Finding{drop, gap}
	golden(t, "reply.md", rendered(t, format("markdown").Check, c, defaults))
}

func TestTraceAsMarkdown(t *testing.T) {
	golden(t, "trace.md", rendered(t, format("markdown").Trace, brokenTrace(1), defaults))
}

func TestIsPost(t *testing.T) {
	for name, tc := range map[string]struct {
		inputs []report.Input
		want   bool
	}{
		"rules amid prose":  {[]report.Input{{File: "stdin", Line: 4, Rules: 9}}, true},
		"kubectl's tables":  {[]report.Input{{File: "post.txt"}}, true},
		"one whole dump":    {[]report.Input{{File: "rules.txt", Rules: 9}}, false},
		"collected objects": {[]report.Input{{File: "cluster.json"}}, false},
		"two files":         {[]report.Input{{File: "a", Line: 4}, {File: "b", Line: 4}}, false},
		"nothing":           {nil, false},
	} {
		if got := isPost(tc.inputs); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
