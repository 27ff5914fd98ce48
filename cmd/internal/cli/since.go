package cli

import (
	"context"
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/internal/interrupt"
)

// loadOlder reads the inputs that --since names. It returns nil if there are none.
// It runs first, so that a wrong path is reported before a cluster is read.
func loadOlder(ctx context.Context, a *app, paths []string) (*diag.Snapshot, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	var inputs []diag.Input
	for _, path := range paths {
		input := parseInput(path)
		if input.Path == "" || input.Path == "-" {
			return nil, usagef("--since takes a file, folder or bundle, not %q", path)
		}
		inputs = append(inputs, input)
	}
	defer a.startProgress("Reading the older input…").stop()
	snapshot, err := interrupt.Await(ctx, func() (*diag.Snapshot, error) { return loadSnapshot(ctx, inputs...) })
	if err != nil {
		return nil, fmt.Errorf("--since: %w", err)
	}
	return snapshot, nil
}
