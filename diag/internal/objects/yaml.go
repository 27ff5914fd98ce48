package objects

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// ReadYAML reads YAML documents, each an object or a list of objects. A list
// is streamed, and one bad object does not hide the others.
func ReadYAML(r io.Reader, origin Origin) *Batch {
	d := newDecoder(origin)
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxObjectSize)
	doc := &yamlDocument{list: d.startList()}
	number := max(origin.Source.Line, 1)
	var err error
	for ; err == nil && lines.Scan(); number++ {
		line := lines.Bytes()
		separator := bytes.HasPrefix(line, []byte("---"))
		if separator || doc.startsAnother(line) {
			doc.end()
			doc = &yamlDocument{list: d.startList()}
		}
		if !separator {
			err = doc.take(number, line)
		}
	}
	err = errors.Join(err, lines.Err())
	if err != nil {
		doc.list.fail(number, err.Error())
	} else {
		doc.end()
	}
	return d.finish()
}

// yamlDocument splits a document's lines into its items, which are decoded one by one, and the rest.
type yamlDocument struct {
	list *list
	// typeKeys has "apiVersion:" and "kind:", once they are seen.
	typeKeys []string
	rest     []byte
	restLine int

	inItems  bool
	item     []byte
	itemLine int
	dash     int // the column of the items' dashes
}

// startsAnother reports whether a line starts another document with no separator,
// as where the outputs of two commands follow each other.
func (y *yamlDocument) startsAnother(line []byte) bool {
	return slices.ContainsFunc(y.typeKeys, func(key string) bool { return bytes.HasPrefix(line, []byte(key)) })
}

func (y *yamlDocument) take(number int, line []byte) error {
	text := bytes.TrimLeft(line, " ")
	indent := len(line) - len(text)
	blank := len(text) == 0 || text[0] == '#'
	dashed := bytes.HasPrefix(text, []byte("- ")) || string(text) == "-"
	if dashed && y.rest == nil {
		y.inItems = true // items that were pasted without their list
	}
	startsItem := y.item == nil || indent == y.dash
	continuesItem := blank || indent > 0
	switch {
	case y.inItems && dashed && startsItem:
		y.startItem(number, line, indent)
	case y.inItems && continuesItem:
		if y.item != nil {
			y.item = appendLine(y.item, line)
		}
	case string(bytes.TrimRight(line, " ")) == "items:":
		y.inItems = true
		y.list.hasItems = true
	case blank && y.rest == nil:
	default:
		y.addToRest(number, line)
	}
	if max(len(y.item), len(y.rest)) > maxObjectSize {
		return errTooLarge
	}
	return nil
}

func appendLine(text, line []byte) []byte { return append(append(text, line...), '\n') }

func (y *yamlDocument) startItem(number int, line []byte, dash int) {
	y.endItem()
	y.item = appendLine(nil, line)
	y.item[dash] = ' ' // which makes the item a document of its own
	y.itemLine = number
	y.dash = dash
}

func (y *yamlDocument) addToRest(number int, line []byte) {
	y.endItem()
	y.inItems = false
	if y.rest == nil {
		y.restLine = number
	}
	for _, key := range []string{"apiVersion:", "kind:"} {
		if bytes.HasPrefix(line, []byte(key)) {
			y.typeKeys = append(y.typeKeys, key)
		}
	}
	y.rest = appendLine(y.rest, line)
}

func (y *yamlDocument) endItem() {
	if y.item != nil {
		y.list.add(y.itemLine, y.item, true)
		y.item = nil
	}
}

func (y *yamlDocument) end() {
	y.endItem()
	if y.rest == nil {
		return
	}
	data, err := yaml.YAMLToJSON(y.rest)
	if err != nil {
		line, err := yamlError(y.restLine, err)
		y.list.fail(line, err.Error())
		return
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil {
		return // a scalar or a sequence, so no object
	}
	for key, value := range fields {
		y.list.note(key, value)
	}
	var inline []json.RawMessage
	if json.Unmarshal(fields["items"], &inline) == nil {
		for _, data := range inline {
			y.list.add(y.restLine, data, false)
		}
	}
	// kubectl prints a list's kind after its items: without it, the list was cut off.
	if y.list.hasItems && y.list.kind == "" {
		y.list.fail(y.itemLine, "the list ends without its kind, so it seems cut off")
		return
	}
	y.list.end(y.restLine, data)
}

var errorLine = regexp.MustCompile(`^line (\d+): `)

// yamlError returns the line in the user's file that a parser's error is about, and the error without its own line.
func yamlError(start int, err error) (int, error) {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if m := errorLine.FindStringSubmatch(cause); m != nil {
		n, _ := strconv.Atoi(m[1])
		start += n - 1
		cause = cause[len(m[0]):]
	}
	return start, errors.New("bad YAML: " + cause)
}
