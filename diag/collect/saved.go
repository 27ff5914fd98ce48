package collect

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/archive"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const (
	// looseFile starts the name of a file that the user put in a node's folder by NODE=PATH.
	looseFile = "paste-"
	// maxSavedFile bounds a file of saved input, which is held in memory.
	maxSavedFile = 1 << 30
)

// Saved makes a bundle of saved input, so that it can be masked. Files that hold
// only API objects are cut down to the fields that a collection keeps, and those
// with nothing usable are left out. Of the options it uses Tool and Warn. The
// caller must Close the bundle.
func Saved(ctx context.Context, o Options, inputs ...diag.Input) (*Bundle, error) {
	b, err := newBundle(o.Tool)
	if err != nil {
		return nil, err
	}
	if err := (&collection{Options: o, Bundle: b}).copyAll(ctx, inputs); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (c *collection) copyAll(ctx context.Context, inputs []diag.Input) error {
	for i, input := range inputs {
		folder := ""
		if len(inputs) > 1 {
			folder = fmt.Sprint(i + 1)
		}
		if err := c.copyInput(ctx, input, folder); err != nil {
			return fmt.Errorf("cannot read %s: %w", input.Path, err)
		}
	}
	s, err := snapshot.Load(ctx, c.Input())
	if err != nil {
		return err
	}
	used, hasObjects := map[string]bool{}, map[string]bool{}
	for _, input := range s.Inputs {
		used[input.File] = true
		hasObjects[input.File] = hasObjects[input.File] || strings.HasPrefix(input.Kind, "kube") && input.Kind != "kubectl-get"
	}
	var unused []string
	err = eachFile(c.folder.FS(), func(name string) error {
		switch {
		case path.Base(name) == bundle.ManifestFile:
			c.takeManifest(name)
			return nil
		case used[name] || isOwnFile(name) || inLayout(name) && slices.ContainsFunc(s.Problems, func(p packet.Problem) bool { return p.File == name }):
			return c.trimFile(name, hasObjects[name])
		}
		unused = append(unused, name)
		return c.folder.Remove(name)
	})
	if len(unused) > 0 {
		c.warn("left out, as nothing in them is usable: %s", english.List(unused, 5))
	}
	return cmp.Or(err, c.folder.WriteManifest(&c.manifest))
}

// takeManifest makes an input's manifest the bundle's, or notes the gaps of one in a folder.
func (c *collection) takeManifest(name string) {
	data, _ := fs.ReadFile(c.folder.FS(), name)
	switch manifest, _ := bundle.ParseManifest(data); { // Load has judged it
	case manifest == nil:
	case name == bundle.ManifestFile:
		c.manifest = *manifest
	default:
		c.nestedGaps = append(c.nestedGaps, (&Bundle{manifest: *manifest}).Gaps()...)
	}
}

func isOwnFile(name string) bool {
	return slices.Contains([]string{bundle.ObjectsFile, bundle.EarlierFile, bundle.ErrorsFile, bundle.PodSocketsFile}, path.Base(name))
}

func (c *collection) copyInput(ctx context.Context, input diag.Input, folder string) error {
	if input.Node != "" {
		if err := checkNodeNames(input.Node); err != nil {
			return err
		}
	}
	add := func(name string, open func() (io.ReadCloser, error)) error {
		if input.Node != "" {
			name = path.Join("nodes", input.Node, looseFile+path.Base(name))
		}
		file, err := open()
		if err != nil {
			return err
		}
		defer file.Close()
		return cmp.Or(ctx.Err(), c.copyText(path.Join(folder, name), file))
	}
	if info, err := os.Stat(input.Path); input.FS == nil && input.Reader == nil && err == nil && info.IsDir() {
		input.FS = os.DirFS(input.Path)
	}
	if input.FS != nil {
		return eachFile(input.FS, func(name string) error {
			return add(name, func() (io.ReadCloser, error) { return input.FS.Open(name) })
		})
	}
	if input.Reader == nil {
		file, err := os.Open(input.Path)
		if err != nil {
			return errors.Unwrap(err)
		}
		defer file.Close()
		input.Reader = file
	}
	stream, err := archive.Open(input.Reader)
	if err != nil {
		return err
	}
	if !stream.IsArchive() {
		return add(filepath.Base(input.Path), func() (io.ReadCloser, error) { return io.NopCloser(stream), nil })
	}
	return stream.Walk(0, func(entry archive.Entry) error {
		if entry.Open == nil {
			return nil
		}
		return add(entry.Name, entry.Open)
	})
}

// copyText stores a file as plain UTF-8, in which it can be masked.
func (c *collection) copyText(name string, file io.Reader) error {
	stream, err := archive.Open(file)
	if err != nil {
		return fmt.Errorf("%s %w", name, err)
	}
	var in io.Reader = stream
	if head, _ := stream.Peek(4 << 10); paste.UTF16(head) != nil { // an error comes again with the next read
		in = paste.UTF16(head).NewDecoder().Reader(in)
	}
	text, err := io.ReadAll(io.LimitReader(in, maxSavedFile))
	if len(text) == maxSavedFile {
		return fmt.Errorf("%s is larger than the limit of 1 GiB", name)
	}
	return cmp.Or(err, c.folder.WriteText(name, paste.Clean(strings.TrimPrefix(string(text), "\ufeff"))))
}

var (
	documentBreak = regexp.MustCompile(`(?m)^---.*$`)
	anyObject     = regexp.MustCompile(`\bapiVersion"?\s*:`)
	secretObject  = regexp.MustCompile(`\bkind"?\s*:\s*["']?Secret(List)?\b`)
)

// trimFile cuts a file's JSON or YAML objects down to the allowed fields. It also
// looks for those that the check has no use for, as they are the ones with secrets.
func (c *collection) trimFile(name string, hasUsableObjects bool) error {
	text, err := fs.ReadFile(c.folder.FS(), name)
	if err != nil {
		return err
	}
	if !hasUsableObjects && !anyObject.Match(text) && !secretObject.Match(text) {
		return nil
	}
	var items []json.RawMessage
	for _, document := range documentBreak.Split(string(text), -1) {
		var top map[string]any
		if json.Unmarshal([]byte(document), &top) != nil && yaml.Unmarshal([]byte(document), &top) != nil || top != nil && top["kind"] == nil {
			if at := secretObject.FindIndex(text); at != nil {
				return fmt.Errorf("%s:%d: a Secret amid other text cannot be cut out; remove it first", name, 1+bytes.Count(text[:at[0]], []byte("\n")))
			}
			c.warn("%s has API objects among other text, so all their fields are kept; read it before you share it", name)
			return nil //nolint:nilerr // it is a paste, which is kept as it is
		}
		list, isList := top["items"].([]any)
		if !isList {
			list = []any{top}
		}
		for _, item := range list {
			object, _ := item.(map[string]any)
			if object != nil && object["kind"] == nil {
				object["apiVersion"], object["kind"] = top["apiVersion"], strings.TrimSuffix(fmt.Sprint(top["kind"]), "List")
			}
			if kept := kube.Trim(object); kept != nil {
				data, _ := json.Marshal(kept) // it came from JSON
				items = append(items, data)
			}
		}
	}
	return c.writeObjects(name, items)
}
