package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unsafe"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/archive"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
)

const (
	// maxText bounds a dump or a paste, which is held in memory whole.
	maxText = 256 << 20
	// maxObjects bounds a list of API objects, which is streamed.
	maxObjects = 2 << 30
	// streamAbove is the size from which a file that starts as a list of
	// objects is taken to be nothing else.
	streamAbove = 1 << 20
	// headSize is how much of a file tells what it is.
	headSize = 4 << 10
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
	// inside is its path in a folder or archive. It is empty for a file asked for by name.
	inside string
	// size is 0 if it is not known.
	size int64
	open func() (io.ReadCloser, error)
}

var (
	jsonObjects = regexp.MustCompile(`^[\s\[]*\{\s*"(apiVersion|kind|items|metadata)"\s*:`)
	yamlList    = regexp.MustCompile(`^((#.*|---.*|apiVersion: .*|kind: .*)\n)*items:`)
)

// load returns a file's text. It reports false if the file has been dealt
// with: streamed as a list of objects, or set aside.
func (c *content) load(ctx context.Context, f file) (string, bool) {
	raw, err := f.open()
	if err != nil {
		c.fail(withoutPath(err).Error())
		return "", false
	}
	defer raw.Close()
	stream, err := archive.Open(raw)
	if err != nil {
		c.reject(err.Error())
		return "", false
	}
	in, start := decoded(stream)
	switch {
	case stream.IsArchive():
		c.reject("is an archive inside another, which is not opened")
	case strings.Contains(start, "\x00"):
		c.reject("is binary, not text")
	case c.place.bootPath != "":
		return c.loadText(ctx, in, f.size)
	case jsonObjects.MatchString(start):
		return c.loadList(ctx, in, f.size, "kubernetes-json", objects.ReadJSON)
	case yamlList.MatchString(start):
		return c.loadList(ctx, in, f.size, "kubernetes-yaml", objects.ReadYAML)
	case c.place.collected && !toolCommand.MatchString(c.place.command) && !startsWithOutput(start):
		c.skipped = true
	default:
		return c.loadText(ctx, in, f.size)
	}
	return "", false
}

// decoded returns a file's bytes as UTF-8, and their start as clean text.
func decoded(stream *archive.Stream) (in io.Reader, start string) {
	head, _ := stream.Peek(headSize) // an error comes again with the next read
	if utf16 := paste.UTF16(head); utf16 != nil {
		start, _ = utf16.NewDecoder().String(string(head)) // what is invalid is replaced
		return utf16.NewDecoder().Reader(stream), paste.Clean(start)
	}
	start = paste.Clean(string(head))
	if bytes.HasPrefix(head, []byte("\ufeff")) {
		_, _ = stream.Discard(len("\ufeff")) // buffered, so it cannot fail
	}
	return stream, start
}

// startsWithOutput tells a tool's output from the logs around it, which may quote some.
func startsWithOutput(head string) bool {
	pieces, _ := paste.Split(head)
	return len(pieces) > 0 && pieces[0].Line <= 3
}

func (c *content) loadText(ctx context.Context, in io.Reader, size int64) (string, bool) {
	if size > maxText {
		c.fail(tooLarge(maxText).Error())
		return "", false
	}
	return c.readAll(&guardedReader{ctx: ctx, in: in, limit: maxText}, size)
}

type listReader func(io.Reader, objects.Origin) *objects.Batch

// loadList streams a large list of objects. It returns a small one as text, since other pieces may follow it.
func (c *content) loadList(ctx context.Context, in io.Reader, size int64, kind string, read listReader) (string, bool) {
	if size > maxObjects {
		c.fail(tooLarge(maxObjects).Error())
		return "", false
	}
	in = &guardedReader{ctx: ctx, in: in, limit: maxObjects}
	text, ok := c.readAll(io.LimitReader(in, streamAbove), min(size, streamAbove))
	if len(text) < streamAbove {
		return text, ok
	}
	c.addObjects(kind, 1, read(io.MultiReader(strings.NewReader(text), in), objects.Origin{Source: c.at(1)}))
	return "", false
}

func (c *content) readAll(in io.Reader, size int64) (string, bool) {
	buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err := buffer.ReadFrom(in)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		c.fail("is cut off")
		return "", false
	}
	if err != nil {
		c.fail(withoutPath(err).Error())
		return "", false
	}
	// Nothing else holds the buffer, and a copy would double the peak of memory.
	return unsafe.String(unsafe.SliceData(buffer.Bytes()), buffer.Len()), true
}

// guardedReader fails once its context is done or its limit is passed.
type guardedReader struct {
	ctx         context.Context
	in          io.Reader
	limit, read int64
}

func (g *guardedReader) Read(p []byte) (int, error) {
	if err := g.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := g.in.Read(p)
	g.read += int64(n)
	if g.read > g.limit {
		return 0, tooLarge(g.limit)
	}
	return n, err
}

func tooLarge(limit int64) error {
	return fmt.Errorf("is larger than the limit of %d MiB", limit>>20)
}
