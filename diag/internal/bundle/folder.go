package bundle

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Folder is a bundle in a private temporary folder, where dumps of any size
// and number cost no memory. No name can lead out of it.
type Folder struct{ root *os.Root }

// NewFolder makes an empty one. The caller must Close it.
func NewFolder() (*Folder, error) {
	dir, err := os.MkdirTemp("", "kubectl-nodeport-")
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &Folder{root}, nil
}

// Close removes the folder.
func (f *Folder) Close() error { return errors.Join(f.root.Close(), os.RemoveAll(f.root.Name())) }

// FS shows the files.
func (f *Folder) FS() fs.FS { return f.root.FS() }

// Write makes a file with what fill writes. If that fails, there is no file.
func (f *Folder) Write(name string, fill func(io.Writer) error) error {
	if err := f.root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := f.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = fill(file)
	if closing := file.Close(); err == nil {
		err = closing
	}
	if err != nil {
		_ = f.root.Remove(name) // the first error says more
	}
	return err
}

// WriteText makes a file with this text.
func (f *Folder) WriteText(name, text string) error {
	return f.Write(name, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

// WriteManifest makes the manifest's file.
func (f *Folder) WriteManifest(m *Manifest) error {
	return f.Write(ManifestFile, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(m)
	})
}

// Remove removes a file, or a folder with all in it.
func (f *Folder) Remove(name string) error { return f.root.RemoveAll(name) }

func isArchive(path string) bool {
	return strings.HasSuffix(path, ".tar.gz") || strings.HasSuffix(path, ".tgz")
}

// CheckPath says whether Save could write there.
func CheckPath(path string, overwrite bool) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
	case !isArchive(path):
		if entries, err := os.ReadDir(path); err != nil || len(entries) > 0 || !info.IsDir() {
			return fmt.Errorf("%s exists; name a new folder, or a file that ends in .tar.gz", path)
		}
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s exists, and is not a regular file", path)
	case !overwrite:
		return fmt.Errorf("%s exists; --force replaces it", path)
	}
	staging, err := stagingFor(path)
	if err != nil {
		return err
	}
	return os.Remove(staging)
}

// stagingFor makes a folder beside the path, from where a rename is atomic.
func stagingFor(path string) (string, error) {
	staging, err := os.MkdirTemp(filepath.Dir(filepath.Clean(path)), ".kubectl-nodeport-")
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot write %s: %w", path, cause.Err)
	}
	return staging, err
}

// Save writes the bundle for its owner alone, as an archive if the path ends
// in .tar.gz or .tgz and else as a folder. It appears whole or not at all.
func (f *Folder) Save(path string, overwrite bool) error {
	if err := CheckPath(path, overwrite); err != nil {
		return err
	}
	staging, err := stagingFor(path)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(staging)
	if err != nil {
		return errors.Join(err, os.Remove(staging))
	}
	staged := &Folder{root}
	defer staged.Close()
	if !isArchive(path) {
		stage := func(name string, _ fs.FileInfo, write func(io.Writer) error) error { return staged.Write(name, write) }
		if err := f.eachFile(stage); err != nil {
			return err
		}
		// Windows cannot rename a folder that is open. What is at the path can only be an empty folder.
		_, _ = root.Close(), os.Remove(path)
		return os.Rename(staging, path)
	}
	if err := staged.Write("archive", f.Pack); err != nil {
		return err
	}
	archive := filepath.Join(staging, "archive")
	if !overwrite {
		// Unlike a rename, a link replaces nothing; but not every file system has links.
		if err := os.Link(archive, path); err == nil || errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return os.Rename(archive, path)
}

// Pack writes the bundle as a .tar.gz.
func (f *Folder) Pack(w io.Writer) error {
	compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(compressed)
	err := f.eachFile(func(name string, info fs.FileInfo, write func(io.Writer) error) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: info.Size(), Mode: 0o600, ModTime: info.ModTime()}); err != nil {
			return err
		}
		return write(archive)
	})
	return errors.Join(err, archive.Close(), compressed.Close())
}

func (f *Folder) eachFile(visit func(name string, info fs.FileInfo, write func(io.Writer) error) error) error {
	return fs.WalkDir(f.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(name, info, func(w io.Writer) error {
			file, err := f.root.Open(name)
			if err != nil {
				return err
			}
			defer file.Close()
			_, err = io.Copy(w, file)
			return err
		})
	})
}
