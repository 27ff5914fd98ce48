package nft

import (
	"errors"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

var (
	errLongKey   = errors.New("its key has too many parts")
	errMisshapen = errors.New("an element does not fit the type of its set")
)

// setSource is a named set or map as a listing has it.
type setSource struct {
	declaration string // "type …" or "typeof …"
	elements    string // what the braces hold
	intervals   bool
	// doubt says why the listed elements may not be the whole truth.
	doubt string
}

const (
	doubtCut     = "a part of the set is not in the input"
	doubtLimited = "a limit on the set's elements depends on earlier traffic"
)

func compileSet(source setSource) *ruleset.Set {
	set := &ruleset.Set{Type: source.declaration, Intervals: source.intervals, Incomplete: source.doubt}
	s, err := declaredShape(source.declaration)
	if err == nil {
		set.Elements, err = s.elements(source.elements)
	}
	if err != nil && set.Incomplete == "" {
		set.Incomplete = "a set cannot be read: " + err.Error()
	}
	if set.Incomplete != "" { // a missing element would win over the catch-all
		set.Elements = slices.DeleteFunc(set.Elements, isCatchAll)
	}
	return set
}

func isCatchAll(e ruleset.Element) bool {
	return e.Key[0] == ruleset.Everything() && e.Key[len(e.Key)-1] == ruleset.Everything()
}

// shape is the types of a set's key and, for a map, of its data.
type shape struct {
	key, data []*datatype
	verdicts  bool
}

// declaredShape reads "type a . b : c", or "typeof" with expressions.
func declaredShape(declaration string) (s shape, err error) {
	c := compiler{lexer: newLexer(declaration), rule: &ruleset.Rule{}}
	byExample := c.next().text == "typeof"
	read := func() ([]*datatype, error) {
		if byExample {
			example := c.concat(left)
			if c.err != nil {
				return nil, c.err
			}
			if example.kind == literalNode { // a kind of object, such as "counter"
				return nil, notModelled(example.text)
			}
			_, types, err := c.key(example)
			return types, err
		}
		var types []*datatype
		for _, name := range c.concat(right).parts() {
			t := datatypes[name.text]
			if t == nil {
				return nil, notModelled(name.text)
			}
			types = append(types, t)
		}
		return types, c.err
	}
	if s.key, err = read(); err != nil {
		return s, err
	}
	if len(s.key) > ruleset.MaxKeyParts {
		return s, errLongKey
	}
	if c.accept(":") {
		c.accept("interval")
		s.verdicts = c.accept("verdict")
		if !s.verdicts {
			s.data, err = read()
		}
	}
	return s, err
}

// elements reads a list of elements. It returns all that it could read, with
// the catch-all last, and the first error.
func (s shape) elements(text string) (list []ruleset.Element, firstErr error) {
	list = make([]ruleset.Element, 0, min(strings.Count(text, ",")+1, 1<<16))
	var catchAll []ruleset.Element
	for l := newLexer(text); !l.done(); l.accept(",") {
		start := l.start
		e, err := s.element(&l)
		switch {
		case err != nil:
			if firstErr == nil {
				firstErr = err
			}
			l.seek(start)
			l.skipTo(",")
			l.err = nil
		case isCatchAll(e):
			catchAll = append(catchAll, e)
		default:
			list = append(list, e)
		}
	}
	return append(list, catchAll...), firstErr
}

func (s shape) element(l *lexer) (e ruleset.Element, err error) {
	if l.accept("*") {
		e.Key = slices.Repeat([]ruleset.Range{ruleset.Everything()}, len(s.key))
	} else if e.Key, err = spans(s.key, l.concat(right)); err != nil {
		return e, err
	}
	var conditional bool
	e.Comment, conditional = l.elementOptions()
	if conditional {
		return e, errors.New(doubtLimited)
	}
	if s.verdicts {
		l.expect(":")
		e.Verdict = l.verdict()
	} else if s.data != nil {
		l.expect(":")
		if e.Data, err = spans(s.data, l.concat(right)); err != nil {
			return e, err
		}
	}
	if !l.done() && !l.at(",") {
		l.unexpected()
	}
	if l.err == nil && len(e.Key) != len(s.key) {
		return e, errMisshapen
	}
	return e, l.err
}

// spans reads a concatenation of constants, which may be shorter than types:
// the data of a NAT's map need not have a port.
func spans(types []*datatype, n node) ([]ruleset.Range, error) {
	parts := n.parts()
	if len(parts) > len(types) {
		return nil, errMisshapen
	}
	ranges := make([]ruleset.Range, len(parts))
	for i, part := range parts {
		var err error
		if ranges[i], err = types[i].span(part); err != nil {
			return nil, err
		}
	}
	return ranges, nil
}

// elementOptions reads what may follow a key. conditional says that the
// element has a limit, so that it matches only at times.
func (l *lexer) elementOptions() (comment string, conditional bool) {
	for {
		switch {
		case l.accept("comment"):
			comment = l.word()
		case l.accept("timeout", "expires", "packets", "bytes", "used"):
			l.word()
		case l.accept("counter", "last"):
		case l.accept("limit", "quota", "ct"):
			l.accept("count")
			l.amounts()
			conditional = true
		default:
			return comment, conditional
		}
	}
}
