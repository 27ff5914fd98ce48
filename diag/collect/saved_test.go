package collect

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/archive"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
)

const (
	forwardDrop = "*filter\n:FORWARD DROP [0:0]\nCOMMIT\n"
	webService  = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "shop", "uid": "1"}, ` +
		`"spec": {"type": "NodePort", "clusterIP": "10.96.0.9", "ports": [{"port": 80, "nodePort": 30080}]}}`
)

func TestSavedRefusesWhatACheckRefuses(t *testing.T) {
	var bomb bytes.Buffer
	if err := tar.NewWriter(&bomb).WriteHeader(&tar.Header{Name: "iptables.txt", Size: 5 << 30}); err != nil {
		t.Fatal(err)
	}
	_, err := Saved(t.Context(), Options{}, diag.Input{Path: "stdin", Reader: &bomb})
	if !errors.Is(err, archive.ErrLimit) {
		t.Errorf("got %v", err)
	}
}

// watchedFS counts how often each file is opened.
type watchedFS struct {
	fs.FS
	opened map[string]int
}

func (w watchedFS) Open(name string) (fs.File, error) {
	w.opened[name]++
	return w.FS.Open(name)
}

func TestSavedOpensNoFileThatACheckPassesOver(t *testing.T) {
	folder := watchedFS{files("networking/iptables-save.txt", forwardDrop, "var/log/messages", forwardDrop).FS, map[string]int{}}
	b, err := Saved(t.Context(), Options{}, diag.Input{Path: "report", FS: folder})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if folder.opened["var/log/messages"] > 0 || !strings.Contains(contents(t, b), "networking/iptables-save.txt\n"+forwardDrop) {
		t.Errorf("opened %v, and kept:\n%s", folder.opened, contents(t, b))
	}
}

func TestSavedReadsPipesLooseFilesAndNestedArchives(t *testing.T) {
	var packed bytes.Buffer
	inner, err := Saved(t.Context(), Options{}, files("nodes/w3/iptables-save.txt", forwardDrop))
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(inner.Pack(&packed), inner.Close()); err != nil {
		t.Fatal(err)
	}
	loose := filepath.Join(t.TempDir(), "nodes", "w2", "iptables-save.txt")
	if err := errors.Join(os.MkdirAll(filepath.Dir(loose), 0o700), os.WriteFile(loose, []byte(forwardDrop), 0o600)); err != nil {
		t.Fatal(err)
	}
	b, err := Saved(t.Context(), Options{},
		diag.Input{Path: "stdin", Node: "w1", Reader: strings.NewReader(forwardDrop)},
		diag.Input{Path: loose},
		files("node.tar.gz", packed.String()))
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	var nodes []string
	for _, input := range check(t, b.Input()).Inputs {
		nodes = append(nodes, input.Node)
	}
	if strings.Join(nodes, " ") != "w1 w2 w3" {
		t.Errorf("got nodes %q in:\n%s", nodes, contents(t, b))
	}
}

func hasProblems(t *testing.T, input diag.Input) bool {
	t.Helper()
	loaded, err := snapshot.Load(t.Context(), input)
	if err != nil {
		t.Fatal(err)
	}
	return len(loaded.Problems) > 0
}

// What could not be read must not be healed by being left out, or the copy could pass where the original does not.
func TestSavedKeepsTheInputsProblems(t *testing.T) {
	for name, text := range map[string]string{
		"cluster.json":                   `{"apiVersion": "v1", "kind": "List", "items": [` + webService + `, {"kind": "Po`,
		"objects.yaml":                   "apiVersion: v1\nitems:\n- " + webService + "\n- a: [\nkind: List\n",
		"nodes/w1/nft-ruleset.txt":       "\x00\x01",
		"nodes/w1/iptables-nft-save.txt": "no dump at all\n",
		"question.txt":                   forwardDrop + "\nI also ran something with -p tcp -j DROP in it\n",
	} {
		input := files("nodes/w1/iptables-save.txt", forwardDrop, name, text)
		if !hasProblems(t, input) {
			t.Fatalf("%s has no problem to keep", name)
		}
		if b := masked(t, input); !hasProblems(t, b.Input()) {
			t.Errorf("the problem of %s is gone from:\n%s", name, contents(t, b))
		}
	}
}
