package collect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
)

// Bundle is what was collected. It lives in a private temporary folder until Close.
type Bundle struct {
	folder   *bundle.Folder
	manifest bundle.Manifest
	// collected says that the files come from a cluster or a host, and not from saved input, so that their layout is known.
	collected bool
	// interrupted says that the context ended before the collection did.
	interrupted bool
	// nestedGaps are those of the bundles that this one was made of.
	nestedGaps []string
	// listings are those of a cluster's collection, which LookCloser goes on with.
	listings []listing
	// names are those of the nodes, pods, Services and namespaces, for Mask.
	names []string
	// target is a node's address, with a port.
	target string
}

func newBundle(tool string) (*Bundle, error) {
	folder, err := bundle.NewFolder()
	if err != nil {
		return nil, err
	}
	return &Bundle{folder: folder, manifest: bundle.Manifest{FormatVersion: bundle.Version, Tool: tool, Started: now()}}, nil
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func (b *Bundle) finish(ctx context.Context) error {
	if ctx.Err() != nil {
		b.interrupted = true
		b.manifest.Partial = "it was interrupted"
	}
	b.collected = true
	b.manifest.Finished = now()
	return b.folder.WriteManifest(&b.manifest)
}

// Close removes the temporary folder. A Save that is still under way then fails, and leaves nothing behind.
func (b *Bundle) Close() error { return b.folder.Close() }

// Input returns the bundle as diag.Load takes it.
func (b *Bundle) Input() diag.Input { return diag.Input{Path: "cluster", FS: b.folder.FS()} }

// CheckPath says whether Save could write there, so that no collection is in vain.
func CheckPath(path string, overwrite bool) error { return bundle.CheckPath(path, overwrite) }

// Save writes the bundle for its owner alone, as an archive if the path ends in
// .tar.gz or .tgz and else as a folder. It appears whole or not at all. Only an
// archive is ever overwritten, and never by a collection that was interrupted.
func (b *Bundle) Save(path string, overwrite bool) error {
	if b.interrupted && overwrite && CheckPath(path, false) != nil && CheckPath(path, true) == nil {
		return fmt.Errorf("%s is kept as it was, since the new collection is partial", path)
	}
	return b.folder.Save(path, overwrite && !b.interrupted)
}

// Pack writes the bundle as a .tar.gz.
func (b *Bundle) Pack(w io.Writer) error { return b.folder.Pack(w) }

// Gaps says what the bundle lacks: kinds of objects, and the rules of nodes.
// Those that are missing for the same reason share a line.
func (b *Bundle) Gaps() (gaps []string) {
	if b.manifest.Partial != "" {
		gaps = append(gaps, "the collection is partial: "+b.manifest.Partial)
	}
	var kinds grouping[bundle.Kind]
	for _, kind := range b.manifest.Kinds {
		if kind.Error != "" {
			kinds.add(bundle.Kind{Error: kind.Error, Namespace: kind.Namespace}, kind.Kind)
		}
	}
	for _, g := range kinds {
		g.reason.Kind = english.List(g.names, len(g.names))
		gaps = append(gaps, g.reason.Gap())
	}
	return slices.Concat(gaps, unread(b.manifest.Nodes), b.nestedGaps)
}

// unread has a line for each reason why nodes could not be read.
func unread(nodes []bundle.Node) (lines []string) {
	var failed grouping[string]
	for _, node := range nodes {
		if node.Error != "" {
			failed.add(node.Error, node.Name)
		}
	}
	for _, g := range failed {
		lines = append(lines, fmt.Sprintf("%s could not be read: %s", english.List(g.names, 5), g.reason))
	}
	return lines
}

// grouping collects names by a reason, in the order in which the reasons come.
type grouping[R comparable] []group[R]

type group[R comparable] struct {
	reason R
	names  []string
}

func (g *grouping[R]) add(reason R, name string) {
	for i := range *g {
		if known := &(*g)[i]; known.reason == reason {
			known.names = append(known.names, name)
			return
		}
	}
	*g = append(*g, group[R]{reason, []string{name}})
}

// OwnAddress returns the address from which this machine would connect to the
// cluster's nodes. It sends nothing.
func (b *Bundle) OwnAddress() (netip.Addr, error) {
	if b.target == "" {
		return netip.Addr{}, errors.New("no node's address is known")
	}
	route, err := net.Dial("udp", b.target)
	if err != nil {
		return netip.Addr{}, err
	}
	defer route.Close()
	own, err := netip.ParseAddrPort(route.LocalAddr().String())
	return own.Addr().Unmap(), err
}
