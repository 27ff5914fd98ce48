package diag

import (
	"reflect"
	"strings"
	"testing"
)

func withPools(t *testing.T) *fixture {
	f := unpack(t, plain)
	f.patch("Node/kube[12]", `metadata: {labels: {pool: web}}`)
	f.patch("Node/kube3", `metadata: {labels: {pool: db}}`)
	return f
}

func TestANodeSelectorIsLikeNamingItsNodes(t *testing.T) {
	s := withPools(t).load()
	for _, tc := range []struct{ selector, named, same string }{
		{"pool=web", "", "kube1 kube2"},
		{"pool notin (web)", "", "kube3"},
		{"pool=db", "kube1", "kube1 kube3"},
		{"pool=web", "kube1", "kube1 kube2"},
	} {
		got := check(t, s, CheckOptions{NodeSelector: tc.selector, Nodes: strings.Fields(tc.named)})
		want := check(t, s, CheckOptions{Nodes: strings.Fields(tc.same)})
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%+v:\n got %+v\nwant %+v", tc, got, want)
		}
	}
}

func TestANodeSelectorIsNotGuessedAt(t *testing.T) {
	for _, tc := range []struct{ selector, kube3, want string }{
		{"pool=gpu", "{}", `--node-selector "pool=gpu": no node has such labels`},
		{"pool in web", "{}", `--node-selector "pool in web": unable to parse`},
		{"pool!=db", "null", `the labels of node "kube3" are not shown`},
	} {
		f := withPools(t)
		f.patch("Node/kube3", tc.kube3)
		_, err := Check(t.Context(), f.load(), CheckOptions{NodeSelector: tc.selector})
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %s", tc.selector, err, tc.want)
		}
	}
}
