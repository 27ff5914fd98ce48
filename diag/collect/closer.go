package collect

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
)

// LookCloser reads some nodes of a bundle from Cluster again, from temporary pods, which see what exec cannot.
// It passes over those that exec has not read, and asks Options.AllowPods for the rest. A node whose
// pod fails keeps what it has, with a warning. The result says whether the bundle has changed.
func (b *Bundle) LookCloser(ctx context.Context, o Options, names []string) (changed bool, err error) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		record := b.record(name)
		return record == nil || record.Via != string(Exec) || record.Error != ""
	})
	if len(names) == 0 {
		return false, nil
	}
	// The pods write to a bundle of their own, so that one that fails halfway destroys nothing.
	closer, err := start(ctx, o)
	if err != nil {
		return false, err
	}
	defer closer.Close()
	c := &collection{Options: closer.Options, Bundle: b, client: closer.client}
	if err := c.readEarlier(ctx); err != nil {
		return false, err
	}
	nodes := c.nodesNamed(names)
	err = closer.askForPods(ctx, nodes)
	if errors.Is(err, errNoConsent) {
		return false, ctx.Err()
	}
	if err == nil {
		err = closer.readEach(ctx, nodes, Pod, closer.openPod)
	}
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return false, err
	}
	return c.adopt(ctx, closer, nodes)
}

// record returns a node's entry in the manifest, or nil.
func (b *Bundle) record(name string) *bundle.Node {
	for i := range b.manifest.Nodes {
		if b.manifest.Nodes[i].Name == name {
			return &b.manifest.Nodes[i]
		}
	}
	return nil
}

func (c *collection) nodesNamed(names []string) (nodes []*node) {
	known := c.knownNodes()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if known[name] != nil {
			nodes = append(nodes, known[name])
		}
	}
	return nodes
}

// adopt takes over the nodes that another collection has read without an error.
func (c *collection) adopt(ctx context.Context, other *collection, nodes []*node) (changed bool, err error) {
	var records []bundle.Node
	for _, n := range nodes {
		record := other.results[n.name].Node
		records = append(records, record)
		if record.Error != "" {
			continue
		}
		changed = true
		*c.record(n.name) = record
		if err := c.replaceFolder(other.folder.FS(), path.Join("nodes", n.name)); err != nil {
			return changed, err
		}
	}
	for _, line := range unread(records) {
		c.warn("from a temporary pod, %s", line)
	}
	if !changed {
		return false, nil
	}
	// The new rules may follow a change that came after the last listing.
	if err := c.listAgain(ctx); err != nil {
		return true, err
	}
	return true, c.finish(ctx)
}

// replaceFolder replaces a folder of the bundle by that of the same name among other files.
func (b *Bundle) replaceFolder(files fs.FS, folder string) error {
	if err := b.folder.Remove(folder); err != nil {
		return err
	}
	return fs.WalkDir(files, folder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := files.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		return b.folder.Write(name, func(w io.Writer) error {
			_, err := io.Copy(w, file)
			return err
		})
	})
}
