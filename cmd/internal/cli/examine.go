package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/internal/interrupt"
)

// examine analyses a live cluster's bundle. If the result gives a reason and the user allows
// it, it reads some nodes again from temporary pods, and analyses the bundle once more.
func (l *live) examine(ctx context.Context, a *app, bundle *collect.Bundle, clients []string, analyser analyser) error {
	found, err := a.analyseBundle(ctx, bundle, clients, analyser)
	if err != nil {
		// A report names the gaps itself. Without one, they may explain the error.
		a.warn(bundle.Gaps()...)
		return err
	}
	nodes := found.nodesToReadAgain(l.strict)
	if len(nodes) == 0 || l.via.String() != string(collect.Auto) || !l.mayCreatePods(a) {
		return nil
	}
	changed := false
	reason := "The answer rests on what was " + notSeen(found.unseen) + "."
	err = l.attend(ctx, a, reason, func(o collect.Options) (err error) {
		changed, err = bundle.LookCloser(ctx, o, nodes)
		return err
	})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !changed && err != nil:
		a.warn("cannot look closer: " + err.Error())
		return nil //nolint:nilerr // the first result stands
	case !changed || err != nil:
		return err
	}
	_, err = a.analyseBundle(ctx, bundle, clients, analyser)
	return err
}

// loadError says that a bundle could not be made ready for analysis, as when the cluster has no nodes yet.
type loadError struct{ error }

func (e loadError) Unwrap() error { return e.error }

// analyseBundle replaces "me" among the clients, and runs the analyser.
func (a *app) analyseBundle(ctx context.Context, bundle *collect.Bundle, clients []string, analyser analyser) (doubts, error) {
	for i, client := range clients {
		if client != "me" {
			continue
		}
		own, err := bundle.OwnAddress()
		if err != nil {
			return doubts{}, loadError{fmt.Errorf("--from me: %w", err)}
		}
		clients[i] = "external:" + own.String()
		fmt.Fprintf(a.Err, "This machine is %s. If a NAT lies between it and the nodes, say --from external:ADDRESS.\n", own)
	}
	progress := a.startProgress("Reading…")
	input := bundle.Input()
	snapshot, err := interrupt.Await(ctx, func() (*diag.Snapshot, error) { return loadSnapshot(ctx, input) })
	progress.stop()
	if err != nil {
		return doubts{}, loadError{err}
	}
	return analyser(ctx, snapshot)
}

// doubts are the parts of a result that may be a reason to look closer.
type doubts struct {
	findings []report.Finding
	unseen   []report.Unseen
}

// nodesToReadAgain returns the nodes on which a temporary pod could settle something. With --strict that is all
// that is unseen. Otherwise it is a doubtful target port, or a real connection that contradicts the simulation.
func (d doubts) nodesToReadAgain(strict bool) (nodes []string) {
	var partlySeen []string
	for _, u := range d.unseen {
		partlySeen = append(partlySeen, u.Nodes...)
	}
	if strict {
		nodes = slices.Clone(partlySeen)
	}
	for _, f := range d.findings {
		switch {
		case f.Ignored:
		case f.ID == "target-port-closed" && f.Severity == report.Warning:
			nodes = append(nodes, f.Nodes...)
		case f.ID == "outside-the-nodes" || f.ID == "model-wrong":
			nodes = append(nodes, preferring(f.Nodes, partlySeen)...)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// preferring returns those of the nodes that are preferred, or all if none is.
func preferring(preferred, nodes []string) []string {
	kept := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return !slices.Contains(preferred, node) })
	if len(kept) == 0 {
		return nodes
	}
	return kept
}

// notSeen lists what a pass rests on.
func notSeen(unseen []report.Unseen) string {
	var things []string
	for _, u := range unseen {
		things = append(things, u.What)
	}
	return "not seen: " + strings.Join(things, ", ")
}
