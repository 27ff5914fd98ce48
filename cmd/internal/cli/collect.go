package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// collector is the flags of the collect command.
type collector struct {
	source
	local, printScript, mask bool
}

func (a *app) collectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "collect -o FILE",
		Short: "Save a cluster's state as a bundle",
		Long: `Saves the API objects and each node's rules, routes and settings, to be checked
later or elsewhere with -f. It only reads. A bundle holds no Secret, no
pod's environment, and of its arguments only a few that bear on the network.

Exit status: 0 saved; 2 unusable call, or no cluster; 3 saved, but with gaps.`,
		Example: a.examples(`
			# The whole cluster, fit to attach to a public issue
			PROGRAM collect --mask -o bundle.tar.gz

			# Two nodes, though the API server is down
			PROGRAM collect --via ssh --node cp-0 --node worker-1 -o bundle.tar.gz

			# On a node itself
			sudo kubectl-nodeport collect --local -o node.tar.gz`),
		Args:              arguments(0, 0, "no arguments"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var c collector
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&c.save, "output", "o", "", "the `path` to write: a .tar.gz, a folder, or - for stdout")
	flags.BoolVar(&c.force, "force", false, "replace that archive if it exists")
	flags.BoolVar(&c.mask, "mask", false, "replace public addresses and names, consistently")
	flags.BoolVar(&c.local, "local", false, "save only the host that this runs on; needs root, and no kubeconfig")
	flags.BoolVar(&c.printScript, "print-script", false, "print a POSIX shell script that does what --local does")
	flags.StringSliceVar(&c.options.Nodes, "node", nil, "read only this `node` and those of the backends; with --local, this host's name")
	flags.StringVar(&c.options.NodeSelector, "node-selector", "", "as --node, for each node that matches this label `selector`")
	flags.StringVarP(&c.options.Namespace, "namespace", "n", "", "the `namespace` to list, if you may not list all")
	c.addFileFlag(cmd)
	c.addFlags(cmd)
	complete(cmd, "node", c.completeNames("Node"))
	complete(cmd, "namespace", c.completeNames("Namespace"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context(), a) }
	return cmd
}

func (c *collector) run(ctx context.Context, a *app) error {
	if err := c.validate(); err != nil {
		return err
	}
	terminalWidth, _ := a.terminal(a.Out)
	switch {
	case c.printScript:
		_, err := fmt.Fprint(a.Out, collect.Script())
		return err
	case c.dryRun && c.local:
		_, err := fmt.Fprint(a.Out, collect.LocalPlan())
		return err
	case c.dryRun:
		return c.printPlan(ctx, a)
	case c.save == "":
		return usagef("say where to save, as in -o bundle.tar.gz")
	case c.save == "-" && terminalWidth > 0:
		return usagef("-o - would write an archive to the terminal")
	case c.save != "-":
		if err := collect.CheckPath(c.save, c.force); err != nil {
			return err
		}
	}
	bundle, err := c.gather(ctx, a)
	if err != nil {
		return err
	}
	defer bundle.Close()
	if gaps := bundle.Gaps(); len(gaps) > 0 {
		a.warn(gaps...)
		a.status = report.Undecided
	}
	if err := c.warnIfLost(ctx, a, c.maskAndWrite(ctx, a, bundle)); err != nil {
		return err
	}
	if c.save != "-" {
		fmt.Fprintln(a.Err, "Saved", render.Escape(c.save))
	}
	return ctx.Err()
}

// maskAndWrite also saves what was collected before a Ctrl-C, if that takes only a moment.
func (c *collector) maskAndWrite(ctx context.Context, a *app, bundle *collect.Bundle) error {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	if c.mask {
		if err := bundle.Mask(ctx); err != nil {
			return err
		}
	}
	return c.write(ctx, a, bundle)
}

func (c *collector) validate() error {
	files := len(c.files) > 0
	readsNoCluster := files || c.local || c.printScript
	switch {
	case readsNoCluster && c.options.NodeSelector != "":
		return usagef("--node-selector chooses the nodes to read in a live cluster; it takes no -f, --local or --print-script")
	case c.printScript && (files || c.mask || c.save != ""):
		return usagef("--print-script only prints the script; it takes no -f, -o or --mask")
	case files && (c.local || len(c.options.Nodes) > 0):
		return usagef("-f takes no --local or --node; -f NODE=PATH names a file's node")
	case c.printScript:
		return c.refuse("--print-script")
	case files:
		return c.refuse("-f")
	case c.local:
		return c.refuse("--local", "dry-run", "node-timeout")
	}
	return nil
}

func (c *collector) gather(ctx context.Context, a *app) (*collect.Bundle, error) {
	if !c.local && len(c.files) == 0 {
		return c.collect(ctx, a)
	}
	options, err := c.complete(a)
	if err != nil {
		return nil, err
	}
	inputs, err := c.inputs(ctx, a)
	if err != nil {
		return nil, err
	}
	if c.local {
		return collect.Local(ctx, options)
	}
	return collect.Saved(ctx, options, inputs...)
}
