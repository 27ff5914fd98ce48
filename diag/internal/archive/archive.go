// Package archive reads compressed files and tar and zip archives, told by
// their content. It writes nothing and follows no link.
package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/ulikunitz/xz"
)

// The limits. An archive's headers state its sizes, so a refusal comes before
// the data is unpacked.
const (
	maxEntry   = 4 << 30
	maxTotal   = 256 << 30
	maxEntries = 500_000
	// maxPipedZip bounds a zip that is held in memory, as it cannot be read in order.
	maxPipedZip = 256 << 20
)

// ErrLimit is wrapped by the errors for an archive that is too large.
var ErrLimit = errors.New("the archive is past a limit")

// Entry is one file of an archive.
type Entry struct {
	// Name is a clean, relative path.
	Name string
	Size int64
	// Open is nil for a link or a device. It is valid until the visit returns.
	Open func() (io.ReadCloser, error)
}

// Stream is a file's bytes, decompressed if they were compressed.
type Stream struct {
	*bufio.Reader
	Compressed bool
	file       io.Reader
}

// Open reads the start of a file, to see through gzip, xz and bzip2.
func Open(file io.Reader) (*Stream, error) {
	s := &Stream{Reader: bufio.NewReader(file), file: file}
	var plain io.Reader
	var err error
	switch {
	case s.has(0, "\x1f\x8b"):
		plain, err = gzip.NewReader(s.Reader)
	case s.has(0, "\xfd7zXZ\x00"):
		plain, err = xz.NewReader(s.Reader)
	case s.has(0, "BZh") && s.has(4, "1AY&SY"):
		plain = bzip2.NewReader(s.Reader)
	case s.has(0, "\x28\xb5\x2f\xfd"):
		return nil, errors.New("is compressed with zstd, which is not supported; unpack it first")
	default:
		return s, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be decompressed: %w", err)
	}
	return &Stream{Reader: bufio.NewReader(plain), Compressed: true}, nil
}

func (s *Stream) has(offset int, magic string) bool {
	head, _ := s.Peek(offset + len(magic)) // an error comes again with the next read
	return len(head) > offset && string(head[offset:]) == magic
}

func (s *Stream) isTar() bool { return s.has(257, "ustar\x00") || s.has(257, "ustar  \x00") }

// IsArchive reports whether the stream, still unread, is a tar or zip archive.
func (s *Stream) IsArchive() bool { return s.isTar() || s.has(0, "PK\x03\x04") }

// Walk visits an archive's files in order. Size is that of the file on disk,
// or 0 for a pipe.
func (s *Stream) Walk(size int64, visit func(Entry) error) error {
	if s.isTar() {
		return s.walkTar(visit)
	}
	file, ok := s.file.(io.ReaderAt)
	if !ok || size == 0 {
		data, err := io.ReadAll(io.LimitReader(s, maxPipedZip+1))
		if err != nil {
			return err
		}
		if len(data) > maxPipedZip {
			return fmt.Errorf("%w: a zip of more than %d MiB must be given as a file", ErrLimit, maxPipedZip>>20)
		}
		file, size = bytes.NewReader(data), int64(len(data))
	}
	return walkZip(file, size, visit)
}

func (s *Stream) walkTar(visit func(Entry) error) error {
	var total budget
	for archive := tar.NewReader(s); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// A compressor's checksum comes last.
			_, err = io.Copy(io.Discard, io.LimitReader(s, 1<<20))
			return err
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		entry := Entry{Name: cleanName(header.Name), Size: header.Size}
		if err := total.spend(entry); err != nil {
			return err
		}
		switch header.Typeflag {
		case tar.TypeDir, tar.TypeXGlobalHeader:
			continue
		case tar.TypeReg:
			entry.Open = func() (io.ReadCloser, error) { return io.NopCloser(archive), nil }
		}
		if err := visit(entry); err != nil {
			return err
		}
	}
}

func walkZip(file io.ReaderAt, size int64, visit func(Entry) error) error {
	archive, err := zip.NewReader(file, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	var total budget
	var entries []Entry
	for _, f := range archive.File {
		entry := Entry{Name: cleanName(f.Name), Size: int64(min(f.UncompressedSize64, maxEntry+1))}
		if err := total.spend(entry); err != nil {
			return err
		}
		if f.Mode().IsRegular() {
			entry.Open = f.Open
		}
		if !f.Mode().IsDir() {
			entries = append(entries, entry)
		}
	}
	for _, entry := range entries {
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

func cleanName(name string) string {
	return strings.TrimPrefix(path.Clean("/"+strings.ReplaceAll(name, `\`, "/")), "/")
}

type budget struct{ entries, bytes int64 }

func (b *budget) spend(e Entry) error {
	b.entries++
	b.bytes += e.Size
	switch {
	case e.Size > maxEntry:
		return fmt.Errorf("%w: %s unpacks to more than %d GiB", ErrLimit, e.Name, maxEntry>>30)
	case b.bytes > maxTotal:
		return fmt.Errorf("%w: it unpacks to more than %d GiB", ErrLimit, maxTotal>>30)
	case b.entries > maxEntries:
		return fmt.Errorf("%w: it has more than %d entries", ErrLimit, maxEntries)
	}
	return nil
}
