package collect

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestWhatAnImageLacksIsNotTriedOnEveryNode(t *testing.T) {
	s := cluster(nodesAtOnce + 1)
	b, _ := s.collect(t, Options{Via: Exec})
	// The node that is last by name is read once another has been.
	last := slices.DeleteFunc(s.execs, func(exec string) bool { return !strings.HasPrefix(exec, "kube-proxy-w9 ") })
	if len(last) != len(rulesTools) || b.Gaps() != nil {
		t.Errorf("want one exec for each of the %d tools, got %q; gaps %q", len(rulesTools), last, b.Gaps())
	}
}

func TestAnotherImageIsTriedAnew(t *testing.T) {
	s := cluster(1)
	s.lists["pods"] = []any{agentPod("kube-proxy-w0", "w0", "kube-proxy", "proxy:1") + "," + agentPod("kindnet-w0", "w0", "cni", "cni:1") + "]"}
	s.pods["kindnet-w0"] = programs{"ss": "sockets\n"}
	if b, _ := s.collect(t, Options{Via: Exec}); !strings.Contains(contents(t, b), "nodes/w0/ss.txt\nsockets\n") {
		t.Errorf("ss did not run in the second pod: %q", s.execs)
	}
}

func TestAnInterruptedCollectionReplacesNoBundle(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	s := cluster(1)
	s.onExec = interrupt
	b, err := Cluster(ctx, s.start(t, Options{}))
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	good, fresh := filepath.Join(t.TempDir(), "good.tgz"), filepath.Join(t.TempDir(), "new.tgz")
	if err := os.WriteFile(good, []byte("good"), 0o600); err != nil {
		t.Fatal(err)
	}
	err = b.Save(good, true)
	if kept, _ := os.ReadFile(good); err == nil || !strings.Contains(err.Error(), "is kept as it was") || string(kept) != "good" {
		t.Errorf("got %v, and the file holds %.20q", err, kept)
	}
	if err := b.Save(fresh, true); err != nil {
		t.Errorf("where there is no bundle yet: %v", err)
	}
}

func TestSaveFailsOnceTheBundleIsClosed(t *testing.T) {
	b, _ := cluster(1).collect(t, Options{APIOnly: true})
	b.Close()
	dir := t.TempDir()
	err := b.Save(filepath.Join(dir, "bundle.tgz"), false)
	if left, _ := os.ReadDir(dir); err == nil || len(left) > 0 {
		t.Errorf("got %v, and the files %v", err, left)
	}
}

func TestANodeThatDoesNotAnswerIsCalledThat(t *testing.T) {
	s := cluster(1)
	s.onExec = func() { <-t.Context().Done() }
	b, loaded := s.collect(t, Options{NodeTimeout: 500 * time.Millisecond, AllowPods: func(string) bool { return true }})
	const why = "the node does not answer within 500ms; --node-timeout allows more"
	if diff := cmp.Diff([]string{"w0 could not be read: " + why}, b.Gaps()); diff != "" {
		t.Error(diff)
	}
	if got := loaded.Nodes[0].Failed["iptables-nft-save.txt"]; got != why || s.created != nil {
		t.Errorf("errors.txt says %q, and pods were created on %q", got, s.created)
	}
}
