package collect

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const pooledNodes = `
	{"metadata": {"name": "w0", "labels": {"pool": "web"}}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}},
	{"metadata": {"name": "w1", "labels": {"pool": "db"}}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}},
	{"metadata": {"name": "w2", "labels": {"pool": "web"}}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}]`

func TestOnlyTheSelectedNodesAreRead(t *testing.T) {
	s := cluster(3)
	s.lists["nodes"] = []any{pooledNodes}
	b, loaded := s.collect(t, Options{NodeSelector: "pool=web"})
	var read []string
	for _, n := range b.manifest.Nodes {
		read = append(read, n.Name)
	}
	if !slices.Equal(read, []string{"w0", "w2"}) {
		t.Errorf("read %q", read)
	}
	if labels := loaded.Objects.Nodes[0].Labels; labels["pool"] != "web" {
		t.Errorf("the bundle has the labels %v, so the selector would not work with -f", labels)
	}
	_, err := Cluster(t.Context(), s.start(t, Options{NodeSelector: "pool=gpu"}))
	if err == nil || !strings.Contains(err.Error(), "no node has such labels") {
		t.Errorf("with no match: %v", err)
	}
}

func TestTheCanaryRunsOnTheSelectedNodes(t *testing.T) {
	var all []corev1.Node
	if err := json.Unmarshal([]byte("["+pooledNodes), &all); err != nil {
		t.Fatal(err)
	}
	for selector, want := range map[string]string{"": "w0 w1 w2", "pool=web": "w0 w2", "pool=gpu": ""} {
		got, err := canaryNodes(all, Options{NodeSelector: selector})
		if strings.Join(got, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %s", selector, got, err, want)
		}
	}
}
