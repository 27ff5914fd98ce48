package render

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		"a → 节点\t'b' \\":       "a → 节点\t'b' \\",
		"\x1b[2J\a":            `\x1b[2J\a`,
		"a\r\nb":               `a\r\nb`,
		"\x7f\u009b":           `\x7f\u009b`,
		"\u202e\u2066\u200b":   `\u202e\u2066\u200b`,
		"\xff\u2028\U000e0041": `\xff\u2028\U000e0041`,
	} {
		if got := Escape(in); got != want {
			t.Errorf("Escape(%q) = %s, want %s", in, got, want)
		}
	}
}

const hostile = "\x1b]0;x\a\r\x7f\u009b\u202e\U000e0041"

// taint appends suffix to every string in v.
func taint(v reflect.Value, suffix string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(v.String() + suffix)
	case reflect.Pointer:
		taint(v.Elem(), suffix)
	case reflect.Struct:
		for i := range v.NumField() {
			taint(v.Field(i), suffix)
		}
	case reflect.Slice:
		for i := range v.Len() {
			taint(v.Index(i), suffix)
		}
	}
}

func TestEveryFormatEscapes(t *testing.T) {
	c, trace := brokenCheck(), brokenTrace(1)
	taint(reflect.ValueOf(c), hostile)
	taint(reflect.ValueOf(trace), hostile)
	trace.Backends[hostile] = 0.1
	for _, f := range Formats {
		out := rendered(t, f.Check, c, Options{Verbose: true})
		if f.Trace != nil {
			out += rendered(t, f.Trace, trace, Options{Verbose: true})
		}
		if i := strings.IndexAny(out, "\x1b\a\r\x7f\u009b\u202e\U000e0041"); i >= 0 {
			t.Errorf("%s lets %q through", f.Name, out[max(0, i-30):i+1])
		}
		if !strings.Contains(out, `\u202e`) {
			t.Errorf("%s does not show the escapes", f.Name)
		}
	}
	if !strings.HasSuffix(c.Findings[0].Fix.Persist, hostile) {
		t.Error("the report itself was changed")
	}
}

func TestJSONLosesNothing(t *testing.T) {
	c := brokenCheck()
	taint(reflect.ValueOf(c), hostile+"<&>")
	out := rendered(t, format("json").Check, c, defaults)
	var back report.Check
	if err := json.Unmarshal([]byte(out), &back); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(c, &back); diff != "" {
		t.Error(diff)
	}
	if !strings.Contains(out, "<&>") {
		t.Error("HTML is escaped")
	}
}
