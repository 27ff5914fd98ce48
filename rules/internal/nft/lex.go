package nft

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// token is a word, a quoted string or a piece of punctuation. Addresses,
// prefixes and ranges are single words: only their type can take them apart.
type token struct {
	text   string
	quoted bool
}

// lexer reads tokens, one ahead. After its first error it is at the end.
type lexer struct {
	src        string
	token      token
	start, end int // of token in src
	depth      int
	err        error
}

func newLexer(src string) lexer {
	l := lexer{src: src}
	l.next()
	return l
}

func byteSet(members string) (set [256]bool) {
	for _, b := range []byte(members) {
		set[b] = true
	}
	return set
}

var (
	isSpace  = byteSet(" \t\r\n")
	endsWord = byteSet(" \t\r\n\"{}(),;&|^=!<>")
	endsName = byteSet(" \t\r\n{},;")
)

// next returns the token in hand and reads the following one.
func (l *lexer) next() token {
	previous, i := l.token, l.end
	for i < len(l.src) && isSpace[l.src[i]] {
		i++
	}
	rest, n := l.src[i:], 0
	switch {
	case rest == "":
	case rest[0] == '"':
		if text, _, closed := strings.Cut(rest[1:], `"`); closed {
			l.token, l.start, l.end = token{text, true}, i, i+len(text)+2
			return previous
		}
		n = 1
	case endsWord[rest[0]]:
		n = 1
		switch rest[:min(2, len(rest))] {
		case "==", "!=", "<=", ">=", "<<", ">>":
			n = 2
		}
	default:
		for n < len(rest) && !endsWord[rest[n]] {
			n++
		}
		if n > 1 && rest[n-1] == ':' && strings.IndexByte(rest, ':') == n-1 { // "80: accept"
			n--
		}
	}
	l.token, l.start, l.end = token{text: rest[:n]}, i, i+n
	return previous
}

// seek continues at an offset.
func (l *lexer) seek(offset int) {
	l.end = offset
	l.next()
}

func (l *lexer) done() bool { return l.start == len(l.src) }

// keyword is the token in hand, unless that is a quoted string.
func (l *lexer) keyword() string {
	if l.token.quoted {
		return ""
	}
	return l.token.text
}

func (l *lexer) at(words ...string) bool { return slices.Contains(words, l.keyword()) }

func (l *lexer) accept(words ...string) bool {
	if !l.at(words...) {
		return false
	}
	l.next()
	return true
}

func (l *lexer) expect(word string) {
	if !l.accept(word) {
		l.unexpected()
	}
}

func (l *lexer) fail(err error) {
	if l.err == nil {
		l.err = err
	}
	l.seek(len(l.src))
}

func (l *lexer) unexpected() {
	if l.done() {
		l.fail(errors.New("it ends too soon"))
	} else {
		l.fail(notUnderstood(l.token.text))
	}
}

// atWord reports whether the token in hand is a word or a string.
func (l *lexer) atWord() bool {
	if l.token.quoted {
		return true
	}
	return !l.done() && !endsWord[l.token.text[0]]
}

func (l *lexer) word() string {
	if !l.atWord() {
		l.unexpected()
	}
	return l.next().text
}

// name reads the name of a chain. iptables allows operators in those.
func (l *lexer) name() string {
	if l.token.quoted || !l.atWord() {
		return l.word()
	}
	start, end := l.start, l.end
	for end < len(l.src) && !endsName[l.src[end]] {
		end++
	}
	l.seek(end)
	return l.src[start:end]
}

// braces reads a "{", its "}", and returns the text between them.
func (l *lexer) braces() string {
	start := l.end
	l.expect("{")
	for depth := 1; !l.done(); l.next() {
		switch l.keyword() {
		case "{":
			depth++
		case "}":
			if depth--; depth == 0 {
				body := l.src[start:l.start]
				l.next()
				return body
			}
		}
	}
	l.unexpected()
	return ""
}

// skipTo passes over everything, braces and all, up to one of the words.
func (l *lexer) skipTo(words ...string) {
	for !l.done() && !l.at(words...) {
		if l.at("{") {
			l.braces()
		} else {
			l.next()
		}
	}
}

func notUnderstood(text string) error { return fmt.Errorf("%.60q is not understood", text) }
func notModelled(text string) error   { return fmt.Errorf("%.60q is not modelled", text) }
