package collect

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/excerpt"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/mask"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/internal/interrupt"
)

// Mask replaces the bundle's public addresses, and every word that is not known
// to be harmless, under a key that it then forgets. Equal things stay equal and
// networks stay nested, so the findings stay the same. If it fails or the
// context ends, the bundle is closed, so that it cannot be saved unmasked.
func (b *Bundle) Mask(ctx context.Context) error {
	masked, err := bundle.NewFolder()
	if err != nil {
		return errors.Join(err, b.Close())
	}
	if err := b.maskInto(ctx, masked); err != nil {
		return errors.Join(err, masked.Close(), b.Close())
	}
	unmasked := b.folder
	b.folder = masked
	return unmasked.Close()
}

func (b *Bundle) maskInto(ctx context.Context, masked *bundle.Folder) error {
	b.manifest.Masked = true
	if err := b.folder.WriteManifest(&b.manifest); err != nil {
		return err
	}
	m := mask.New([]byte(rand.Text()))
	for _, node := range b.manifest.Nodes {
		m.LearnName(node.Name)
	}
	for _, name := range b.names {
		m.LearnName(name)
	}
	err := b.eachText(ctx, func(name, text string) error {
		m.Learn(name)
		return eachLine(ctx, text, m.Learn)
	})
	if err != nil {
		return err
	}
	return b.eachText(ctx, func(name, text string) error {
		err := masked.Write(m.Names(name), func(file io.Writer) error { return b.maskFile(ctx, m, name, text, file) })
		// With the original gone at once, the disk needs no more room, and Ctrl-C leaves less to remove.
		return errors.Join(err, b.folder.Remove(name))
	})
}

// noteNames keeps the names of nodes, pods, Services and namespaces for Mask.
func (b *Bundle) noteNames(set *objects.Set) {
	for _, node := range set.Nodes {
		b.names = append(b.names, node.Name)
	}
	for _, namespace := range set.Namespaces {
		b.names = append(b.names, namespace.Name)
	}
	for _, service := range set.Services {
		b.names = append(b.names, service.Namespace, service.Name)
	}
	for _, pod := range set.Pods {
		b.names = append(b.names, pod.Namespace, pod.Name, pod.Spec.NodeName)
	}
}

// eachText holds one file at a time.
func (b *Bundle) eachText(ctx context.Context, visit func(name, text string) error) error {
	return eachFile(b.folder.FS(), func(name string) error {
		data, err := fs.ReadFile(b.folder.FS(), name)
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		return visit(name, string(data))
	})
}

func eachFile(files fs.FS, visit func(name string) error) error {
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return visit(name)
	})
}

func eachLine(ctx context.Context, text string, visit func(line string)) error {
	for line := range strings.Lines(text) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		default:
			visit(line)
		}
	}
	return nil
}

func (b *Bundle) maskFile(ctx context.Context, m *mask.Masker, name, text string, file io.Writer) error {
	var err error
	hasNames := func(int) bool { return true }
	switch base := path.Base(name); {
	case base == bundle.ManifestFile:
		text, err = manifestWithoutErrors(text)
	case base == bundle.ErrorsFile:
		text = errorsWithoutCauses(text)
	case b.collected && (base == bundle.ObjectsFile || base == bundle.EarlierFile):
	case b.collected:
		hasNames = func(int) bool { return false }
	default:
		hasNames, err = interrupt.Await(ctx, func() (func(int) bool, error) { return linesWithNames(text), nil })
	}
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file) // it keeps its first error for Flush
	number := 0
	err = eachLine(ctx, text, func(line string) {
		number++
		if hasNames(number) {
			_, _ = out.Write(m.AppendNames(out.AvailableBuffer(), line))
		} else {
			_, _ = out.Write(m.AppendDump(out.AvailableBuffer(), line))
		}
	})
	return errors.Join(err, out.Flush())
}

// linesWithNames tells, by their numbers, the lines of a text that show API objects or attempts from those of a host's tools.
func linesWithNames(text string) func(number int) bool {
	pieces, _ := paste.Split(text)
	found := map[int]bool{}
	for _, piece := range pieces {
		if !excerpt.IsOfAHost(piece) {
			// The line above a piece has its command.
			for i := range 1 + strings.Count(piece.Text, "\n") {
				found[piece.Line-1+i] = true
			}
		}
	}
	return func(number int) bool { return found[number] }
}

// errorsWithoutCauses masks the lines, each "FILE: CAUSE", of a node's list of errors.
func errorsWithoutCauses(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if file, cause, found := strings.Cut(line, ":"); found {
			out.WriteString(file + ": " + mask.Cause(cause) + "\n")
		}
	}
	return out.String()
}

func manifestWithoutErrors(text string) (string, error) {
	manifest, err := bundle.ParseManifest([]byte(text))
	if manifest == nil {
		return "", err
	}
	manifest.Partial = mask.Cause(manifest.Partial)
	for i, kind := range manifest.Kinds {
		manifest.Kinds[i].Error = mask.Cause(kind.Error)
	}
	for i, node := range manifest.Nodes {
		manifest.Nodes[i].Error = mask.Cause(node.Error)
		for j, run := range node.Ran {
			node.Ran[j].Error = mask.Cause(run.Error)
		}
	}
	return manifestText(manifest), nil
}

func manifestText(manifest *bundle.Manifest) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(manifest) // it came from JSON
	return text.String()
}
