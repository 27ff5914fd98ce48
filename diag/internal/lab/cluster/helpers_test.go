//go:build lab && linux

package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// The flags of each way, with a user that has only the roles of docs/rbac for it.
var (
	byExec = []string{"--kubeconfig=exec.kubeconfig", "--via=exec"}
	byPod  = []string{"--kubeconfig=pod.kubeconfig", "--via=pod", "--yes", "--pod-namespace=kubectl-nodeport", "--image=lab.test/busybox:1"}
	bySSH  = []string{"--kubeconfig=reader.kubeconfig", "--via=ssh", "--ssh=ssh -F ssh_config"}
)

func must(t testing.TB, node, text string) string {
	t.Helper()
	out, err := sh(node, text)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func eventually(t testing.TB, node, text string) {
	t.Helper()
	if err := await(node, text); err != nil {
		t.Fatal(err)
	}
}

// plant runs a command on a node, and another when the test is over.
func plant(t testing.TB, node, do, undo string) {
	t.Helper()
	t.Cleanup(func() { must(t, node, undo) })
	must(t, node, do)
}

type result struct {
	status         int
	stdout, stderr string
}

// nodeport runs the plugin through the real kubectl.
func nodeport(t testing.TB, node string, args ...string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := command(node, append([]string{"kubectl", "nodeport"}, args...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func check(t testing.TB, args ...string) result {
	t.Helper()
	return nodeport(t, "", append([]string{"check", "-o", "json"}, args...)...)
}

// expect fails unless the status is that, and the output has each phrase.
func (r result) expect(t testing.TB, status int, phrases ...string) result {
	t.Helper()
	if r.status != status {
		t.Fatalf("exit status %d, want %d\n%s%s", r.status, status, r.stderr, r.findings())
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.stdout+r.stderr, phrase) {
			t.Fatalf("the output lacks %q\n%s%.3000s", phrase, r.stderr, r.stdout)
		}
	}
	return r
}

// findings spells what must not depend on how the nodes were read.
func (r result) findings() string {
	var parsed report.Check
	if json.Unmarshal([]byte(r.stdout), &parsed) != nil {
		return r.stdout
	}
	var text strings.Builder
	for _, f := range parsed.Findings {
		fmt.Fprintln(&text, f.Severity, f.ID, f.Nodes, f.Services, f.Summary)
	}
	return text.String()
}

// noMasquerading is true of the lab's flannel, except where a test calls masqueradePods.
const noMasquerading = "warning masquerade-missing [node-1 node-2] [default/kubernetes] "

// expectFindings fails unless there is one finding for each of the starts, in order.
func (r result) expectFindings(t testing.TB, starts ...string) string {
	t.Helper()
	found := r.findings()
	if !slices.EqualFunc(slices.Collect(strings.Lines(found)), starts, strings.HasPrefix) {
		t.Fatalf("findings:\n%swant:\n%s", found, strings.Join(starts, "\n"))
	}
	return found
}

func readFile(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
