package paste

import (
	"html"
	"regexp"
	"strings"
)

// This file undoes what editors and web pages do to a line: typographic spaces,
// quotes and dashes, and HTML's tags and entities.

// anyText matches the parts of a line in which a tool may print any character:
// a quoted string, a YAML string that goes on in the next line, and a comment of iptables -L.
var anyText = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|(?::|^\s*-) (?:'(?:[^']|'')*(?:'|$)|"[^"]*$)|/\* .*? \*/`)

// repair returns a line as its tool printed it. A line that a tool could have
// printed as it stands is left alone, so "&amp;" in a rule's comment survives.
func (s *splitter) repair(line string) string {
	if s.plain {
		return line
	}
	mayHaveHTML := s.isHTML && strings.ContainsAny(line, "<&")
	if !mayHaveHTML && isASCII(line) {
		return line
	}
	syntax := anyText.ReplaceAllString(line, "")
	if mayHaveHTML && strings.ContainsAny(syntax, "<&") {
		return plainCharacters(stripHTML(line))
	}
	if !isASCII(syntax) {
		return plainCharacters(line)
	}
	return line
}

var (
	htmlSign  = regexp.MustCompile(`(?i)^(?:</?(?:pre|code|p|br|div|span)[ />]|&(?:lt|gt|quot|amp|nbsp|#\d+|#x[0-9a-f]+);)`)
	htmlBlock = regexp.MustCompile(`(?i)</?(?:pre|details|blockquote)(?: [^<>]*)?>`)
	htmlBreak = regexp.MustCompile(`(?i)<br ?/?>`)
	htmlTag   = regexp.MustCompile(`(?i)</?(?:code|p|div|span|b|i|u|em|strong|tt|kbd|samp|a|ul|ol|li|h[1-6]|html|body|font|summary)` +
		`(?: [^<>]*)?>`)
	entity = regexp.MustCompile(`&#?\w+;`)
)

// signLength is enough of a text to hold any match of htmlSign.
const signLength = 12

func hasHTML(text string) bool {
	for _, first := range []byte{'<', '&'} {
		rest := text
		for {
			i := strings.IndexByte(rest, first)
			if i < 0 {
				break
			}
			if htmlSign.MatchString(rest[i:min(len(rest), i+signLength)]) {
				return true
			}
			rest = rest[i+1:]
		}
	}
	return false
}

// stripHTML leaves a line's text, with a fence where a block starts or ends.
func stripHTML(line string) string {
	if strings.Contains(line, "<") {
		const block = "\x00"
		line = htmlBlock.ReplaceAllString(htmlTag.ReplaceAllString(line, ""), block)
		if rest, ok := strings.CutPrefix(line, block); ok {
			line = "[code]" + rest
		}
		if rest, ok := strings.CutSuffix(line, block); ok {
			line = rest + "[/code]"
		}
		line = strings.ReplaceAll(line, block, " ")
		line = strings.TrimSuffix(htmlBreak.ReplaceAllString(line, "\n"), "\n")
	}
	return entity.ReplaceAllStringFunc(line, html.UnescapeString)
}

var (
	spaces = strings.NewReplacer(
		"\u00a0", " ", "\u2002", " ", "\u2003", " ", "\u2007", " ", "\u2009", " ", "\u202f", " ", "\u3000", " ",
		"\ufeff", "", "\u200b", "", "\u200e", "", "\u200f", "", "\u2060", "", "\u00ad", "",
		"\u2010", "-", "\u2011", "-", "\u2212", "-", "…", "...")
	quotes = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`, "″", `"`, "‘", "'", "’", "'")
	// Editors make a long dash of "--", and at times of "-".
	shortOption = regexp.MustCompile(`(^|\s)[–—]([A-Za-z](?:\s|$))`)
	longOption  = regexp.MustCompile(`(^|\s)[–—]([a-z]{2}|\s+(?:[*\d!]|any))`)
)

func plainCharacters(line string) string {
	if isASCII(line) {
		return line
	}
	line = spaces.Replace(line)
	// Beside straight quotes, curly ones are part of a comment.
	if !strings.Contains(line, `"`) {
		line = quotes.Replace(line)
	}
	line = shortOption.ReplaceAllString(line, "$1-$2")
	return longOption.ReplaceAllString(line, "$1--$2")
}
