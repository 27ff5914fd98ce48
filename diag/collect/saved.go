package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/excerpt"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/archive"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/internal/interrupt"
)

// Saved makes a bundle of saved input, so that it can be masked. It holds no
// more than a collection would: prose is left out, API objects are cut down to
// the allowed fields, and files with nothing usable are left out. Of the options
// it uses Tool and Warn. The caller must Close the bundle.
func Saved(ctx context.Context, o Options, inputs ...diag.Input) (*Bundle, error) {
	b, err := newBundle(o.Tool)
	if err != nil {
		return nil, err
	}
	c := &copier{collection: &collection{Options: o, Bundle: b}}
	if err := c.copyAll(ctx, inputs); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// copier fills a bundle from saved input. It first loads the input as a check
// does, so the same limits hold, and then opens only the files that a check reads.
type copier struct {
	*collection
	// read and damaged have the files that the check could use, and those that it had a problem with.
	read, damaged fileSet
	nodeNames     map[string]bool
	leftOut       []string
}

// fileSet has each file under every ending of its path, as a check's name for it may start with its input's.
type fileSet map[string]bool

func (s fileSet) add(name string) {
	for rest, more := filepath.ToSlash(name), true; more; _, rest, more = strings.Cut(rest, "/") {
		s[rest] = true
	}
}

func (c *copier) copyAll(ctx context.Context, inputs []diag.Input) error {
	pipes, err := bundle.NewFolder()
	if err != nil {
		return err
	}
	defer pipes.Close()
	sources := make([]source, len(inputs))
	for i, input := range inputs {
		if sources[i], err = openSource(input, pipes, strconv.Itoa(i)); err != nil {
			return err
		}
		defer sources[i].close()
	}
	if err := c.load(ctx, sources); err != nil {
		return err
	}
	// Loose files of one folder stay together, as they may be one host's.
	var origins []string
	for _, s := range sources {
		if !slices.Contains(origins, s.origin) {
			origins = append(origins, s.origin)
		}
	}
	for _, s := range sources {
		folder := ""
		if len(origins) > 1 {
			folder = strconv.Itoa(1 + slices.Index(origins, s.origin))
		}
		err := s.eachFile(func(f savedFile) error { return c.copyFile(ctx, f, path.Join(folder, f.placeFor(s.input.Node))) })
		if err != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("cannot read %s: %w", s.input.Path, err))
		}
	}
	if len(c.leftOut) > 0 {
		c.warn("left out, as nothing in them is usable: %s", english.List(c.leftOut, 5))
	}
	return c.folder.WriteManifest(&c.manifest)
}

func (c *copier) load(ctx context.Context, sources []source) error {
	var inputs []snapshot.Input
	for _, s := range sources {
		inputs = append(inputs, s.input)
	}
	loaded, err := interrupt.Await(ctx, func() (*snapshot.Snapshot, error) { return snapshot.Load(ctx, inputs...) })
	if err != nil {
		return err
	}
	c.read = fileSet{}
	for _, input := range loaded.Inputs {
		c.read.add(input.File)
	}
	c.damaged = fileSet{}
	for _, problem := range loaded.Problems {
		c.damaged.add(problem.File)
	}
	c.nodeNames = nodeNamesIn(loaded)
	c.noteNames(&loaded.Objects)
	for _, node := range loaded.Nodes {
		c.names = append(c.names, node.Name)
	}
	return nil
}

// nodeNamesIn returns all by which prose may name a node.
func nodeNamesIn(s *snapshot.Snapshot) map[string]bool {
	names := map[string]bool{}
	add := func(name string) {
		short, _, _ := strings.Cut(name, ".")
		names[strings.ToLower(name)] = true
		names[strings.ToLower(short)] = true
	}
	for _, node := range s.Nodes {
		add(node.Name)
	}
	for _, node := range s.Objects.Nodes {
		add(node.Name)
		for _, address := range node.Status.Addresses {
			names[strings.ToLower(address.Address)] = true
		}
	}
	for _, pod := range s.Objects.Pods {
		add(pod.Spec.NodeName)
	}
	return names
}

func (c *copier) namesNode(word string) bool { return c.nodeNames[strings.ToLower(word)] }

