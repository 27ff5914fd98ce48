package cli

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var update = flag.Bool("update", false, "rewrite the sample output in the docs")

// sample is a console block of one command and its output, which may end early
// with a line of "…".
var sample = regexp.MustCompile("(?ms)^```console\n\\$ kubectl nodeport ([^\n]*)\n(.*?)^```$")

func TestSamplesAreReal(t *testing.T) {
	root, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	enterDemo(t)
	recorded := filepath.Join(root, "testdata/recorded")
	for _, name := range []string{"stale-and-split-drop", "healthy-loadbalancer-routed", "local-1.17-cluster-cidr", "healthy-hostnetwork",
		"hostnetwork-forward-drop-1.17", "firewalld-restart-hostports-lost"} {
		bundle, err := os.ReadFile(filepath.Join(recorded, name+".tar.gz"))
		if err == nil {
			err = os.WriteFile(name+".tar.gz", bundle, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	saveOutage(t, recorded)
	if err := os.Symlink(filepath.Join(root, "testdata/events/firewalld-reload-runtime-vxlan.tar.gz"), "typed-port.tar.gz"); err != nil {
		t.Fatal(err)
	}
	for _, page := range []string{"README.md", "docs/changes.md", "docs/situations.md", "docs/output.md"} {
		checkSamples(t, filepath.Join(root, page))
	}
}

func checkSamples(t *testing.T, path string) {
	doc, err := os.ReadFile(path)
	if err != nil || !sample.Match(doc) {
		t.Fatalf("no samples in %s: %v", path, err)
	}
	want := sample.ReplaceAllStringFunc(string(doc), func(block string) string {
		parts := sample.FindStringSubmatch(block)
		stdout, stderr, _ := run(t.Context(), nil, strings.Fields(parts[1])...)
		if lines := strings.SplitAfter(stdout, "\n"); strings.HasSuffix(parts[2], "\n…\n") {
			stdout = strings.Join(lines[:min(len(lines), strings.Count(parts[2], "\n")-1)], "") + "…\n"
		}
		return "```console\n$ kubectl nodeport " + parts[1] + "\n" + stdout + stderr + "```"
	})
	requirePage(t, path, want)
}

func TestFindingsPageIsWhatExplainSays(t *testing.T) {
	var index, sections strings.Builder
	for _, topic := range diag.Topics() {
		fmt.Fprintf(&index, "| [`%s`](#%[1]s) | %s |\n", topic.ID, topic.Title)
		fmt.Fprintf(&sections, "\n## %s\n\n**%s.**\n\n%s\n", topic.ID, topic.Title, topic.Text)
	}
	requirePage(t, "../../../docs/findings.md", "# Findings\n\n"+
		"`kubectl nodeport explain ID` prints the same text. This page is generated from `diag/internal/analyzers/doc` by\n"+
		"`go test ./cmd/internal/cli -run Findings -update`.\n\n| ID | Cause |\n|---|---|\n"+index.String()+sections.String())
}

func requirePage(t *testing.T, path, want string) {
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	doc, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(doc), want); diff != "" {
		t.Errorf("%s is out of date; -update rewrites it:\n%s", path, diff)
	}
}

func compileSchema(t *testing.T, name string) *jsonschema.Schema {
	schema, err := jsonschema.NewCompiler().Compile("../../../docs/schema.json#" + name)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestOutputFitsTheSchema(t *testing.T) {
	schema := compileSchema(t, "")
	enterDemo(t)
	for _, command := range []string{
		"check -f snapshot",
		"check -f snapshot -n empty",
		"check -f snapshot --since snapshot",
		"check -f snapshot/cluster.json",
		"check -f snapshot/nodes/kube2/iptables-nft-save.txt",
		"check -f snapshot --from node:kube2 --node kube2",
		"trace -f snapshot kube1:31906",
		"trace -f snapshot kube1:1",
		"exposure -f snapshot --allow 6443",
		"exposure -f snapshot/cluster.json",
		"trace -f snapshot/cluster.json kube1:31906",
	} {
		stdout, stderr, _ := run(t.Context(), nil, strings.Fields(command+" -o json")...)
		result, err := jsonschema.UnmarshalJSON(strings.NewReader(stdout))
		if err == nil {
			err = schema.Validate(result)
		}
		if err != nil {
			t.Errorf("%s: %s%v", command, stderr, err)
		}
	}
}

// The schema allows unknown fields, so that adding one breaks nobody. This test
// sees to it that it lists all the same.
func TestSchemaListsEveryField(t *testing.T) {
	var compare func(reflect.Type, *jsonschema.Schema)
	compare = func(typ reflect.Type, schema *jsonschema.Schema) {
		switch {
		case schema.Ref != nil:
			compare(typ, schema.Ref)
		case typ.Kind() == reflect.Pointer:
			compare(typ.Elem(), schema)
		case typ.Kind() == reflect.Slice:
			compare(typ.Elem(), schema.Items2020)
		case typ.Kind() == reflect.Struct:
			unused := maps.Clone(schema.Properties)
			for _, field := range reflect.VisibleFields(typ) {
				name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
				switch {
				case field.Anonymous:
				case unused[name] == nil:
					t.Errorf("docs/schema.json lacks %s.%s", typ, field.Name)
				case slices.Contains(schema.Required, name) != (options == ""):
					t.Errorf("docs/schema.json is wrong about whether %s.%s is required", typ, field.Name)
				default:
					compare(field.Type, unused[name])
				}
				delete(unused, name)
			}
			for name := range unused {
				t.Errorf("docs/schema.json has %q, which %s lacks", name, typ)
			}
		}
	}
	compare(reflect.TypeFor[report.Check](), compileSchema(t, "/$defs/check"))
	compare(reflect.TypeFor[report.Trace](), compileSchema(t, "/$defs/trace"))
	compare(reflect.TypeFor[report.Exposure](), compileSchema(t, "/$defs/exposure"))
}
