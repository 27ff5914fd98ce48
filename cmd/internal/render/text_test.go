package render

import (
	"regexp"
	"strings"
	"testing"

	"github.com/charmbracelet/lipgloss"
	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestText(t *testing.T) {
	text, verbose := format("text"), defaults
	verbose.Verbose = true
	golden(t, "check.txt", rendered(t, text.Check, brokenCheck(), defaults))
	golden(t, "check-big.txt", rendered(t, text.Check, bigCheck(), defaults))
	golden(t, "trace-folded.txt", rendered(t, text.Trace, brokenTrace(9), defaults))
	golden(t, "trace-verbose.txt", rendered(t, text.Trace, brokenTrace(1), verbose))
}

func TestVerboseCutsNothing(t *testing.T) {
	c := bigCheck()
	out := rendered(t, format("text").Check, c, Options{Verbose: true})
	for _, e := range c.Findings[0].Evidence {
		if !strings.Contains(out, e.File) {
			t.Fatalf("%s is missing", e.File)
		}
	}
	if strings.Contains(out, "-v shows") {
		t.Error("something is still left to -v")
	}
}

func TestOnlyCommandsOverflow(t *testing.T) {
	for width := 50; width <= 140; width += 3 {
		o := defaults
		o.Width = width
		out := rendered(t, format("text").Check, brokenCheck(), o) + rendered(t, format("text").Trace, brokenTrace(2), o)
		if !strings.Contains(out, "\n    "+longCommand+"\n") {
			t.Errorf("width %d: the fix is not on a line of its own", width)
		}
		for line := range strings.SplitSeq(out, "\n") {
			if lipgloss.Width(line) > width && !strings.HasPrefix(line, "    iptables-nft -") {
				t.Errorf("width %d: too long: %q", width, line)
			}
		}
	}
}

func TestColorChangesNoText(t *testing.T) {
	colored := defaults
	colored.Color = true
	out := rendered(t, format("text").Check, brokenCheck(), colored)
	stripped := regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(out, "")
	if stripped == out {
		t.Error("no colour")
	}
	if diff := cmp.Diff(rendered(t, format("text").Check, brokenCheck(), defaults), stripped); diff != "" {
		t.Error(diff)
	}
}

func TestTopic(t *testing.T) {
	var out strings.Builder
	topic := report.Topic{ID: "id", Title: "A title", Text: "One\ntwo, and then `a b c d e f g h` too.\n    a  command\n\nLast."}
	if err := Topic(&out, topic, Options{Width: 30}); err != nil {
		t.Fatal(err)
	}
	want := "id: A title\n\nOne two, and then\n`a b c d e f g h` too.\n    a  command\n\nLast.\n"
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
