package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tarOf has no data for files of more than four bytes.
func tarOf(headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		_ = w.WriteHeader(&h)
		_, _ = w.Write([]byte("data"))
	}
	_ = w.Close()
	return out.Bytes()
}

func sampleTar() []byte {
	return tarOf(tar.Header{Name: "./a/", Typeflag: tar.TypeDir}, tar.Header{Name: "../a/b", Size: 4},
		tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "a/b"})
}

func sampleZip() []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	must(must(w.Create(`a\b`)).Write([]byte("data")))
	link := &zip.FileHeader{Name: "link"}
	link.SetMode(0o777 | fs.ModeSymlink)
	must(w.CreateHeader(link))
	_ = w.Close()
	return out.Bytes()
}

func compress(newWriter func(io.Writer) io.WriteCloser, data []byte) []byte {
	var out bytes.Buffer
	w := newWriter(&out)
	must(w.Write(data))
	_ = w.Close()
	return out.Bytes()
}

func gzipWriter(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }

func zstdWriter(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) }

func list(data []byte) (map[string]string, error) {
	s, err := Open(bytes.NewReader(data))
	if err != nil || !s.IsArchive() {
		return nil, err
	}
	files := map[string]string{}
	return files, s.Walk(int64(len(data)), func(e Entry) error {
		if e.Open == nil {
			files[e.Name] = "not followed"
			return nil
		}
		r, err := e.Open()
		if err != nil {
			return err
		}
		text, err := io.ReadAll(io.LimitReader(r, 1<<10))
		files[e.Name] = string(text)
		return errors.Join(err, r.Close())
	})
}

func TestWalk(t *testing.T) {
	for name, data := range map[string][]byte{
		"tar":     sampleTar(),
		"tar.gz":  compress(gzipWriter, sampleTar()),
		"tar.xz":  compress(func(w io.Writer) io.WriteCloser { return must(xz.NewWriter(w)) }, sampleTar()),
		"tar.zst": compress(zstdWriter, sampleTar()),
		"pzstd":   append([]byte("\x50\x2a\x4d\x18\x04\x00\x00\x00size"), compress(zstdWriter, sampleTar())...),
		"zip":     sampleZip(),
		"zip.gz":  compress(gzipWriter, sampleZip()),
	} {
		got, err := list(data)
		if diff := cmp.Diff(map[string]string{"a/b": "data", "link": "not followed"}, got); diff != "" || err != nil {
			t.Errorf("%s: error %v, files (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestWalkRefuses(t *testing.T) {
	if _, err := list(tarOf(tar.Header{Name: "huge", Size: maxEntry + 1})); !errors.Is(err, ErrLimit) {
		t.Errorf("a huge entry gave %v, want ErrLimit", err)
	}
	if _, err := list(sampleTar()[:1026]); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut-off archive gave %v, want an unexpected EOF", err)
	}
}

func TestZstdThatAsksForTooMuchMemory(t *testing.T) {
	const frameWithWindowOf1GiB = "\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00"
	s := must(Open(strings.NewReader(frameWithWindowOf1GiB)))
	if _, err := io.ReadAll(s); !errors.Is(err, zstd.ErrWindowSizeExceeded) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func FuzzWalk(f *testing.F) {
	f.Add(sampleTar())
	f.Add(sampleZip())
	f.Add(compress(zstdWriter, sampleTar()))
	f.Add(compress(gzipWriter, sampleTar()))
	f.Fuzz(func(t *testing.T, data []byte) {
		files, _ := list(data)
		for name := range files {
			if name != cleanName(name) {
				t.Fatalf("the name %q is not clean", name)
			}
		}
	})
}
