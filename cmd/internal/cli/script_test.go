package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kubectl-nodeport": func() { os.Exit(Main()) }})
}

// TestScripts runs testdata/*.txtar, each beside the demo's recording in snapshot/.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("KUBECONFIG", os.DevNull)
			return saveDemo(env.WorkDir)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

func saveDemo(dir string) error { return os.CopyFS(filepath.Join(dir, "snapshot"), diag.Demo().FS) }

// exits is the script command "exits STATUS ARGUMENT...".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec("kubectl-nodeport", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
