package objects

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
)

// ReadJSON reads objects and lists of objects, one after another. A list is
// streamed, and what precedes a syntax error is kept.
func ReadJSON(r io.Reader, origin Origin) *Batch {
	d := newDecoder(origin)
	s := &scanner{in: bufio.NewReaderSize(r, 64<<10), line: max(origin.Source.Line, 1)}
	for {
		if _, err := s.peek(); errors.Is(err, errCutOff) {
			break
		}
		if s.skipBetween(LogsStart, logsEnd) || s.skipBetween(dumpClosingLine, "") {
			continue
		}
		list := d.startList()
		if err := s.document(list); err != nil {
			list.fail(s.line, "bad JSON: "+err.Error())
			break
		}
	}
	return d.finish()
}

// What kubectl cluster-info dump prints besides JSON.
const (
	// LogsStart begins each container's log.
	LogsStart       = "==== START logs for "
	logsEnd         = "==== END logs for "
	dumpClosingLine = "Cluster info dumped to "
)

// skipBetween reports whether the next line starts with first. If so, it skips
// through the nearest line that contains last, which may be that same line.
func (s *scanner) skipBetween(first, last string) bool {
	if next, _ := s.in.Peek(len(first)); string(next) != first {
		return false
	}
	for {
		line, err := s.in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		s.line++
		if err != nil || bytes.Contains(line, []byte(last)) {
			return true
		}
	}
}

var errCutOff = errors.New("the text ends in the middle of a value")

// scanner finds the bounds and lines of JSON values, which encoding/json does
// several times more slowly. It leaves their validation to the decoder.
type scanner struct {
	in   *bufio.Reader
	line int
}

// document reads an object, a list with "items", or a bare array of objects.
func (s *scanner) document(l *list) error {
	addItem := func() error {
		line := s.line
		data, err := s.value()
		if err == nil {
			l.add(line, data, false)
		}
		return err
	}
	if c, _ := s.peek(); c == '[' {
		return s.sequence('[', ']', addItem)
	}
	line := s.line
	rest := []byte{'{'} // the document without its items
	err := s.sequence('{', '}', func() error {
		key, err := s.value()
		if err != nil {
			return err
		}
		if err := s.expect(':'); err != nil {
			return err
		}
		if c, _ := s.peek(); c == '[' && string(key) == `"items"` {
			l.hasItems = true
			return s.sequence('[', ']', addItem)
		}
		value, err := s.value()
		if len(rest) > 1 {
			rest = append(rest, ',')
		}
		rest = fmt.Appendf(rest, "%s:%s", key, value)
		l.note(strings.Trim(string(key), `"`), value)
		return err
	})
	if err == nil {
		l.end(line, append(rest, '}'))
	}
	return err
}

// sequence calls each at the start of every element between two brackets.
func (s *scanner) sequence(open, end byte, each func() error) error {
	if err := s.expect(open); err != nil {
		return err
	}
	for first := true; ; first = false {
		if c, _ := s.peek(); c == end {
			return s.expect(end)
		}
		if !first {
			if err := s.expect(','); err != nil {
				return err
			}
		}
		if _, err := s.peek(); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
	}
}

// peek skips white space and returns the next byte.
func (s *scanner) peek() (byte, error) {
	for {
		next, err := s.window()
		if err != nil {
			return 0, err
		}
		switch next[0] {
		case '\n':
			s.line++
		case ' ', '\t', '\r':
		default:
			return next[0], nil
		}
		_, _ = s.in.Discard(1) // buffered, so it cannot fail
	}
}

// window returns the bytes that are buffered, which are at least one.
func (s *scanner) window() ([]byte, error) {
	_, err := s.in.Peek(1)
	if errors.Is(err, io.EOF) {
		return nil, errCutOff
	}
	if err != nil {
		return nil, err
	}
	return s.in.Peek(s.in.Buffered())
}

func (s *scanner) expect(want byte) error {
	c, err := s.peek()
	if err != nil {
		return err
	}
	if c != want {
		return fmt.Errorf("found %q where %q should be", c, want)
	}
	_, err = s.in.Discard(1)
	return err
}

// value returns a copy of the next value.
func (s *scanner) value() ([]byte, error) {
	var data []byte
	var at nesting
	for {
		window, err := s.window()
		if err != nil {
			return nil, err
		}
		n, done := at.advance(window)
		data = append(data, window[:n]...)
		s.line += bytes.Count(window[:n], []byte{'\n'})
		_, _ = s.in.Discard(n) // buffered, so it cannot fail
		switch {
		case len(data) == 0:
			return nil, fmt.Errorf("found %q where a value should be", window[0])
		case len(data) > maxObjectSize:
			return nil, errTooLarge
		case done:
			return data, nil
		}
	}
}

// nesting is a position inside a JSON value.
type nesting struct {
	depth           int
	quoted, escaped bool
}

// advance returns how many bytes belong to the value, and whether it ends there.
func (at *nesting) advance(data []byte) (int, bool) {
	for i, c := range data {
		switch {
		case at.escaped:
			at.escaped = false
		case at.quoted:
			at.escaped = c == '\\'
			at.quoted = c != '"'
			if !at.quoted && at.depth == 0 {
				return i + 1, true
			}
		case c == '"':
			at.quoted = true
		case c == '{' || c == '[':
			at.depth++
		case c == ',' && at.depth == 0:
			return i, true
		case c == '}' || c == ']':
			if at.depth == 0 { // it closes what holds the value
				return i, true
			}
			at.depth--
			if at.depth == 0 {
				return i + 1, true
			}
		}
	}
	return len(data), false
}

// typeOf returns an object's apiVersion and kind without decoding the rest.
func typeOf(object []byte) (apiVersion, kind string) {
	next := func() []byte {
		object = bytes.TrimLeft(object, " \t\r\n,:")
		n, _ := new(nesting).advance(object)
		value := object[:n]
		object = object[n:]
		return bytes.Trim(value, `"`)
	}
	object = bytes.TrimPrefix(object, []byte{'{'})
	for apiVersion == "" || kind == "" {
		key := next()
		value := next()
		switch string(key) {
		case "":
			return apiVersion, kind
		case "apiVersion":
			apiVersion = string(value)
		case "kind":
			kind = string(value)
		}
	}
	return apiVersion, kind
}