var (
	// nodeFile matches the files of a node that a collection writes, and that are no listing among other text.
	nodeFile = regexp.MustCompile(`(?:^|/)nodes/[^/]+/(?:` +
		`(?:errors|pod-sockets|units|firewalld-(?:permanent|version)|cilium-[a-z-]+|sys-class-net|proc-[a-z6-]+)\.(?:txt|json)|` +
		`etc/(?:sysctl\.conf|modules|nftables\.conf|default/ufw|sysconfig/(?:ip6?tables|nftables\.conf)|` +
		`(?:sysctl\.d|modules-load\.d|firewalld|ufw|iptables|nftables|nftables\.d)/.+))$`)
	// hostNameFile matches the files in which log collectors name their host.
	hostNameFile = regexp.MustCompile(`^(?:hostname(?:\.md)?|instance-id\.txt)$`)
)

// The sizes from which a check refuses a file.
const (
	maxHostNameFile = 256
	maxText         = 256 << 20
	maxObjects      = 2 << 30
)

var errNothingKept = errors.New("nothing in it may be kept")

// copyFile stores what may be kept of a file under a new name.
func (c *copier) copyFile(ctx context.Context, f savedFile, name string) error {
	kept, err := interrupt.Await(ctx, func() (string, error) { return c.whatToKeep(f, name) })
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case kept == "" && c.damaged[f.name]:
		c.warn("%s cannot be read, and is left out; check -f says why", f.name)
		kept = excerpt.Unreadable
	case errors.Is(err, errNothingKept):
		c.leftOut = append(c.leftOut, f.name)
		return nil
	case err != nil:
		return fmt.Errorf("%s: %w", f.name, err)
	case path.Base(name) == bundle.ManifestFile:
		return c.takeManifest(name, kept)
	}
	return c.folder.WriteText(c.freeName(name), kept)
}

func (c *copier) whatToKeep(f savedFile, name string) (string, error) {
	base := path.Base(name)
	switch {
	case base == bundle.ManifestFile, nodeFile.MatchString(name):
		return readWhole(f, maxText)
	case c.read[f.name]:
		return c.readExcerpt(f, maxObjects) // the check has held it to the limit of its kind
	case c.damaged[f.name]:
		return c.readExcerpt(f, maxText)
	case hostNameFile.MatchString(base):
		return readWhole(f, maxHostNameFile)
	}
	return "", errNothingKept
}

// readWhole reads a file that is wanted for its name, and so may be left out if it turns out to be something else.
func readWhole(f savedFile, limit int64) (string, error) {
	text, err := readText(f, limit)
	if err != nil {
		return "", errors.Join(errNothingKept, err)
	}
	return text, nil
}

func (c *copier) readExcerpt(f savedFile, limit int64) (string, error) {
	text, err := readText(f, limit)
	if err != nil {
		return "", err
	}
	kept := excerpt.Of(text, c.namesNode)
	if kept == "" && strings.TrimSpace(text) != "" {
		return "", errNothingKept // an empty file would say that there are no rules
	}
	return kept, nil
}

// freeName keeps a file from replacing its namesake.
func (c *copier) freeName(name string) string {
	for number := 2; ; number++ {
		if _, err := fs.Stat(c.folder.FS(), name); err != nil {
			return name
		}
		name = path.Join("copy-"+strconv.Itoa(number), name)
	}
}

// takeManifest makes an input's manifest the bundle's, or notes the gaps of one in a folder.
func (c *copier) takeManifest(name, text string) error {
	manifest, err := bundle.ParseManifest([]byte(text))
	switch {
	case err != nil:
		c.manifest.Partial = "a manifest could not be read"
	case manifest == nil: // another program's file
	case name == bundle.ManifestFile:
		manifest.Partial = cmp.Or(manifest.Partial, c.manifest.Partial)
		c.manifest = *manifest
	default:
		c.nestedGaps = append(c.nestedGaps, (&Bundle{manifest: *manifest}).Gaps()...)
		return c.folder.WriteText(name, manifestText(manifest))
	}
	return nil
}

// readText returns a file as plain UTF-8.
func readText(f savedFile, limit int64) (string, error) {
	file, err := f.open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	stream, err := archive.Open(file)
	if err != nil {
		return "", err
	}
	var in io.Reader = stream
	head, _ := stream.Peek(4 << 10) // an error comes again with the next read
	if utf16 := paste.UTF16(head); utf16 != nil {
		in = utf16.NewDecoder().Reader(in)
	} else if slices.Contains(head, 0) {
		return "", errors.New("is binary, not text")
	}
	var text strings.Builder
	size, err := io.Copy(&text, io.LimitReader(in, limit+1))
	if err != nil {
		return "", err
	}
	if size > limit {
		return "", errors.New("is past the limit of its size")
	}
	return paste.Clean(strings.TrimPrefix(text.String(), "\ufeff")), nil
}
