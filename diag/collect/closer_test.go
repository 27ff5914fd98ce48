package collect

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// lookCloser collects three nodes by exec, and then looks at w1 from a temporary pod that has the programs.
func lookCloser(t *testing.T, s *server, image programs, allowed bool) (b *Bundle, changed bool, said []string) {
	t.Helper()
	s.pods["temporary"] = image
	o := s.start(t, Options{})
	b, err := Cluster(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	o.Warn = func(message string) { said = append(said, message) }
	o.AllowPods = func(question string) bool {
		said = append(said, question)
		return allowed
	}
	changed, err = b.LookCloser(t.Context(), o, []string{"w1", "w1", "gone"})
	if err != nil {
		t.Fatal(err)
	}
	return b, changed, said
}

const question = "Create a temporary privileged pod on w1, in namespace kube-system, from image " +
	DefaultImage + " (--image names another)?"

func ways(b *Bundle) (ways []string) {
	for _, n := range b.manifest.Nodes {
		ways = append(ways, n.Via)
	}
	return ways
}

func TestLookingCloserReadsJustThoseNodesAgain(t *testing.T) {
	s := cluster(3)
	before := slice("web", "10.0.0.2") + "]"
	s.lists["endpointslices"] = []any{before, before, slice("web", "10.0.0.3") + "]"}
	image := maps.Clone(rulesTools)
	image["ss"] = "sockets\n"
	b, changed, said := lookCloser(t, s, image, true)
	if !changed || !slices.Equal(said, []string{question}) || !slices.Equal(s.created, []string{"w1"}) {
		t.Errorf("changed is %v, after %q and pods on %q", changed, said, s.created)
	}
	diff := cmp.Diff([]string{"exec", "pod", "exec"}, ways(b))
	if diff != "" || !strings.Contains(contents(t, b), "nodes/w1/ss.txt\nsockets") {
		t.Errorf("w1 is not the one that was read by a pod:\n%s", diff)
	}
	if objects := load(t, b).Objects; !objects.Changing["shop/web"] || len(objects.Nodes) != 3 {
		t.Errorf("a rollout before the second look went unnoticed, or objects were lost:\n%s", contents(t, b))
	}
}

func TestLookingCloserNeedsConsent(t *testing.T) {
	s := cluster(3)
	if _, changed, said := lookCloser(t, s, rulesTools, false); changed || len(said) != 1 || s.created != nil {
		t.Errorf("changed is %v, after %q and pods on %q", changed, said, s.created)
	}
}

func TestAFailedCloserLookLosesNothing(t *testing.T) {
	b, changed, said := lookCloser(t, cluster(3), programs{}, true)
	want := []string{question, "from a temporary pod, w1 could not be read: nft-ruleset.txt: the tool is not installed"}
	if diff := cmp.Diff(want, said); diff != "" || changed {
		t.Errorf("changed is %v\n%s", changed, diff)
	}
	if b.Gaps() != nil || !strings.Contains(contents(t, b), "nodes/w1/iptables-nft-save.txt\n*filter") {
		t.Errorf("w1 has lost its rules; gaps: %q", b.Gaps())
	}
}
