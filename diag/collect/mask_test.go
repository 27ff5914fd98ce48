package collect

import (
	"slices"
	"strings"
	"testing"
)

// Parsing the dumps would hold them all in memory at once. The object planted
// among them shows whether they were.
func TestMaskingACollectionParsesNoDump(t *testing.T) {
	b, _ := api{"nodes": {oneNode}}.collect(t, Options{Via: Exec})
	if err := b.folder.WriteText("nodes/w1/ss.txt", `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "planted", "namespace": "shop"}}`); err != nil {
		t.Fatal(err)
	}
	names, _, err := b.names(t.Context())
	if err != nil || !slices.Contains(names, "w1") || slices.Contains(names, "planted") {
		t.Errorf("got %q, %v", names, err)
	}
}

func TestMaskKnowsBothListingsAndNodesWithoutObjects(t *testing.T) {
	b, _ := api{
		"nodes":          {403},
		"endpointslices": {slice("bygone", "10.0.0.1") + "]", slice("newcomer", "10.0.0.2") + "]"},
	}.collect(t, Options{Via: Exec, Nodes: []string{"alpha"}})
	before := contents(t, b)
	if err := b.Mask(t.Context()); err != nil {
		t.Fatal(err)
	}
	after := contents(t, b)
	for _, private := range []string{"alpha", "bygone", "newcomer", "shop"} {
		if !strings.Contains(before, private) || strings.Contains(after, private) {
			t.Errorf("%s should be in the first alone:\n%s\n%s", private, before, after)
		}
	}
}
