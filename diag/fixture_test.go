package diag

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/yaml"
)

// fixture is a recording in memory, to be edited into another case. An edit that
// changes nothing fails the test.
type fixture struct {
	t     *testing.T
	files fstest.MapFS
}

func unpack(t *testing.T, name string) *fixture {
	t.Helper()
	f := &fixture{t, fstest.MapFS{}}
	file, err := os.Open(recorded(name).Path)
	f.must(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	f.must(err)
	for entries := tar.NewReader(unzipped); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return f
		}
		f.must(err)
		if header.Typeflag == tar.TypeReg {
			text, err := io.ReadAll(entries)
			f.must(err)
			f.write(path.Clean(header.Name), string(text))
		}
	}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) load() *Snapshot         { return load(f.t, Input{Path: "snapshot", FS: f.files}) }
func (f *fixture) read(name string) string { return string(f.files[name].Data) }
func (f *fixture) write(name, text string) { f.files[name] = &fstest.MapFile{Data: []byte(text)} }

// glob returns the files that match, or are in a folder that does.
func (f *fixture) glob(pattern string) (names []string) {
	f.t.Helper()
	for _, name := range slices.Sorted(maps.Keys(f.files)) {
		for part := name; part != "."; part = path.Dir(part) {
			if matched, _ := path.Match(pattern, part); matched {
				names = append(names, name)
				break
			}
		}
	}
	if names == nil {
		f.t.Fatalf("no file matches %s", pattern)
	}
	return names
}

func (f *fixture) remove(pattern string) {
	for _, name := range f.glob(pattern) {
		delete(f.files, name)
	}
}

// apiOnly leaves only the API objects.
func (f *fixture) apiOnly() {
	maps.DeleteFunc(f.files, func(name string, _ *fstest.MapFile) bool { return name != "cluster.json" })
}

// replace rewrites each match of a regular expression, in which ^ and $ are a line's.
func (f *fixture) replace(pattern, expression, with string) {
	f.t.Helper()
	re, changed := regexp.MustCompile("(?m)"+expression), false
	for _, name := range f.glob(pattern) {
		old := f.read(name)
		f.write(name, re.ReplaceAllString(old, with))
		changed = changed || f.read(name) != old
	}
	if !changed {
		f.t.Fatalf("%q changes nothing in %s", expression, pattern)
	}
}

func (f *fixture) append(pattern, text string) {
	for _, name := range f.glob(pattern) {
		f.write(name, f.read(name)+text+"\n")
	}
}

// rules puts lines ahead of the rules of an iptables-nft table, which it adds if need be.
func (f *fixture) rules(nodes, table string, lines ...string) {
	start := regexp.MustCompile(`(?m)^\*` + table + `\n(?::.*\n)*`)
	for _, name := range f.glob("nodes/" + nodes + "/iptables-nft-save.txt") {
		if !start.MatchString(f.read(name)) {
			chains := map[string]string{"raw": "PREROUTING OUTPUT", "filter": "INPUT FORWARD OUTPUT", "nat": "PREROUTING INPUT OUTPUT POSTROUTING"}[table]
			f.append(name, "*"+table+"\n:"+strings.ReplaceAll(chains, " ", " ACCEPT [0:0]\n:")+" ACCEPT [0:0]\nCOMMIT")
		}
		f.replace(name, start.String(), "${0}"+strings.Join(lines, "\n")+"\n")
	}
}

// nft adds a table to nodes' rulesets.
func (f *fixture) nft(nodes, table string) {
	for _, sibling := range f.glob("nodes/" + nodes + "/sysctl.txt") {
		name := path.Join(path.Dir(sibling), "nft-ruleset.txt")
		if f.files[name] == nil {
			f.write(name, "")
		}
		f.append(name, table)
	}
}

// borrow returns the first match of an expression in a file of another recording.
func (f *fixture) borrow(recording, pattern, expression string) string {
	other := unpack(f.t, recording)
	found := regexp.MustCompile("(?ms)" + expression).FindString(other.read(other.glob(pattern)[0]))
	if found == "" {
		f.t.Fatalf("%q is not in %s of %s", expression, pattern, recording)
	}
	return found
}

type object = map[string]any

func (f *fixture) parse(text string) (o object) {
	f.t.Helper()
	f.must(yaml.Unmarshal([]byte(text), &o))
	return o
}

func (f *fixture) editObjects(edit func([]object) []object) {
	var list struct {
		APIVersion string   `json:"apiVersion"`
		Kind       string   `json:"kind"`
		Items      []object `json:"items"`
	}
	f.must(json.Unmarshal(f.files["cluster.json"].Data, &list))
	list.Items = edit(list.Items)
	text, err := json.Marshal(list)
	f.must(err)
	f.write("cluster.json", string(text))
}

// add adds API objects, written in YAML.
func (f *fixture) add(manifests ...string) {
	f.editObjects(func(items []object) []object {
		for _, text := range manifests {
			items = append(items, f.parse(text))
		}
		return items
	})
}

// patch merges YAML into the objects that match KIND/NAME. "null" deletes them.
func (f *fixture) patch(pattern, patch string) {
	f.t.Helper()
	found := false
	f.editObjects(func(items []object) []object {
		return slices.DeleteFunc(items, func(o object) bool {
			matched, _ := path.Match(pattern, o["kind"].(string)+"/"+o["metadata"].(object)["name"].(string))
			if matched {
				found = true
				merge(o, f.parse(patch))
			}
			return matched && patch == "null"
		})
	})
	if !found {
		f.t.Fatalf("no object matches %s", pattern)
	}
}

func merge(into, patch object) {
	for key, value := range patch {
		old, wasObject := into[key].(object)
		if inner, isObject := value.(object); wasObject && isObject {
			merge(old, inner)
		} else {
			into[key] = value
		}
	}
}
