package collect

import (
	"context"
	"io/fs"
	"maps"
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
	s.lists["pods"] = []any{agentPod("kube-proxy-w0", "w0", "kube-proxy", "proxy:1") + "," +
		agentPod("kindnet-w0", "w0", "cni", "cni:1") + "]"}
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

func TestCiliumsAgentIsAskedForItsListings(t *testing.T) {
	s := cluster(3)
	s.lists["pods"] = []any{strings.Join([]string{
		agentPod("cilium-new", "w0", "cilium-agent", "cilium:1.18"), agentPod("cilium-envoy-a", "w0", "cilium-envoy", "envoy:1"),
		agentPod("cilium-old", "w1", "cilium-agent", "cilium:1.14"), agentPod("kube-proxy-w1", "w1", "kube-proxy", "proxy:1"),
		agentPod("kube-proxy-w2", "w2", "kube-proxy", "proxy:1"),
	}, ",") + "]"}
	listings := map[string]string{
		"cilium-service-list.json": "service list -o json",
		"cilium-bpf-lb-list.txt":   "bpf lb list",
		"cilium-status.txt":        "status --verbose",
	}
	for pod, program := range map[string]string{"cilium-new": "cilium-dbg", "cilium-old": "cilium"} {
		s.pods[pod] = maps.Clone(rulesTools)
		for _, arguments := range listings {
			s.pods[pod][program+" "+arguments] = arguments + "\n"
		}
	}
	s.pods["temporary"] = rulesTools
	for _, via := range []Way{Exec, Pod} {
		b, _ := s.collect(t, Options{Via: via, AllowPods: func(string) bool { return true }})
		for file, arguments := range listings {
			for node, want := range map[string]string{"w0": arguments + "\n", "w1": arguments + "\n", "w2": ""} {
				if got, _ := fs.ReadFile(b.folder.FS(), "nodes/"+node+"/"+file); string(got) != want {
					t.Errorf("via %s, %s of %s: got %q, want %q", via, file, node, got, want)
				}
			}
		}
	}
	for _, exec := range s.execs {
		if strings.Contains(exec, " cilium") && !strings.HasPrefix(exec, "cilium-") {
			t.Errorf("another pod was asked: %s", exec)
		}
	}
}
