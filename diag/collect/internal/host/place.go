package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
)

// Place is somewhere on a host's network where commands can be run.
type Place struct {
	// Name says where, as in "pod kube-system/kube-proxy-x7k2p".
	Name string
	// Inside says that the host's own processes and files are in view.
	Inside bool
	// Native says that this very process is there.
	Native bool
	// Cilium says that it is the container of Cilium's agent.
	Cilium bool
	Runner
}

// Runner runs commands, one at a time.
type Runner interface {
	// Run writes a command's whole output, or fails. The error is an ExitError
	// if the command did, and ErrCut if another try may help; after any other,
	// the runner is of no more use.
	Run(ctx context.Context, argv []string, stdout io.Writer) error
	Close()
}

// ErrCut says that output did not arrive whole.
var ErrCut = errors.New("the output was cut off")

// ErrNoAnswer starts the error for a node that is down, hung or cut off.
var ErrNoAnswer = errors.New(bundle.NoAnswer)

// ExitError is the failure of a command.
type ExitError struct {
	Status int
	Stderr string
}

// StatusNotFound is a shell's status for a command that does not exist.
const StatusNotFound = 127

func (e *ExitError) Error() string {
	if e.Status == StatusNotFound {
		return "the tool is not installed"
	}
	return strings.TrimSuffix(fmt.Sprintf("exit status %d: %s", e.Status, OneLine(e.Stderr)), ": ")
}

func isExit(err error) bool {
	_, exited := errors.AsType[*ExitError](err)
	return exited
}

// IsNotFound reports whether an error says that a command's program is not installed.
func IsNotFound(err error) bool {
	exit, exited := errors.AsType[*ExitError](err)
	return exited && exit.Status == StatusNotFound
}

// OneLine shortens a program's message to fit in errors.txt.
func OneLine(text string) string {
	return fmt.Sprintf("%.400s", strings.Join(strings.Fields(text), " "))
}
