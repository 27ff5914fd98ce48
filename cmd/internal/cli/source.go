package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect"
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

// load returns no snapshot after a dry run. Among the clients, it replaces "me".
func (s *source) load(ctx context.Context, a *app, clients []string) (*diag.Snapshot, error) {
	if len(s.files) == 0 && s.dryRun {
		return nil, s.printPlan(ctx, a)
	} else if len(s.files) == 0 {
		return s.loadCluster(ctx, a, clients)
	}
	inputs, err := s.inputs(ctx, a)
	if err := cmp.Or(s.refuse("-f"), err); err != nil {
		return nil, err
	}
	// A progress line would garble what someone pastes into the terminal.
	if !slices.ContainsFunc(inputs, func(in diag.Input) bool { return in.Reader != nil }) {
		defer a.startProgress("Reading…").stop()
	}
	return untilInterrupted(ctx, func() (*diag.Snapshot, error) { return loadSnapshot(ctx, inputs...) })
}

func (s *source) loadCluster(ctx context.Context, a *app, clients []string) (*diag.Snapshot, error) {
	if err := s.prepare(clients); err != nil {
		return nil, err
	}
	bundle, err := s.collect(ctx, a)
	if err != nil {
		return nil, err
	}
	defer bundle.Close()
	if err := s.keep(ctx, a, bundle); err != nil {
		return nil, err
	}
	return a.read(ctx, bundle, clients)
}

// prepare sees to it that the clients' nodes are collected, and that the result can be saved.
func (s *source) prepare(clients []string) error {
	for _, client := range clients {
		if node, ok := strings.CutPrefix(client, "node:"); ok && len(s.options.Nodes) > 0 {
			s.options.Nodes = append(slices.Clip(s.options.Nodes), node)
		} else if pod, ok := strings.CutPrefix(client, "pod:"); ok {
			s.options.Pods = append(s.options.Pods, pod, "default/"+pod)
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
		_, err = untilInterrupted(ctx, func() (any, error) { return nil, bundle.Pack(a.Out) })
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

// read loads a bundle. Among the clients, it replaces "me".
func (a *app) read(ctx context.Context, bundle *collect.Bundle, clients []string) (*diag.Snapshot, error) {
	for i, client := range clients {
		if client == "me" {
			own, err := bundle.OwnAddress()
			if err != nil {
				return nil, fmt.Errorf("--from me: %w", err)
			}
			clients[i] = "external:" + own.String()
			fmt.Fprintf(a.Err, "This machine is %s. If a NAT lies between it and the nodes, say --from external:ADDRESS.\n", own)
		}
	}
	defer a.startProgress("Reading…").stop()
	input := bundle.Input()
	return untilInterrupted(ctx, func() (*diag.Snapshot, error) { return loadSnapshot(ctx, input) })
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
			input.Path, input.Reader, stdinTaken = "stdin", interruptible(ctx, a.In), true
		}
		inputs = append(inputs, input)
	}
	return inputs, nil
}

// parseInput reads NODE=PATH, unless a file has that very name.
func parseInput(value string) diag.Input {
	node, path, found := strings.Cut(value, "=")
	if _, err := os.Lstat(value); err == nil || !found || node == "" || strings.ContainsAny(node, `/\`) {
		return diag.Input{Path: value}
	}
	return diag.Input{Path: path, Node: node}
}
