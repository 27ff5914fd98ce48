package collect

import (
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

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/archive"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
)

// This file lists the files of saved input, for a second reading after the check's.

// source is one input: a folder, or a file that may be an archive.
type source struct {
	input diag.Input
	// origin is the same for the loose files of one folder.
	origin string
	folder fs.FS
	file   savedFile
	close  func()
}

// savedFile is one file of an input.
type savedFile struct {
	// name is its path in a folder or archive, or its base name if it is loose.
	name string
	// above are the folders above it that the bundle keeps.
	above string
	size  int64
	open  func() (io.ReadCloser, error)
}

// inLayout matches the folders that name the node or pod of a file that is given by itself.
var inLayout = regexp.MustCompile(`(?:^|/)(nodes/[^/]+|pods/[^/]+/[^/]+)$`)

// openSource prepares an input for two readings. What the first takes from a pipe goes to a file in pipes, under the id.
func openSource(input diag.Input, pipes *bundle.Folder, id string) (source, error) {
	s := source{input: input, origin: id, folder: input.FS, close: func() {}}
	if input.Node != "" {
		if err := checkNodeNames(input.Node); err != nil {
			return s, err
		}
	}
	if input.FS != nil {
		return s, nil
	}
	if input.Reader != nil {
		s.record(input.Reader, pipes, id)
		return s, nil
	}
	info, err := os.Stat(input.Path)
	if err != nil {
		return s, fmt.Errorf("cannot read %s: %w", input.Path, errors.Unwrap(err))
	}
	if info.IsDir() {
		s.folder = os.DirFS(input.Path)
		return s, nil
	}
	open := func() (io.ReadCloser, error) { return os.Open(input.Path) }
	if !info.Mode().IsRegular() {
		pipe, err := open()
		if err != nil {
			return s, err
		}
		s.record(pipe, pipes, id)
		stopRecording := s.close
		s.close = func() {
			stopRecording()
			pipe.Close()
		}
		return s, nil
	}
	absolute, err := filepath.Abs(input.Path)
	s.file = savedFile{name: filepath.Base(input.Path), size: info.Size(), open: open}
	if !archiveName.MatchString(s.file.name) {
		s.origin = filepath.ToSlash(filepath.Dir(absolute))
		if layout := inLayout.FindStringSubmatch(s.origin); layout != nil {
			s.file.above = layout[1]
		}
	}
	return s, err
}

// record has the first reading copy what it reads, so that the check's limits bound the copy too.
func (s *source) record(pipe io.Reader, pipes *bundle.Folder, id string) {
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := pipes.Write(id, func(file io.Writer) error {
			_, err := io.Copy(file, reader)
			return err
		})
		reader.CloseWithError(err)
		written <- err
	}()
	s.input.Reader = io.TeeReader(pipe, writer)
	s.close = func() { writer.Close() }
	s.file.name = "stdin"
	if s.input.Path != "" && s.input.Path != "-" {
		s.file.name = filepath.Base(s.input.Path)
	}
	finish := sync.OnceValue(func() error {
		writer.Close()
		return <-written
	})
	s.file.open = func() (io.ReadCloser, error) {
		if err := finish(); err != nil {
			return nil, err
		}
		return pipes.FS().Open(id)
	}
}

var archiveName = regexp.MustCompile(`\.(?:zip|tar|tgz|txz|tzst|tar\.\w+)$`)

// eachFile visits the regular files of the input, and of the archives in its folder.
func (s source) eachFile(visit func(savedFile) error) error {
	if s.folder == nil {
		return s.file.orEachEntry("", visit)
	}
	return fs.WalkDir(s.folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		f := savedFile{name: name, size: info.Size(), open: func() (io.ReadCloser, error) { return s.folder.Open(name) }}
		if archiveName.MatchString(name) {
			return f.orEachEntry(archiveName.ReplaceAllString(name, ""), visit)
		}
		return visit(f)
	})
}

// orEachEntry visits the file or, if it is an archive, the files in it. Those are to go into a folder.
func (f savedFile) orEachEntry(folder string, visit func(savedFile) error) error {
	file, err := f.open()
	if err != nil {
		return err
	}
	defer file.Close()
	stream, err := archive.Open(file)
	if err != nil || !stream.IsArchive() {
		return visit(f)
	}
	return stream.Walk(f.size, func(entry archive.Entry) error {
		if entry.Open == nil {
			return nil
		}
		return visit(savedFile{name: entry.Name, above: folder, size: entry.Size, open: entry.Open})
	})
}

// placeFor returns the file's path in the bundle. Node is the one that the user named for it, if any.
func (f savedFile) placeFor(node string) string {
	switch {
	case node == "":
		return path.Join(f.above, f.name)
	case strings.HasPrefix(f.name, "etc/"):
		return path.Join("nodes", node, f.name)
	}
	return path.Join("nodes", node, path.Base(f.name))
}
