package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// Local is this machine.
func Local() Place { return Place{Name: "this host", Inside: true, Native: true, Runner: local{}} }

type local struct{}

func (local) Close() {}

func (local) Run(ctx context.Context, argv []string, stdout io.Writer) error {
	path := os.Getenv("PATH") + ":" + morePath
	for _, dir := range filepath.SplitList(path) {
		program, err := exec.LookPath(filepath.Join(dir, argv[0]))
		if err == nil && filepath.IsAbs(program) {
			cmd := exec.CommandContext(ctx, program, argv[1:]...)
			cmd.Env = append(os.Environ(), "LC_ALL=C", "PATH="+path)
			var stderr message
			cmd.Stdout, cmd.Stderr = stdout, &stderr
			return finish(cmd, &stderr)
		}
	}
	return &ExitError{Status: StatusNotFound}
}

func finish(cmd *exec.Cmd, stderr fmt.Stringer) error {
	cmd.WaitDelay = 500 * time.Millisecond // for children that keep the pipes open
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &ExitError{exit.ExitCode(), stderr.String()}
	}
	return err
}

// SSHCommand returns the command that opens a root shell on a host. It never
// asks for a password: many run at once.
func SSHCommand(client []string, destination string) []string {
	return slices.Concat(client, []string{"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "--", destination,
		`sh -c 'if [ "$(id -u)" = 0 ]; then exec sh; else exec sudo -n sh; fi'`})
}

// SSH connects with the user's own client, to the first destination that answers.
func SSH(ctx context.Context, client, destinations []string) (Place, error) {
	var failures []error
	for _, destination := range destinations {
		runner := Remote(func(ctx context.Context, _ []string, stdin io.Reader, stdout, _ io.Writer) error {
			argv := SSHCommand(client, destination)
			cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
			// With a pipe of its own, the command's end does not wait for more input.
			in, err := cmd.StdinPipe()
			if err != nil {
				return err
			}
			go func() {
				_, _ = io.Copy(in, stdin) // it ends with the session
				in.Close()
			}()
			var stderr message
			cmd.Stdout, cmd.Stderr = stdout, &stderr
			err = finish(cmd, &stderr)
			if err != nil && stderr.String() != "" {
				return errors.New(stderr.String())
			}
			return err
		})
		err := runner.Run(ctx, []string{":"}, io.Discard)
		if err == nil {
			return Place{Name: "ssh " + destination, Inside: true, Runner: runner}, nil
		}
		runner.Close()
		if ctx.Err() != nil {
			return Place{}, context.Cause(ctx)
		}
		failures = append(failures, fmt.Errorf("ssh %s: %w", destination, err))
	}
	failure := errors.Join(failures...)
	if sshNoAnswer.MatchString(failure.Error()) {
		return Place{}, fmt.Errorf("%w: %w", ErrNoAnswer, failure)
	}
	return Place{}, failure
}

// sshNoAnswer matches how OpenSSH says that a host is down or cut off.
var sshNoAnswer = regexp.MustCompile(`connect to host .*: (Connection timed out|Operation timed out|No route to host)`)
