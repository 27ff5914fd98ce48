// Package archive reads compressed files and tar and zip archives. It tells them
// by their first bytes, not by their names. It writes nothing and follows no link.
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

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// The limits. An archive's headers state its sizes, so a refusal comes before
// the data is unpacked.
const (
	maxEntry   = 4 << 30
	maxTotal   = 256 << 30
	maxEntries = 500_000
	// maxPipedZip bounds a zip from a pipe. A zip has its index at the end, so it must be held in memory.
	maxPipedZip = 256 << 20
	// maxZstdWindow bounds the memory that a zstd file may ask for. The zstd program has the same limit.
	maxZstdWindow = 128 << 20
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

// Open returns a file's bytes, and decompresses gzip, xz, bzip2 and zstd.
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
	case s.has(0, "\x28\xb5\x2f\xfd"), s.has(0, "\x50\x2a\x4d\x18"): // pzstd starts with the second, a skippable frame
		// With a concurrency of 1 the decoder starts no goroutine, so it need not be closed.
		plain, err = zstd.NewReader(s.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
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

// Walk visits an archive's files in order. The size is that of the file on disk,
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
		return walkZip(bytes.NewReader(data), int64(len(data)), visit)
	}
	return walkZip(file, size, visit)
}

func (s *Stream) walkTar(visit func(Entry) error) error {
	var total budget
	archive := tar.NewReader(s)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// Read on, so that the decompressor reaches its checksum and verifies it.
			_, err = io.Copy(io.Discard, io.LimitReader(s, 1<<20))
			return err
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // cleanName makes such a path safe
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

// cleanName returns a relative path with forward slashes and no "..".
func cleanName(name string) string {
	return strings.TrimPrefix(path.Clean("/"+strings.ReplaceAll(name, `\`, "/")), "/")
}

// budget counts what an archive has unpacked to so far.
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
