package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
)

// Place is somewhere on a host's network where commands can be run.
type Place struct {
	// Name says where, as in "pod kube-system/kube-proxy-x7k2p".
	Name string
	// Inside says that the host's own processes and files are in view.
	Inside bool
	// Native says that this very process is there.
	Native bool
	Runner
}

// Runner runs commands, one at a time.
type Runner interface {
	// Run writes a command's whole output, or fails. The error is an ExitError
	// if the command did, and ErrCut if another try may help; after any other,
	// the runner is of no more use.
	Run(ctx context.Context, argv []string, stdout io.Writer) error
	Close()
}

// ErrCut says that output did not arrive whole.
var ErrCut = errors.New("the output was cut off")

// ExitError is the failure of a command.
type ExitError struct {
	Status int
	Stderr string
}

// StatusNotFound is a shell's status for a command that does not exist.
const StatusNotFound = 127

func (e *ExitError) Error() string {
	if e.Status == StatusNotFound {
		return "the tool is not installed"
	}
	return strings.TrimSuffix(fmt.Sprintf("exit status %d: %s", e.Status, OneLine(e.Stderr)), ": ")
}

// OneLine shortens a program's message to fit in errors.txt.
func OneLine(text string) string {
	return fmt.Sprintf("%.400s", strings.Join(strings.Fields(text), " "))
}

const (
	tries = 3
	// maxDump is what package snapshot reads.
	maxDump = 256 << 20
)

// Result is how reading a host went.
type Result struct {
	bundle.Node
	// HasRules says that every backend's rules were read.
	HasRules bool
}

// reading is the work on one host.
type reading struct {
	Result
	folder *bundle.Folder
	places []Place
	// lost is why the first place that stopped answering did.
	lost error
}

// Read saves a host's state in the folder of that node, and closes the places.
// Each subject comes from its best source that works in any of them. What
// cannot be had is named in errors.txt. The error is the folder's own.
func Read(ctx context.Context, folder *bundle.Folder, node string, places ...Place) (Result, error) {
	for _, place := range places {
		defer place.Close()
	}
	r := &reading{Result: Result{Node: bundle.Node{Name: node}, HasRules: true}, folder: folder, places: slices.Clone(places)}
	if err := folder.Remove(r.path("")); err != nil {
		return r.Result, err
	}
	var found bytes.Buffer
	_ = r.first(ctx, subject{sources: []source{{argv: probe()}}}, func(_ string, fill func(io.Writer) error) error {
		found.Reset()
		return fill(&found)
	}) // if it fails, every tool is asked
	symbols := strings.Fields(found.String())

	var failures strings.Builder
	for _, s := range subjects {
		var err error
		if s.symbol != "" && slices.Contains(symbols, everyKernel) && !slices.Contains(symbols, s.symbol) {
			err = folder.WriteText(r.path(s.sources[0].file), "")
		} else {
			err = r.first(ctx, s, func(file string, fill func(io.Writer) error) error { return r.save(file, !s.inside, fill) })
		}
		if err != nil {
			fmt.Fprintf(&failures, "%s: %s\n", s.sources[0].file, OneLine(err.Error()))
			if r.HasRules && (s.rules || s.symbol == ipvsSymbol && r.proxyUsesIPVS()) {
				r.HasRules, r.Error = false, s.sources[0].file+": "+OneLine(err.Error())
			}
		}
	}
	if len(r.places) == 0 && r.lost != nil {
		r.Error = OneLine(r.lost.Error())
	}
	if failures.Len() == 0 {
		return r.Result, nil
	}
	return r.Result, folder.WriteText(r.path(bundle.ErrorsFile), failures.String())
}

// Unread records that a host could not be reached at all.
func Unread(folder *bundle.Folder, node string, why error) (Result, error) {
	result := Result{Node: bundle.Node{Name: node, Error: OneLine(why.Error())}}
	var failures strings.Builder
	for _, s := range subjects {
		fmt.Fprintf(&failures, "%s: %s\n", s.sources[0].file, result.Error)
	}
	return result, folder.WriteText(path.Join("nodes", node, bundle.ErrorsFile), failures.String())
}

// proxyUsesIPVS goes by a set that kube-proxy makes only in that mode.
func (r *reading) proxyUsesIPVS() bool {
	sets, _ := fs.ReadFile(r.folder.FS(), r.path(ipsetFile)) // without it, there is no sign
	return bytes.Contains(sets, []byte("KUBE-CLUSTER-IP"))
}

func (r *reading) path(file string) string { return path.Join("nodes", r.Name, file) }

var errOutside = errors.New("not in view from a pod that is already there; --via pod or --via ssh reads it")

// first keeps the output of the first source that works. Of the errors it
// returns the first that is more than a missing tool.
func (r *reading) first(ctx context.Context, s subject, keep func(file string, fill func(io.Writer) error) error) error {
	var failure, missing error
	for _, source := range s.sources {
		for _, place := range slices.Clone(r.places) {
			if s.inside && !place.Inside || source.native != nil && !place.Native {
				continue
			}
			err := r.try(ctx, source, place, keep)
			switch exit, _ := errors.AsType[*ExitError](err); {
			case err == nil:
				return nil
			case exit != nil && (exit.Status == StatusNotFound || missing != nil && exit.Stderr == ""):
				missing = cmp.Or(missing, err)
			case exit == nil && !errors.Is(err, ErrCut) && !place.Native || ctx.Err() != nil:
				r.lost = cmp.Or(r.lost, context.Cause(ctx), fmt.Errorf("%s: %w", place.Name, err))
				r.places = slices.DeleteFunc(r.places, func(p Place) bool { return p.Name == place.Name })
			default:
				failure = cmp.Or(failure, err)
			}
		}
	}
	if len(r.places) == 0 {
		return cmp.Or(failure, r.lost)
	}
	return cmp.Or(failure, missing, errOutside)
}

func (r *reading) try(ctx context.Context, s source, place Place, keep func(string, func(io.Writer) error) error) (err error) {
	record := bundle.Run{File: s.file, Command: "(read over netlink)", In: place.Name}
	fill := s.native
	if fill == nil {
		record.Command = quote(s.argv)
		fill = func(w io.Writer) error { return place.Run(ctx, s.argv, w) }
	}
	for range tries {
		if err = keep(s.file, fill); !errors.Is(err, ErrCut) {
			break
		}
	}
	if err != nil {
		record.Error = OneLine(err.Error())
	}
	r.Ran = append(r.Ran, record)
	return err
}

func (r *reading) save(file string, keepEmpty bool, fill func(io.Writer) error) error {
	var dump tally
	err := r.folder.Write(r.path(file), func(w io.Writer) error {
		dump.out = w
		return fill(&dump)
	})
	if err == nil && dump.size == 0 && !keepEmpty {
		return r.folder.Remove(r.path(file))
	}
	return err
}

// tally measures what passes through it, and bounds it.
type tally struct {
	out         io.Writer
	size, lines int
}

func (t *tally) Write(p []byte) (int, error) {
	t.size, t.lines = t.size+len(p), t.lines+bytes.Count(p, []byte{'\n'})
	if t.size > maxDump {
		return 0, fmt.Errorf("the output is larger than the limit of %d MiB", maxDump>>20)
	}
	return t.out.Write(p)
}
