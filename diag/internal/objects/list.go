package objects

import (
	"bytes"
	"encoding/json"
	"errors"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const (
	// maxObjectSize is far above the 1.5 MB that etcd stores by default.
	maxObjectSize = 16 << 20
	// chunkSize is how much text one goroutine decodes.
	chunkSize = 128 << 10
)

var errTooLarge = errors.New("one object is larger than the limit of 16 MiB")

// decoder turns the documents of one text into a Batch, on all cores.
type decoder struct {
	origin  Origin
	workers errgroup.Group
	lists   []*list
	// queue has the entries that no worker has yet; queued is their size in bytes.
	queue  []*entry
	queued int
}

// list is one document: a list of objects, or a single one.
type list struct {
	decoder          *decoder
	apiVersion, kind string
	hasItems         bool
	// ended says that the document was read to its end, and that no page follows.
	ended bool
	// paged says that it has a "continue" token.
	paged   bool
	entries []*entry
}

// entry is one object on its way from text to item.
type entry struct {
	line   int
	data   []byte
	isYAML bool
	// apiVersion and kind are the list's, for items that lack their own.
	apiVersion, kind string
	item             item
	err              error
}

func newDecoder(origin Origin) *decoder {
	d := &decoder{origin: origin}
	d.workers.SetLimit(runtime.GOMAXPROCS(0))
	return d
}

func (d *decoder) startList() *list {
	d.lists = append(d.lists, &list{decoder: d})
	return d.lists[len(d.lists)-1]
}

// note reads a top-level field of the document. The value is JSON.
func (l *list) note(key string, value []byte) {
	switch key {
	case "apiVersion":
		l.apiVersion = strings.Trim(string(value), `"`)
	case "kind":
		l.kind = strings.Trim(string(value), `"`)
	case "metadata":
		var meta struct{ Continue string }
		l.paged = json.Unmarshal(value, &meta) == nil && meta.Continue != ""
	}
}

func (l *list) itemKind() string { return strings.TrimSuffix(l.kind, "List") }

func (l *list) add(line int, data []byte, isYAML bool) {
	e := &entry{line: line, data: data, isYAML: isYAML, apiVersion: l.apiVersion, kind: l.itemKind()}
	l.entries = append(l.entries, e)
	d := l.decoder
	d.queue = append(d.queue, e)
	d.queued += len(data)
	if d.queued >= chunkSize {
		d.flush()
	}
}

// end closes the document. rest is its JSON without the items, which is the object itself if it is no list.
func (l *list) end(line int, rest []byte) {
	l.ended = !l.paged
	l.hasItems = l.hasItems || strings.HasSuffix(l.kind, "List")
	if !l.hasItems {
		l.add(line, rest, false)
	}
}

func (l *list) fail(line int, cause string) {
	l.entries = append(l.entries, &entry{line: line, err: errors.New(cause)})
}

// flush hands the queue to a worker.
func (d *decoder) flush() {
	queue := d.queue
	d.queue, d.queued = nil, 0
	d.workers.Go(func() error {
		for _, e := range queue {
			e.decode()
		}
		return nil
	})
}

// decode turns the entry's text into its item. If the kind is not known yet, it
// leaves the text for a second call, because a list may name the kind after its items.
func (e *entry) decode() {
	if e.isYAML {
		e.data, e.err = yaml.YAMLToJSON(e.data)
		if e.err != nil {
			e.line, e.err = yamlError(e.line, e.err)
			return
		}
		e.isYAML = false
	}
	if apiVersion, kind := typeOf(e.data); kind != "" {
		e.apiVersion, e.kind = apiVersion, kind
	}
	if e.kind == "" {
		return
	}
	e.item, e.err = decode(e.apiVersion, e.kind, e.data)
	if e.err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](e.err); ok {
			e.line += bytes.Count(e.data[:min(int(syntax.Offset), len(e.data))], []byte{'\n'})
		}
		e.err = errors.New("bad " + e.kind + ": " + strings.TrimPrefix(e.err.Error(), "json: "))
	}
	e.data = nil
}

// finish waits for the workers, and collects their results in the order of the text.
func (d *decoder) finish() *Batch {
	d.flush()
	_ = d.workers.Wait() // errors are kept in the entries
	b := &Batch{}
	command := parseCommand(d.origin.Command)
	for _, l := range d.lists {
		firstItem := len(b.items)
		firstProblem := len(b.Problems)
		for _, e := range l.entries {
			l.collect(e, command, b)
		}
		damaged := !l.ended || d.origin.Fragment || len(b.Problems) > firstProblem
		if !l.hasItems || damaged {
			continue
		}
		b.whole = append(b.whole, command.scopes(b.items[firstItem:])...)
		if !command.narrow() {
			b.whole = append(b.whole, evidentScopes(b.items[firstItem:])...)
		}
	}
	return b
}

// collect adds an entry's object, or its problem, to the batch.
func (l *list) collect(e *entry, command command, b *Batch) {
	if e.data != nil {
		e.apiVersion, e.kind = l.apiVersion, l.itemKind()
		e.decode()
	}
	origin := l.decoder.origin
	at := packet.Source{File: origin.Source.File, Line: e.line}
	switch {
	case e.err != nil:
		b.problem(at, "%v", e.err)
	case e.item.object == nil:
		b.Ignored++
	case e.item.object.GetName() == "":
		b.problem(at, "this %s has no name", e.kind)
	default:
		e.item.source = at
		e.item.inList = l.hasItems
		if origin.Fragment {
			e.item.detail = excerpt
			e.item.truncated = true
		}
		command.setNamespace(e.item)
		b.items = append(b.items, e.item)
	}
}
