package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

// run runs a command in this process, as a plugin in an 80-column pipe.
func run(ctx context.Context, in io.Reader, args ...string) (stdout, stderr string, status int) {
	var out, errOut strings.Builder
	env := map[string]string{"KUBECTL_PATH": "kubectl", "COLUMNS": "80"}
	status = Run(ctx, Process{
		Args: append([]string{"kubectl-nodeport"}, args...), Getenv: func(name string) string { return env[name] },
		In: in, Out: &out, Err: &errOut,
	})
	return out.String(), errOut.String(), status
}

// enterDemo moves the test to a folder with the demo's recording in snapshot/.
func enterDemo(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := saveDemo("."); err != nil {
		t.Fatal(err)
	}
}

func TestInterruptWhileWaitingForStdin(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	in, keyboard := io.Pipe()
	defer keyboard.Close()
	go func() {
		defer interrupt()
		_, _ = io.WriteString(keyboard, "*filter\n")
	}()
	stdout, stderr, status := run(ctx, in, "check", "-f", "-")
	if stdout != "" || stderr != "interrupted\n" || status != exitInterrupted {
		t.Errorf("got %q, %q and status %d", stdout, stderr, status)
	}
}

func TestErrorsAreEscaped(t *testing.T) {
	_, stderr, status := run(t.Context(), nil, "check", "--a\x1b[2J\u202e\nerror: b")
	want := `error: unknown flag: --a\x1b[2J\u202e` + "\n  error: b\nSee 'kubectl nodeport check --help'.\n"
	if stderr != want || status != exitUnusable {
		t.Errorf("got %q and status %d, want %q", stderr, status, want)
	}
}

func TestParseInput(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("a=b", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]diag.Input{
		"dump.txt":      {Path: "dump.txt"},
		"cp-0=dump.txt": {Node: "cp-0", Path: "dump.txt"},
		"cp-0=-":        {Node: "cp-0", Path: "-"},
		"cp-0=a=b":      {Node: "cp-0", Path: "a=b"},
		"a=b":           {Path: "a=b"},
		"dir/c=d":       {Path: "dir/c=d"},
		"=d":            {Path: "=d"},
	} {
		if got := parseInput(value); got != want {
			t.Errorf("%s: got %+v, want %+v", value, got, want)
		}
	}
}

func TestAWhatIfIsNotCalledTheClustersState(t *testing.T) {
	enterDemo(t)
	stdout, _, _ := run(t.Context(), nil, "check", "-f", "snapshot", "--what-if", "iptables -P FORWARD ACCEPT")
	if !strings.Contains(stdout, "Works after the --what-if commands") {
		t.Errorf("got:\n%s", stdout)
	}
}

func TestHelpListsSwitchesPlainly(t *testing.T) {
	if stdout, _, _ := run(t.Context(), nil, "help", "check"); !strings.Contains(stdout, "--probe  ") {
		t.Errorf("got:\n%s", stdout)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestAFailedWriteIsAFailure(t *testing.T) {
	enterDemo(t)
	commands := []string{"--help", "help check", "--version", "version", "explain", "completion bash", "collect --print-script"}
	for _, format := range render.Formats {
		commands = append(commands, "demo -o "+format.Name)
		if format.Trace != nil {
			commands = append(commands, "trace -f snapshot kube2:31906 -o "+format.Name)
		}
	}
	for _, command := range commands {
		var stderr strings.Builder
		status := Run(t.Context(), Process{
			Args: strings.Fields("kubectl-nodeport " + command), Getenv: func(string) string { return "" }, Out: fullDisk{}, Err: &stderr,
		})
		if status != exitUnusable || !strings.Contains(stderr.String(), "error: no space left") {
			t.Errorf("%s: status %d, and %q", command, status, &stderr)
		}
	}
}
