package cli

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

// source is where a command's snapshot comes from.
type source struct {
	files []string
}

func (s *source) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&s.files, "filename", "f", nil,
		"the `path` of a file, folder or bundle, or -; NODE=PATH names the node; repeatable")
}

func (s *source) load(ctx context.Context, a *app) (*diag.Snapshot, error) {
	if len(s.files) == 0 {
		return nil, usagef("no input: pass -f with a file, folder or bundle of saved state, or try '%s demo'", a.program)
	}
	var inputs []diag.Input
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
	// A progress line would garble what someone pastes into the terminal.
	if !stdinTaken {
		defer a.startProgress("Reading…").stop()
	}
	return diag.Load(ctx, inputs...)
}

// parseInput reads NODE=PATH, unless a file has that very name.
func parseInput(value string) diag.Input {
	node, path, found := strings.Cut(value, "=")
	if _, err := os.Lstat(value); err == nil || !found || node == "" || strings.ContainsAny(node, `/\`) {
		return diag.Input{Path: value}
	}
	return diag.Input{Path: path, Node: node}
}

// interruptible lets Ctrl-C end a read that waits for a terminal or a slow pipe.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	return r
}
