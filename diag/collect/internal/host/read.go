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

const (
	// tries is how often a command is run whose output keeps being cut off.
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

// Answered reports whether the node was there to be read. If not, another way to it is not worth trying.
func (r Result) Answered() bool { return !strings.HasPrefix(r.Error, ErrNoAnswer.Error()) }

// reading is the work on one host.
type reading struct {
	Result
	folder *bundle.Folder
	// places are those that still answer, and lost is why the first of the others stopped.
	places []Place
	lost   error
	// wasInside says that one of the places had the host's own processes and files in view.
	wasInside bool
	// failures has the lines of errors.txt.
	failures strings.Builder
}

// Read saves a host's state in the folder of that node, and closes the places.
// Each subject comes from its best source that works in any of them. What
// cannot be had is named in errors.txt. The error is the folder's own.
func Read(ctx context.Context, folder *bundle.Folder, node string, places ...Place) (Result, error) {
	for _, place := range places {
		defer place.Close()
	}
	r := &reading{Result: Result{Node: bundle.Node{Name: node}, HasRules: true}, folder: folder, places: slices.Clone(places)}
	r.wasInside = slices.ContainsFunc(places, func(p Place) bool { return p.Inside })
	if err := folder.Remove(r.path("")); err != nil {
		return r.Result, err
	}
	symbols := r.kernelSymbols(ctx)
	for _, s := range subjects {
		r.readSubject(ctx, s, symbols)
	}
	if err := r.readBoot(ctx); err != nil {
		return r.Result, err
	}
	if slices.ContainsFunc(places, func(p Place) bool { return p.Cilium }) {
		for _, s := range ciliumSubjects {
			r.readSubject(ctx, s, nil)
		}
	}
	if len(r.places) == 0 && r.lost != nil {
		r.Error = OneLine(r.lost.Error())
	}
	if r.failures.Len() == 0 {
		return r.Result, nil
	}
	return r.Result, folder.WriteText(r.path(bundle.ErrorsFile), r.failures.String())
}

// Unread records that a host could not be reached at all.
func Unread(folder *bundle.Folder, node string, why error) (Result, error) {
	r := &reading{Result: Result{Node: bundle.Node{Name: node, Error: OneLine(why.Error())}}}
	for _, s := range subjects {
		r.fail(s.file(), why)
	}
	return r.Result, folder.WriteText(r.path(bundle.ErrorsFile), r.failures.String())
}

func (r *reading) path(file string) string { return path.Join("nodes", r.Name, file) }

func (r *reading) fail(file string, why error) {
	fmt.Fprintf(&r.failures, "%s: %s\n", file, OneLine(why.Error()))
}

// kernelSymbols returns those of the subjects' symbols that the kernel has, or nil if that cannot be told.
func (r *reading) kernelSymbols(ctx context.Context) []string {
	found, err := r.output(ctx, subject{sources: []source{{argv: probe()}}})
	symbols := strings.Fields(found)
	if err != nil || !slices.Contains(symbols, everyKernel) {
		return nil
	}
	return symbols
}

func (r *reading) readSubject(ctx context.Context, s subject, symbols []string) {
	var err error
	if s.symbol != "" && symbols != nil && !slices.Contains(symbols, s.symbol) {
		err = r.folder.WriteText(r.path(s.file()), "")
	} else {
		err = r.first(ctx, s, func(file string, fill filler) error { return r.save(s, file, fill) })
	}
	if err == nil {
		return
	}
	r.fail(s.file(), err)
	ipvsInUse := s.symbol == ipvsSymbol && r.proxyUsesIPVS()
	if r.HasRules && (s.rules || ipvsInUse) {
		r.HasRules = false
		r.Error = s.file() + ": " + OneLine(err.Error())
	}
}

// proxyUsesIPVS looks for a set that kube-proxy makes only in that mode.
func (r *reading) proxyUsesIPVS() bool {
	sets, _ := fs.ReadFile(r.folder.FS(), r.path(ipsetFile)) // without it, there is no sign
	return bytes.Contains(sets, []byte("KUBE-CLUSTER-IP"))
}

var (
	errOutside = errors.New("not in view from a pod that is already there; --via pod or --via ssh reads it")
	errEmpty   = errors.New("the command printed nothing")
)

type (
	// filler writes one source's output.
	filler = func(io.Writer) error
	// keeper stores that output. It is called again if the filler fails and there is more to try.
	keeper func(file string, fill filler) error
)

// output returns what the first source that works prints, and saves nothing.
func (r *reading) output(ctx context.Context, s subject) (string, error) {
	var text bytes.Buffer
	err := r.first(ctx, s, func(_ string, fill filler) error {
		text.Reset()
		return fill(&tally{out: &text})
	})
	return text.String(), err
}

// first keeps the output of the first source that works. Of the errors it
// returns the first that is more than a missing tool.
func (r *reading) first(ctx context.Context, s subject, keep keeper) error {
	var failure, missing error
	for _, source := range s.sources {
		for _, place := range slices.Clone(r.places) {
			if !place.shows(s, source) {
				continue
			}
			err := r.try(ctx, source, place, keep)
			exit, exited := errors.AsType[*ExitError](err)
			switch {
			case err == nil:
				return nil
			case ctx.Err() != nil:
				r.lose(place, context.Cause(ctx))
			case IsNotFound(err):
				missing = cmp.Or(missing, err)
			case exited && exit.Stderr == "" && missing != nil:
				// A stand-in for a missing tool has failed in silence. That the tool is missing says more.
			case exited || place.Native || errors.Is(err, ErrCut) || errors.Is(err, errEmpty):
				failure = cmp.Or(failure, err)
			case errors.Is(err, ErrNoAnswer):
				r.lose(place, err)
			default:
				r.lose(place, fmt.Errorf("%s: %w", place.Name, err))
			}
		}
	}
	if len(r.places) == 0 {
		return cmp.Or(failure, r.lost)
	}
	if s.inside && !r.wasInside {
		return errOutside
	}
	return cmp.Or(failure, missing, r.lost)
}

// shows reports whether a subject's source can be used in the place.
func (p Place) shows(s subject, source source) bool {
	switch {
	case source.native != nil:
		return p.Native
	case s.cilium:
		return p.Cilium
	case s.inside:
		return p.Inside
	}
	return true
}

func (r *reading) lose(place Place, why error) {
	r.lost = cmp.Or(r.lost, why)
	r.places = slices.DeleteFunc(r.places, func(p Place) bool { return p.Name == place.Name })
}

// try runs one source in one place, and records that for the manifest.
func (r *reading) try(ctx context.Context, s source, place Place, keep keeper) (err error) {
	record := bundle.Run{File: s.file, Command: "(read over netlink)", In: place.Name}
	fill := s.native
	if fill == nil {
		record.Command = quote(s.argv)
		fill = func(w io.Writer) error { return place.Run(ctx, s.argv, w) }
	}
	for range tries {
		err = keep(s.file, fill)
		if !errors.Is(err, ErrCut) {
			break
		}
	}
	if err != nil {
		record.Error = OneLine(err.Error())
	}
	r.Ran = append(r.Ran, record)
	return err
}

func (r *reading) save(s subject, file string, fill filler) error {
	var dump tally
	err := r.folder.Write(r.path(file), func(w io.Writer) error {
		dump.out = w
		if err := fill(&dump); err != nil {
			return err
		}
		if dump.size == 0 && s.neverEmpty {
			return errEmpty
		}
		return nil
	})
	if err == nil && dump.size == 0 && s.inside {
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
	t.size += len(p)
	t.lines += bytes.Count(p, []byte{'\n'})
	if t.size > maxDump {
		return 0, fmt.Errorf("the output is larger than the limit of %d MiB", maxDump>>20)
	}
	return t.out.Write(p)
}
