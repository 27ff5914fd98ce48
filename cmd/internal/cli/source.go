package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect"
	"github.com/kubectl-nodeport/kubectl-nodeport/internal/interrupt"
)

// source is where a command's snapshot comes from: files, or else a cluster.
type source struct {
	files []string
	live
	// save is where to keep what was collected.
	save  string
	force bool
}

func (s *source) addFileFlag(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.Flags().StringArrayVarP(&s.files, "filename", "f", nil,
		"read this `path` instead of a cluster: a file, folder, bundle or -; NODE=PATH names the node; repeatable")
}

func (s *source) addClusterFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.save, "save", "", "keep what was collected at this `path`: a .tar.gz or a folder")
	cmd.Flags().BoolVar(&s.force, "force", false, "let --save replace an archive")
	s.addFlags(cmd)
	s.flags.AddFlag(cmd.Flags().Lookup("save"))
}

// analyser is a command's work on a snapshot. It keeps its result to itself, and
// returns the parts that may be a reason to look closer.
type analyser func(context.Context, *diag.Snapshot) (doubts, error)

// analyse runs the analyser on the files or the cluster, or else prints the plan of a dry run.
// Among the clients, it replaces "me".
func (s *source) analyse(ctx context.Context, a *app, clients []string, analyser analyser) error {
	if len(s.files) > 0 {
		snapshot, err := s.loadFiles(ctx, a)
		if err != nil {
			return err
		}
		_, err = analyser(ctx, snapshot)
		return err
	}
	if s.dryRun {
		return s.printPlan(ctx, a)
	}
	if err := s.prepare(clients); err != nil {
		return err
	}
	bundle, err := s.collect(ctx, a)
	if err != nil {
		return err
	}
	defer bundle.Close()
	err = s.examine(ctx, a, bundle, clients, analyser)
	return errors.Join(err, s.keep(ctx, a, bundle))
}

func (s *source) loadFiles(ctx context.Context, a *app) (*diag.Snapshot, error) {
	inputs, err := s.inputs(ctx, a)
	if err := cmp.Or(s.refuse("-f"), err); err != nil {
		return nil, err
	}
	// A progress line would garble what someone pastes into the terminal.
	if !slices.ContainsFunc(inputs, func(in diag.Input) bool { return in.Reader != nil }) {
		defer a.startProgress("Reading…").stop()
	}
	return interrupt.Await(ctx, func() (*diag.Snapshot, error) { return loadSnapshot(ctx, inputs...) })
}

// prepare sees to it that the clients' nodes are collected, and that the result can be saved.
func (s *source) prepare(clients []string) error {
	onlySomeNodes := len(s.options.Nodes) > 0 || s.options.NodeSelector != ""
	for _, client := range clients {
		kind, name, _ := strings.Cut(client, ":")
		switch {
		case kind == "node" && onlySomeNodes:
			s.options.Nodes = append(slices.Clip(s.options.Nodes), name)
		case kind == "pod":
			s.options.Pods = append(s.options.Pods, name)
		}
	}
	switch s.save {
	case "":
		return nil
	case "-":
		return usagef("--save takes a path, as stdout is for the report")
	}
	return collect.CheckPath(s.save, s.force)
}

// keep saves the bundle, if that was asked for.
func (s *source) keep(ctx context.Context, a *app, bundle *collect.Bundle) error {
	if s.save == "" {
		return nil
	}
	saving, cancel := withGrace(ctx)
	defer cancel()
	return s.warnIfLost(ctx, a, s.write(saving, a, bundle))
}

// write stops as soon as the context ends, and then leaves no file.
func (s *source) write(ctx context.Context, a *app, bundle *collect.Bundle) (err error) {
	if s.save == "-" {
		// A reader that has stalled blocks the write for ever.
		_, err = interrupt.Await(ctx, func() (any, error) { return nil, bundle.Pack(a.Out) })
		return err
	}
	defer context.AfterFunc(ctx, func() { bundle.Close() })()
	err = bundle.Save(s.save, s.force)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// warnIfLost says why nothing was saved after Ctrl-C, when errors are not printed. It returns the error.
func (s *source) warnIfLost(ctx context.Context, a *app, err error) error {
	switch {
	case err == nil || ctx.Err() == nil:
	case errors.Is(err, context.Canceled):
		a.warn("what was collected is not saved, as that would have taken too long")
	default:
		a.warn(err.Error())
	}
	return err
}

func (s *source) inputs(ctx context.Context, a *app) (inputs []diag.Input, err error) {
	var stdinTaken bool
	for _, file := range s.files {
		input := parseInput(file)
		switch {
		case input.Path == "":
			return nil, usagef("-f %q names no file", file)
		case input.Path == "-" && stdinTaken:
			return nil, usagef("-f - can be given only once")
		case input.Path == "-":
			input.Path = "stdin"
			input.Reader = interruptible(ctx, a.In)
			stdinTaken = true
		}
		inputs = append(inputs, input)
	}
	return inputs, nil
}

// parseInput reads NODE=PATH, unless a file has that very name.
func parseInput(value string) diag.Input {
	node, path, found := strings.Cut(value, "=")
	_, err := os.Lstat(value)
	if err == nil || !found || node == "" || strings.ContainsAny(node, `/\`) {
		return diag.Input{Path: value}
	}
	return diag.Input{Path: path, Node: node}
}
