package nft

import (
	"strconv"
	"strings"
)

// item is one piece of a text listing: a declaration, a rule, or a brace.
type item struct {
	kind itemKind
	// text is trimmed. That of an opening ends with its brace.
	text   string
	line   int
	handle int
	// padded says that a space followed the text, where nft puts none.
	padded bool
}

type itemKind uint8

const (
	endOfText itemKind = iota
	plainItem
	brokenItem // the text ends in it, or its braces are never closed
	opening
	closing
)

func (it item) firstWord() string {
	end := 0
	for end < len(it.text) && !endsName[it.text[end]] {
		end++
	}
	return it.text[:end]
}

// isEllipsis reports whether someone typed the item in place of lines.
func (it item) isEllipsis() bool {
	text := strings.TrimLeft(it.text, "#[(< ")
	return strings.HasPrefix(text, "..") || strings.HasPrefix(text, "…") || strings.HasPrefix(text, "snip") || it.text == "--"
}

// scanner splits a text listing into items. An item ends with its line or at a
// semicolon, but a list in braces may run over lines.
type scanner struct {
	text      string
	pos, line int
}

var (
	betweenItems = byteSet(" \t\r\n;\xc2\xa0") // with the no-break space of web pages
	significant  = byteSet("\"{};#\r\n")
)

// next reads an item. inBody says that it is in a chain or a set, where most
// braces hold lists.
func (s *scanner) next(inBody bool) item {
	for {
		for s.pos < len(s.text) && betweenItems[s.text[s.pos]] {
			s.advance()
		}
		if s.pos == len(s.text) {
			return item{kind: endOfText, line: s.line}
		}
		if it := s.item(inBody); it.text != "" {
			return it
		}
	}
}

// advance passes one byte. A bare carriage return ends a line too.
func (s *scanner) advance() {
	b := s.text[s.pos]
	s.pos++
	if s.pos == len(s.text) {
		return
	}
	bareReturn := b == '\r' && s.text[s.pos] != '\n'
	if b == '\n' || bareReturn {
		s.line++
	}
}

func (s *scanner) restOfLine() string {
	end := s.pos
	for end < len(s.text) && s.text[end] != '\n' && s.text[end] != '\r' {
		end++
	}
	return s.text[s.pos:end]
}

func (s *scanner) item(inBody bool) item {
	it, start := item{line: s.line}, s.pos
	it.kind = s.scan(inBody)
	raw := s.text[start:s.pos]
	it.text = strings.TrimSpace(raw)
	it.padded = strings.HasSuffix(raw, " ")

	for s.pos < len(s.text) && (s.text[s.pos] == ' ' || s.text[s.pos] == '\t') {
		s.pos++
	}
	if !strings.HasPrefix(s.text[s.pos:], "#") {
		return it
	}
	remark := s.restOfLine()
	s.pos += len(remark)
	if i := strings.LastIndex(remark, "# handle "); i >= 0 {
		it.handle, _ = strconv.Atoi(strings.TrimSpace(remark[i+len("# handle "):]))
		remark = remark[:i]
	}
	it.padded = strings.HasSuffix(raw, "  ")
	// What looks like a remark may be the rest of an iptables-nft rule.
	hasCounter := strings.Contains(remark, ruleCounter) || endsInCounter(it.text)
	isRule := inBody && it.kind == plainItem && hasCounter
	isEllipsis := it.text == "" && (item{text: remark}).isEllipsis()
	if isRule || isEllipsis {
		it.text = strings.TrimSpace(s.text[start : start+len(raw)+len(remark)])
	}
	return it
}

// scan moves to the end of an item.
func (s *scanner) scan(inBody bool) itemKind {
	start, depth, quoted := s.pos, 0, false
	for s.pos < len(s.text) {
		switch b := s.text[s.pos]; {
		case !significant[b]:
			s.pos++
			continue
		case b == '\n' || b == '\r':
			quoted = false
			if depth == 0 {
				return plainItem
			}
			s.advance()
			if isHeader(s.restOfLine()) {
				return brokenItem
			}
			continue
		case b == '"':
			quoted = !quoted
		case quoted:
		case b == '{':
			if depth == 0 && (!inBody || opensBlock(s.text[start:s.pos])) {
				s.pos++
				return opening
			}
			depth++
		case depth > 0:
			if b == '}' {
				depth--
			}
		case b == '}' && s.pos == start:
			s.pos++
			return closing
		case b != '#' || s.pos == start || isSpace[s.text[s.pos-1]]:
			return plainItem
		}
		s.pos++
	}
	return brokenItem
}

// opensBlock reports whether a brace after this text starts a chain, a set or
// a table, rather than a list.
func opensBlock(before string) bool {
	before = strings.TrimRight(before, " \t")
	return strings.HasSuffix(before, "jump") || strings.HasSuffix(before, "goto") || isDeclaration(before)
}

func isDeclaration(text string) bool {
	for _, keyword := range [...]string{"chain ", "table ", "set ", "map "} {
		if strings.HasPrefix(text, keyword) {
			return true
		}
	}
	return false
}

func isHeader(line string) bool {
	return isDeclaration(strings.TrimLeft(line, " \t")) && strings.Contains(line, "{")
}
