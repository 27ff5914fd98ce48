package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	"mvdan.cc/sh/v3/shell"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect"
)

// live is the flags that say how to collect from a cluster.
type live struct {
	options     collect.Options
	via         *choice
	ssh         string
	yes, dryRun bool
	// strict is --strict: a pass that rests on something unseen counts as undecided.
	strict bool
	// asked keeps --wait from asking about pods in every round.
	asked bool
	// flags are those that mean nothing without a cluster.
	flags *pflag.FlagSet
}

func (l *live) addFlags(cmd *cobra.Command) {
	ways := []string{string(collect.Auto), string(collect.Exec), string(collect.Pod), string(collect.SSH)}
	l.via = addChoice(cmd, "via", "", "the `way` to reach nodes", ways)
	o := &l.options
	flags := pflag.NewFlagSet("live", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.AddFlag(cmd.Flags().Lookup("via"))
	flags.BoolVarP(&l.yes, "yes", "y", false, "allow temporary privileged pods without asking")
	flags.BoolVar(&o.APIOnly, "api-only", false, "touch no node")
	flags.BoolVar(&l.dryRun, "dry-run", false, "list what would be run and created, and stop")
	flags.StringVar(&o.Image, "image", collect.DefaultImage, "the `image` of temporary pods")
	flags.StringVar(&o.PodNamespace, "pod-namespace", collect.DefaultPodNamespace, "the `namespace` of temporary pods")
	flags.StringVar(&l.ssh, "ssh", "ssh", "the ssh `command`, such as 'ssh -l ubuntu'")
	flags.DurationVar(&o.NodeTimeout, "node-timeout", collect.DefaultNodeTimeout, "give up on a node after this `time`")
	cmd.Flags().AddFlagSet(flags)
	l.flags = flags

	o.Kubeconfig = &collect.Kubeconfig{}
	kubectl := o.Kubeconfig.Flags()
	kubectl.VisitAll(func(f *pflag.Flag) { f.Hidden = f.Name != "kubeconfig" && f.Name != "context" })
	cmd.Flags().AddFlagSet(kubectl)
	complete(cmd, "context", completeContexts)
}

// refuse fails if a flag for live clusters was given together with the other flag, with which no cluster is read.
func (l *live) refuse(other string, except ...string) (err error) {
	l.flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed && !slices.Contains(except, f.Name) {
			err = usagef("--%s is for a live cluster, which %s does not read", f.Name, other)
		}
	})
	return err
}

// complete turns the flags into options.
func (l *live) complete(a *app) (collect.Options, error) {
	o := l.options
	o.Via = collect.Way(l.via.String())
	o.Tool = "kubectl-nodeport " + version()
	o.Warn = func(message string) { a.warn(message) }
	var err error
	o.SSH, err = shell.Fields(l.ssh, a.Getenv)
	switch {
	case err != nil:
		return o, usagef("--ssh: %v", err)
	case o.NodeTimeout <= 0:
		return o, usagef("--node-timeout must be positive")
	case o.APIOnly && o.Via != collect.Auto:
		return o, usagef("--api-only touches no node, so it takes no --via")
	}
	return o, nil
}

func (l *live) printPlan(ctx context.Context, a *app) error {
	o, err := l.complete(a)
	if err != nil {
		return err
	}
	plan, err := collect.Plan(ctx, o)
	if err != nil {
		return a.withAdvice(err)
	}
	return a.printLines(plan)
}

// printLines escapes all of a text but the ends of its lines.
func (a *app) printLines(text string) error {
	for line := range strings.Lines(text) {
		if _, err := fmt.Fprintln(a.Out, render.Escape(strings.TrimSuffix(line, "\n"))); err != nil {
			return err
		}
	}
	return nil
}

// collect returns a bundle even after Ctrl-C, if it got far enough.
func (l *live) collect(ctx context.Context, a *app) (bundle *collect.Bundle, err error) {
	err = l.attend(ctx, a, "", func(o collect.Options) (err error) {
		bundle, err = collect.Cluster(ctx, o)
		return err
	})
	return bundle, err
}

// attend runs work on a cluster, shows its progress and warnings, and asks the user before it
// creates pods. The question starts with the reason for them, if there is one.
func (l *live) attend(ctx context.Context, a *app, reason string, work func(collect.Options) error) error {
	o, err := l.complete(a)
	if err != nil {
		return err
	}
	progress := newProgress(io.Discard, "") // a line that is redrawn would erase a credential plugin's prompt
	o.Connected = func() {
		progress.stop()
		progress = a.startProgress("Listing objects…")
	}
	o.Progress = func(done, total int) { progress.set(fmt.Sprintf("Reading nodes… %d of %d", done, total)) }
	o.AllowPods = func(question string) bool {
		progress.stop()
		if !l.yes && !l.asked {
			l.asked = true
			l.yes = a.confirm(ctx, strings.TrimSpace(reason+" "+question))
		}
		progress = a.startProgress("Starting pods…")
		return l.yes
	}
	var warnings []string
	o.Warn = func(message string) { warnings = append(warnings, message) }
	err = work(o)
	progress.stop()
	a.warn(warnings...)
	return a.withAdvice(err)
}

// mayCreatePods reports whether the user has allowed temporary pods, or can still be asked.
func (l *live) mayCreatePods(a *app) bool {
	canAsk := !l.asked && a.isInteractive()
	return l.yes || canAsk
}

func (a *app) withAdvice(err error) error {
	switch {
	case errors.Is(err, collect.ErrNoCluster):
		return usagef("%v: pass -f with a file, folder or bundle of saved state, or try '%s demo'", err, a.program)
	case errors.Is(err, collect.ErrUnreachable):
		return fmt.Errorf("%w\nwithout the API server, --via ssh --node NAME still reads nodes", err)
	}
	return err
}

// warn says each thing once, however often --wait meets it.
func (a *app) warn(messages ...string) {
	for _, message := range messages {
		if !slices.Contains(a.warned, message) {
			a.warned = append(a.warned, message)
			fmt.Fprintln(a.Err, "warning:", render.Escape(message))
		}
	}
}

// isInteractive reports whether there is a terminal at which to ask.
func (a *app) isInteractive() bool {
	for _, stream := range []any{a.In, a.Err} {
		if f, ok := stream.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
			return false
		}
	}
	return true
}

// confirm asks at the terminal. Without one, the answer is no.
func (a *app) confirm(ctx context.Context, question string) bool {
	if !a.isInteractive() {
		return false
	}
	fmt.Fprint(a.Err, render.Escape(question), " [y/N] ")
	answer, _ := bufio.NewReader(interruptible(ctx, a.In)).ReadString('\n') // no answer is a no
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
