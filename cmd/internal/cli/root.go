// Package cli is the command line. Each command has a file, and takes flags in,
// makes one call to diag, and hands the result to a renderer.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// The exit statuses beside those of report.Status.
const (
	exitUnusable    = 2
	exitInterrupted = 130
	// exitClosedPipe is what a shell reports for a program that SIGPIPE has ended.
	exitClosedPipe = 141
)

// Process is all that the commands see of their surroundings.
type Process struct {
	// Args starts with the program's own name.
	Args     []string
	Getenv   func(string) string
	In       io.Reader
	Out, Err io.Writer
}

// Main runs the command line of this process, and returns its exit status.
func Main() int {
	ctx, stop := catchSignals()
	defer stop()
	return Run(ctx, Process{Args: os.Args, Getenv: os.Getenv, In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}

// app is what the commands share.
type app struct {
	Process
	// program is what the user types to run the tool.
	program string
	// status is the exit status, unless the command returns an error.
	status report.Status
	warned []string
}

// Run runs one command, and returns its exit status.
func Run(ctx context.Context, p Process) int {
	stdout := &watchedWriter{Writer: p.Out}
	p.Out = stdout
	a := &app{Process: p, program: programName(p)}
	root := a.rootCommand()
	root.SetArgs(commandLine(p.Args))
	root.SetIn(p.In)
	root.SetOut(p.Out)
	root.SetErr(p.Err)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		err = stdout.err
	}
	switch {
	case err == nil:
		return int(a.status)
	case ctx.Err() != nil:
		fmt.Fprintln(p.Err, "interrupted")
		return exitInterrupted
	case isClosedPipe(err):
		return exitClosedPipe
	}
	// Later lines are indented, so that no name can pose as a message of its own.
	label := "error: "
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(p.Err, strings.TrimRight(label+render.Escape(line), " "))
		label = "  "
	}
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(p.Err, "See '%s --help'.\n", cmd.CommandPath())
	}
	return exitUnusable
}

// watchedWriter remembers a failed write, which cobra's help and fmt.Print would let pass.
type watchedWriter struct {
	io.Writer
	err error
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	if w.err == nil {
		w.err = err
	}
	return n, err
}

// usageError is a mistake in the call, which the help would have prevented.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// programName returns what the user typed to run the tool. kubectl replaces its own
// process with a plugin's, so it shows only in KUBECTL_PATH, which newer versions set,
// and in $_, where the shell records what it ran.
func programName(p Process) string {
	ran := strings.TrimSuffix(filepath.Base(p.Getenv("_")), ".exe")
	if p.Getenv("KUBECTL_PATH") != "" || ran == "kubectl" {
		return "kubectl nodeport"
	}
	return "kubectl-nodeport"
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-nodeport",
		Short: "Say why connections to a Service fail, and what to type",
		Long: `Simulates connections through the nodes' own iptables and nftables rules, and
says which fail, at which rule, and what to type. It never applies a fix.`,
		Example: a.examples(`
			# See it work on a recorded, broken cluster
			PROGRAM demo

			# Check every node port of the cluster that kubectl uses, or of saved state
			PROGRAM check
			PROGRAM check -f snapshot/

			# Follow one connection
			PROGRAM trace worker-1:30080 -f snapshot/`),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: a.program},
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// Left to itself, cobra would take -v for this, which elsewhere means --verbose.
	root.Flags().Bool("version", false, "print the version")
	// pflag would list each switch as --switch[=true|false].
	const suffix = "[=true|false]"
	cobra.AddTemplateFunc("plainSwitches", strings.NewReplacer(suffix, strings.Repeat(" ", len(suffix))).Replace)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", ".FlagUsages | plainSwitches"))
	root.SetVersionTemplate(versionLine())
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.AddCommand(a.checkCommand(), a.traceCommand(), a.exposureCommand(), a.collectCommand())
	root.AddCommand(a.explainCommand(), a.demoCommand(), a.versionCommand())
	for _, cmd := range root.Commands() {
		cmd.Flags().SortFlags = false
	}
	return root
}

// examples indents lines as cobra expects, and fills in PROGRAM.
func (a *app) examples(text string) string {
	return strings.NewReplacer("\t\t\t", "  ", "PROGRAM", a.program).Replace(strings.TrimPrefix(text, "\n"))
}

// arguments allows from least to most arguments, described by what.
func arguments(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usagef("%s takes %s, but got %d", cmd.Name(), what, len(args))
		}
		return nil
	}
}
