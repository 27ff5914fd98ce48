package snapshot

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// textInFlight bounds the text that is held in memory while it is being read.
const textInFlight = 256 << 20

// ErrNothingUsable is returned, with advice, for input that says nothing of a cluster.
var ErrNothingUsable = errors.New("found no rules, node state or Kubernetes objects")

const whatToCollect = `Collect everything with:
  kubectl nodeport collect -o bundle.tar.gz
or save the output of these, which holds no passwords, and pass it with -f:
  ` + paste.ObjectsStep + `
and, as root on the node dialled and the pod's node:
  ` + paste.NodeStep

// loader reads files in parallel, and keeps their contents in input order.
type loader struct {
	rules    rules.Reader
	workers  errgroup.Group
	memory   *semaphore.Weighted
	contents []*content
	// input is the index of the input at hand.
	input int
	// damaged says that an archive could not be read to its end.
	damaged bool
}

// Load reads and merges the inputs. It fails only if one is missing, an archive
// is past a limit, or nothing is usable; a bad file among good ones becomes a Problem.
func Load(ctx context.Context, inputs ...Input) (*Snapshot, error) {
	l := &loader{memory: semaphore.NewWeighted(textInFlight)}
	l.workers.SetLimit(runtime.GOMAXPROCS(0))
	var err error
	for i, input := range inputs {
		l.input = i
		err = l.addInput(ctx, input, len(inputs) == 1)
		if err != nil {
			break
		}
	}
	_ = l.workers.Wait() // errors are kept in the contents
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	for _, c := range l.contents {
		if c.refusal != nil {
			return nil, c.refusal
		}
	}
	s := assemble(l.contents)
	describesCluster := func(in report.Input) bool { return in.Kind != attemptKind }
	if !slices.ContainsFunc(s.Inputs, describesCluster) {
		return nil, nothingUsable(inputs, s)
	}
	rulesets := 0
	for _, node := range s.Nodes {
		if node.HasNFTRuleset() {
			rulesets++
		}
	}
	for _, node := range s.Nodes {
		// What was collected from most nodes was collected from this one too, so it has been lost.
		// A node that shows no rule at all is doubted for that, in package cluster.
		hasRules := slices.ContainsFunc(node.Dumps, func(d *rules.Dump) bool { return d.Rules > 0 })
		rulesetLost := rulesets > len(s.Nodes)/2 && hasRules && !node.HasNFTRuleset()
		// The node's other files may be in the lost part of a damaged archive.
		node.Whole = node.Whole && !l.damaged && !rulesetLost
	}
	return s, nil
}

// schedule has a file read as soon as a core and memory are free. It calls
// done afterwards, even if the file was never opened.
func (l *loader) schedule(ctx context.Context, f file, done func()) error {
	c := l.newContent(f)
	if c.place.irrelevant {
		c.skipped = true
		done()
		return ctx.Err()
	}
	weight := min(f.size, textInFlight)
	if err := l.memory.Acquire(ctx, weight); err != nil {
		done()
		return err
	}
	l.workers.Go(func() error {
		defer done()
		defer l.memory.Release(weight)
		c.read(ctx, f)
		return nil
	})
	return nil
}

func (l *loader) newContent(f file) *content {
	c := &content{name: f.name, place: placeOf(f), input: l.input, reader: &l.rules}
	l.contents = append(l.contents, c)
	return c
}

func nothingUsable(inputs []Input, s *Snapshot) error {
	var names []string
	for _, input := range inputs {
		names = append(names, input.name())
	}
	var causes strings.Builder
	for _, p := range s.Problems[:min(len(s.Problems), 5)] {
		fmt.Fprintf(&causes, "  %v\n", p)
	}
	for _, note := range s.Notes[:min(len(s.Notes), 5)] {
		fmt.Fprintf(&causes, "  %s\n", note)
	}
	return fmt.Errorf("%w in %s\n%s%s", ErrNothingUsable, english.List(names, 5), &causes, whatToCollect)
}
