package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// file is one file of an input.
type file struct {
	// name is what reports call it: its path inside a folder or archive, or
	// the path that the user gave.
	name string
	// path has the folders above it too, which may name its node.
	path string
	// node is the node that the user named.
	node string
	// found says that it was found in a folder or archive, not asked for by name.
	found bool
	size  int64
	open  func() (io.ReadCloser, error)
}

func (in Input) name() string {
	if in.Reader != nil && (in.Path == "" || in.Path == "-") {
		return "stdin"
	}
	return in.Path
}

func (l *loader) addInput(ctx context.Context, in Input) error {
	f := file{name: in.name(), path: filepath.ToSlash(in.name()), node: in.Node}
	switch {
	case in.FS != nil:
		return l.addFolder(ctx, in.FS, f)
	case in.Reader != nil:
		f.open = func() (io.ReadCloser, error) { return io.NopCloser(in.Reader), nil }
		return l.addFile(ctx, f)
	}
	info, err := os.Stat(in.Path)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", in.Path, withoutPath(err))
	}
	if absolute, err := filepath.Abs(in.Path); err == nil {
		f.path = filepath.ToSlash(absolute)
	}
	if info.IsDir() {
		return l.addFolder(ctx, os.DirFS(in.Path), f)
	}
	f.size = info.Size()
	f.open = func() (io.ReadCloser, error) { return os.Open(in.Path) }
	return l.addFile(ctx, f)
}

func (l *loader) addFile(ctx context.Context, f file) error { return l.schedule(ctx, f) }

// addFolder reads the regular files under a folder. It follows no link: a
// folder from a stranger must not get other files of this machine quoted.
func (l *loader) addFolder(ctx context.Context, fsys fs.FS, folder file) error {
	return fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		f := file{name: name, path: path.Join(folder.path, name), node: folder.node, found: true}
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case err != nil && name == ".":
			return fmt.Errorf("cannot read %s: %w", folder.name, withoutPath(err))
		case err != nil:
			l.newContent(f).fail(0, withoutPath(err).Error())
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.Type().IsRegular():
			f.size = info.Size()
			f.open = func() (io.ReadCloser, error) { return fsys.Open(name) }
			return l.addFile(ctx, f)
		case !entry.IsDir():
			l.newContent(f).reject("is a link or a device, which is not followed")
		}
		return ctx.Err()
	})
}

// withoutPath strips from an error the path that its reader already shows.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
