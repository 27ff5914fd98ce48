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
	"regexp"
	"strings"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/archive"
)

func (in Input) name() string {
	hasNoName := in.Path == "" || in.Path == "-"
	if in.Reader != nil && hasNoName {
		return "stdin"
	}
	return in.Path
}

// addInput schedules an input's files. Beside other inputs, a folder's files
// are called by their whole paths, or two could have one name.
func (l *loader) addInput(ctx context.Context, in Input, alone bool) error {
	f := file{name: in.name(), path: filepath.ToSlash(in.name()), node: in.Node}
	switch {
	case in.FS != nil:
		return l.addFolder(ctx, in.FS, f, alone)
	case in.Reader != nil:
		f.open = func() (io.ReadCloser, error) { return io.NopCloser(in.Reader), nil }
		return l.addFileOrArchive(ctx, f, alone)
	}
	info, err := os.Stat(in.Path)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", in.Path, withoutPath(err))
	}
	if absolute, err := filepath.Abs(in.Path); err == nil {
		f.path = filepath.ToSlash(absolute)
	}
	if info.IsDir() {
		return l.addFolder(ctx, os.DirFS(in.Path), f, alone)
	}
	f.size = info.Size()
	f.open = func() (io.ReadCloser, error) { return os.Open(in.Path) }
	return l.addFileOrArchive(ctx, f, alone)
}

// member returns a file of a folder or archive.
func (f file) member(name string, alone bool) file {
	m := file{name: name, path: path.Join(f.path, name), inside: name, node: f.node}
	isOfSnapshot := name == "cluster.json" || strings.HasPrefix(name, "nodes/") || strings.HasPrefix(name, "pods/")
	if !alone && !isOfSnapshot {
		m.name = path.Join(filepath.ToSlash(f.name), name)
	}
	return m
}

var archiveName = regexp.MustCompile(`\.(zip|tar|tgz|txz|tzst|tar\.(gz|xz|bz2|zst))$`)

// addFolder reads the regular files under a folder. It follows no link: a
// folder from a stranger must not get other files of this machine quoted.
func (l *loader) addFolder(ctx context.Context, fsys fs.FS, folder file, alone bool) error {
	return fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		f := folder.member(name, alone)
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case err != nil && name == ".":
			return fmt.Errorf("cannot read %s: %w", folder.name, withoutPath(err))
		case err != nil:
			l.newContent(f).fail(withoutPath(err).Error())
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.Type().IsRegular():
			f.size = info.Size()
			f.open = func() (io.ReadCloser, error) { return fsys.Open(name) }
			if archiveName.MatchString(name) {
				return l.addFileOrArchive(ctx, f, false)
			}
			return l.schedule(ctx, f, func() {})
		case !entry.IsDir():
			l.newContent(f).reject(notFollowed)
		}
		return ctx.Err()
	})
}

const notFollowed = "is a link or a device, which is not followed"

func (l *loader) addFileOrArchive(ctx context.Context, f file, alone bool) error {
	raw, err := f.open()
	if err != nil {
		l.newContent(f).fail(withoutPath(err).Error())
		return nil
	}
	stream, err := archive.Open(raw)
	if err == nil && !stream.IsArchive() {
		// A pipe can be opened only once.
		f.open = func() (io.ReadCloser, error) { return readCloser{stream, raw.Close}, nil }
		return l.schedule(ctx, f, func() { _ = raw.Close() })
	}
	defer raw.Close()
	if err == nil {
		err = stream.Walk(f.size, func(e archive.Entry) error { return l.addEntry(ctx, f.member(e.Name, alone), e) })
	}
	switch {
	case errors.Is(err, archive.ErrLimit):
		return fmt.Errorf("%s: %w", f.name, err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		l.newContent(f).fail("the archive is cut off")
		l.damaged = true
	case err != nil:
		l.newContent(f).fail(err.Error())
		l.damaged = true
	}
	return ctx.Err()
}

// addEntry waits until a worker has the entry's bytes, since the next entry
// follows them, but not until it has parsed them.
func (l *loader) addEntry(ctx context.Context, f file, entry archive.Entry) error {
	if entry.Open == nil {
		l.newContent(f).reject(notFollowed)
		return nil
	}
	taken := make(chan struct{})
	release := sync.OnceFunc(func() { close(taken) })
	f.size = entry.Size
	f.open = func() (io.ReadCloser, error) {
		r, err := entry.Open()
		return readCloser{r, func() error { defer release(); return r.Close() }}, err
	}
	err := l.schedule(ctx, f, release)
	<-taken
	return err
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }

// withoutPath strips from an error the path that its reader already shows.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
