//go:build unix

package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// stuckAPI serves one node, on which a temporary pod never starts.
type stuckAPI struct {
	flags string
	// stuck is closed at the first request of the kind that is never answered.
	stuck chan struct{}
	// pods counts those that exist, and created all that ever did.
	pods, created atomic.Int32
}

// newStuckAPI never answers a GET whose path has the word.
func newStuckAPI(t *testing.T, word string) *stuckAPI {
	api := &stuckAPI{stuck: make(chan struct{})}
	var first atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method == http.MethodGet && strings.Contains(r.URL.Path, word):
			if first.CompareAndSwap(false, true) {
				close(api.stuck)
			}
			<-r.Context().Done()
		case r.Method == http.MethodDelete:
			api.pods.Add(-1)
		case r.Method == http.MethodPost:
			if path.Base(r.URL.Path) == "pods" && !r.URL.Query().Has("dryRun") {
				api.pods.Add(1)
				api.created.Add(1)
			}
			fmt.Fprint(w, `{"status": {"allowed": true}}`)
		case strings.Contains(r.URL.Path, "/pods/kubectl-nodeport"):
			fmt.Fprint(w, `{"status": {"phase": "Failed"}}`)
		case path.Base(r.URL.Path) == "nodes":
			fmt.Fprint(w, `{"items": [{"metadata": {"name": "w1"}}]}`)
		default:
			fmt.Fprint(w, `{"items": []}`)
		}
	}))
	t.Cleanup(server.Close)
	api.flags = " --yes --kubeconfig " + os.DevNull + " --server " + server.URL
	return api
}

// process prepares the program to run in a folder that is also its place for temporary files.
func process(t *testing.T, dir, args string) (*exec.Cmd, *bytes.Buffer) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "kubectl-nodeport", strings.Fields(args)...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(os.Environ(), "TMPDIR="+dir)
	return cmd, &stderr
}

func namesIn(t *testing.T, dir string) string {
	names, err := filepath.Glob(filepath.Join(dir, "*"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(strings.Join(names, " "), dir+"/", "")
}

func TestASignalLeavesNoFolderAndNoPod(t *testing.T) {
	const podStarts = "/pods/kubectl-nodeport"
	for name, tc := range map[string]struct {
		signal          os.Signal
		args, at, files string
	}{
		"connecting":         {os.Interrupt, "check", "/version", ""},
		"listing":            {os.Interrupt, "collect -o b.tgz", "/services", ""},
		"reading a node":     {os.Interrupt, "collect --mask -o b.tgz", podStarts, "b.tgz"},
		"terminated":         {syscall.SIGTERM, "check --wait 1h --save b.tgz", podStarts, "b.tgz"},
		"terminal is closed": {syscall.SIGHUP, "trace w1:30080", podStarts, ""},
	} {
		t.Run(name, func(t *testing.T) {
			api, dir := newStuckAPI(t, tc.at), t.TempDir()
			cmd, stderr := process(t, dir, tc.args+api.flags)
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			<-api.stuck
			if err := cmd.Process.Signal(tc.signal); err != nil {
				t.Fatal(err)
			}
			_ = cmd.Wait() // the status says it
			status, files := cmd.ProcessState.ExitCode(), namesIn(t, dir)
			if status != exitInterrupted || files != tc.files || api.pods.Load() != 0 {
				t.Errorf("status %d, files %q, %d pods\n%s", status, files, api.pods.Load(), stderr)
			}
		})
	}
}

func TestAnInterruptedCheckReplacesNoBundle(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, command := range []string{"collect --force -o b.tgz", "check --force --save b.tgz", "trace w1:80 --force --save b.tgz"} {
		if err := os.WriteFile("b.tgz", []byte("good"), 0o600); err != nil {
			t.Fatal(err)
		}
		api := newStuckAPI(t, "/pods/kubectl-nodeport")
		ctx, interrupt := context.WithCancel(t.Context())
		go func() {
			<-api.stuck
			interrupt()
		}()
		_, stderr, status := run(ctx, nil, strings.Fields(command+api.flags)...)
		kept, _ := os.ReadFile("b.tgz")
		if status != exitInterrupted || string(kept) != "good" || !strings.Contains(stderr, "b.tgz is kept as it was") {
			t.Errorf("%s: status %d, and the file holds %.10q\n%s", command, status, kept, stderr)
		}
	}
}

func TestAClosedPipeLeavesNoFolderAndNoPod(t *testing.T) {
	api, dir := newStuckAPI(t, "never asked for"), t.TempDir()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	cmd, _ := process(t, dir, "collect -o -"+api.flags)
	cmd.Stdout, cmd.Stderr = writer, writer
	_ = cmd.Run() // the status says it
	status, files := cmd.ProcessState.ExitCode(), namesIn(t, dir)
	if status != exitClosedPipe || files != "" || api.created.Load() == 0 || api.pods.Load() != 0 {
		t.Errorf("status %d, files %q, %d of %d pods left", status, files, api.pods.Load(), api.created.Load())
	}

	cmd, stderr := process(t, dir, "collect --api-only -o -"+demoAPI(t, 0))
	cmd.Stdout = writer
	if _ = cmd.Run(); cmd.ProcessState.ExitCode() != exitClosedPipe || stderr.Len() > 0 {
		t.Errorf("with stdout alone closed: status %d\n%s", cmd.ProcessState.ExitCode(), stderr)
	}
}

// writerFunc is an output that does whatever the test needs.
type writerFunc func() error

func (w writerFunc) Write([]byte) (int, error) { return 0, w() }

func runTo(ctx context.Context, out io.Writer, args string) int {
	noEnv := func(string) string { return "" }
	return Run(ctx, Process{Args: strings.Fields("kubectl-nodeport " + args), Getenv: noEnv, Out: out, Err: io.Discard})
}

func TestAFailedWriteOfAPlanOrBundleIsAFailure(t *testing.T) {
	full := writerFunc(func() error { return errors.New("the disk is full") })
	api := " --api-only" + demoAPI(t, 0)
	for _, args := range []string{
		"check" + api, "check --dry-run --probe" + api, "collect --dry-run" + api, "collect -o -" + api,
	} {
		if status := runTo(t.Context(), full, args); status != exitUnusable {
			t.Errorf("%s: status %d", args, status)
		}
	}
}

func TestAStalledReaderDoesNotOutlastAnInterrupt(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	stalled := writerFunc(func() error {
		interrupt()
		<-t.Context().Done()
		return io.ErrClosedPipe
	})
	if status := runTo(ctx, stalled, "collect --api-only -o -"+demoAPI(t, 0)); status != exitInterrupted {
		t.Errorf("status %d", status)
	}
}
