// Package diag says which connections to a Kubernetes cluster fail, where and
// why. Load reads saved state; Check tries every way into the cluster, and
// Trace follows one connection. The results are in package report.
package diag

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analyzers"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/internal/interrupt"
)

// ErrNotInInput is wrapped by the error for a Service, node or pod that an option
// names and the snapshot lacks. A later snapshot may have it.
var ErrNotInInput = plan.ErrNotInInput

// Input is a file, folder, archive or stream to read.
type Input = snapshot.Input

// Snapshot is a cluster's state at one time. It is safe for concurrent use.
type Snapshot struct {
	saved   *snapshot.Snapshot
	cluster func() (*cluster.Cluster, error)
	inputs  []report.Input
}

// Load reads and merges the inputs. It fails only if one does not exist or
// nothing in them is usable; what else is wrong with them shows in the results.
func Load(ctx context.Context, inputs ...Input) (*Snapshot, error) {
	saved, err := snapshot.Load(ctx, inputs...)
	if err != nil {
		return nil, err
	}
	whole := sync.OnceValues(func() (*cluster.Cluster, error) { return cluster.New(saved, 0) })
	return &Snapshot{saved, whole, append([]report.Input{}, saved.Inputs...)}, nil
}

// manyRules is the number of rules from which recovering every Service from them
// would take longer than the rest of a trace.
var manyRules = 50_000

// narrowedTo returns the snapshot with only the Services that a trace dials, if
// they have to be recovered from many rules and are found there.
func (s *Snapshot) narrowedTo(opts TraceOptions) *Snapshot {
	rules := 0
	for _, input := range s.inputs {
		rules += input.Rules
	}
	_, port, _, err := plan.SplitTarget(opts.To)
	if err != nil || rules < manyRules || s.saved.Objects.Listed["Service"] {
		return s
	}
	c, err := cluster.New(s.saved, port)
	if err != nil {
		return s
	}
	target, err := plan.Resolve(c, opts.forPlan())
	if err != nil || !target.Connections[0].Frontend.Proxied() {
		return s
	}
	return &Snapshot{s.saved, func() (*cluster.Cluster, error) { return c, nil }, s.inputs}
}

// Topics returns the long form of every finding, sorted by ID.
func Topics() []report.Topic { return analyzers.Topics() }

// after returns the cluster as it would be after the commands, and the
// assumptions that its results start with.
func (s *Snapshot) after(ctx context.Context, commands []string) (c *cluster.Cluster, assumptions []string, err error) {
	c, err = interrupt.Await(ctx, func() (*cluster.Cluster, error) {
		changed, err := s.cluster()
		for i := 0; i < len(commands) && err == nil && ctx.Err() == nil; i++ {
			changed, err = change.WhatIf(changed, commands[i])
		}
		return changed, cmp.Or(err, ctx.Err())
	})
	if err != nil {
		return nil, nil, err
	}
	for _, command := range commands {
		assumptions = append(assumptions, "This has been run: "+command)
	}
	return c, slices.Concat(assumptions, c.Predictions, c.Assumptions), nil
}

// withAssumptions adds those of the walks, in an order that does not depend on theirs.
func withAssumptions(first []string, walked ...string) []string {
	slices.Sort(walked)
	return append(append([]string{}, first...), slices.Compact(walked)...)
}

// withoutMadeUpName says "the node" for the only one that has dumps, if it is just named after their file or folder.
func withoutMadeUpName(c *cluster.Cluster, unseen []report.Unseen) []report.Unseen {
	n := analyzers.OnlyUnnamedNode(c)
	if n == nil {
		return unseen
	}
	reworded := slices.Clone(unseen)
	for i, u := range reworded {
		if at := slices.Index(u.Nodes, n.Name); at >= 0 {
			reworded[i].Nodes = slices.Replace(slices.Clone(u.Nodes), at, at+1, "the node")
		}
	}
	return reworded
}
