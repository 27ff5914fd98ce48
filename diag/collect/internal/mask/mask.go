// Package mask rewrites saved state so that it can be shown to strangers and
// still gives the same findings.
//
// It works by an allow-list. Text is split into words, and a word stays only if
// it is a small number or in the vocabulary (vocabulary.go). Every other word
// gets a pseudonym (word.go), which is the same wherever the word stands. So
// nothing here needs to know a tool's syntax. Names that are spelled with known words
// (name.go) and public addresses (address.go) are replaced too, and free text is dropped (freetext.go).
package mask

import (
	"crypto/hmac"
	"crypto/sha256"
	"hash"
	"net/netip"
	"strings"
)

// Masker gives equal things equal replacements. It is not safe for concurrent use.
type Masker struct {
	mac hash.Hash
	// wildcards are the starts of links' names that rules match, as "cali" for cali+.
	wildcards map[string]bool
	// ordered are the networks whose two halves keep their order, as a range of addresses ends in them.
	ordered map[netip.Prefix]bool
	// owners gives the word that each short pseudonym stands for, so that no two words share one.
	owners map[string]string
	own    ownNames

	// These spare the work for what comes again.
	lines     map[string]string
	words     map[string]string
	freeTexts map[string]string
	addresses map[netip.Addr]netip.Addr
}

// New returns a Masker whose replacements only the key can retrace.
func New(key []byte) *Masker {
	return &Masker{
		mac:       hmac.New(sha256.New, key),
		wildcards: map[string]bool{},
		ordered:   map[netip.Prefix]bool{},
		owners:    map[string]string{},
		own:       ownNames{numbered: map[string]bool{}, byFirstWord: map[string][]string{}, all: map[string]bool{}},
		lines:     map[string]string{},
		words:     map[string]string{},
		freeTexts: map[string]string{},
		addresses: map[netip.Addr]netip.Addr{},
	}
}

// Learn notes the wildcards and the ranges of addresses in a line, so that they
// still match what they did. All lines must be learnt before the first is masked.
func (m *Masker) Learn(line string) {
	m.learnKeywords(line)
	for i := 1; i < len(line); i++ {
		switch line[i] {
		case '+', '*':
			m.learnWildcard(line[:i], line[i+1:])
		case '-', ',':
			m.learnRange(line[:i], line[i:])
		}
	}
}

// Names masks text in which a long number may be a name or an account: API objects, or a path.
func (m *Masker) Names(text string) string {
	return string(m.appendMasked(nil, text, names))
}

// AppendNames is Names for one line, whose masked form it appends to out.
func (m *Masker) AppendNames(out []byte, line string) []byte {
	return m.appendMasked(out, line, names)
}

// AppendDump masks one line of a tool's output, and appends it to out.
func (m *Masker) AppendDump(out []byte, line string) []byte {
	if masked, seen := m.lines[line]; seen {
		return append(out, masked...)
	}
	if masked, isTable := m.kernelLine(line); isTable {
		return m.appendMasked(out, masked, kernelTable)
	}
	start := len(out)
	out = m.appendMasked(out, line, dump)
	// Most rules are the same on every node.
	if len(line) <= maxRememberedLine {
		remember(m.lines, strings.Clone(line), string(out[start:]))
	}
	return out
}

// textKind says what a text holds besides words and addresses.
type textKind int

const (
	names textKind = iota
	// A dump has free text, and long numbers that matter, such as marks.
	dump
	// A kernelTable has numbers in hexadecimal.
	kernelTable
)

func (m *Masker) appendMasked(out []byte, text string, kind textKind) []byte {
	nameEnd := 0
	for at := 0; at < len(text); {
		start, c := at, text[at]
		if isHexDigit(c) || c == ':' {
			if masked, length := m.spelledAddress(text, at); length > 0 {
				out = append(out, masked...)
				at += length
				continue
			}
		}
		switch {
		case c == '\\':
			at += escapeLength(text[at:])
			out = append(out, withoutLetter(text[start:at])...)
			continue
		case isWordByte(c):
			at = endOfWord(text, at)
			nameEnd = max(nameEnd, start+m.lengthOfName(text[start:at], text[start:]))
			switch {
			case at <= nameEnd:
				out = append(out, m.wordOfName(text[start:at])...)
			case isSyntax(text, start, at, kind):
				out = append(out, text[start:at]...)
			default:
				out = append(out, m.word(text[start:at])...)
			}
		default:
			at++
			out = append(out, c)
		}
		if kind != dump {
			continue
		}
		if from, to := freeTextAfter(text, start, at); from < to {
			out = append(out, text[at:from]...)
			out = append(out, m.freeText(text[from:to])...)
			at = to
		}
	}
	return out
}

// endOfWord stops before an address that follows letters with no space, as in ip192.0.2.1.
func endOfWord(text string, start int) int {
	end := start
	for end < len(text) && isWordByte(text[end]) {
		end++
	}
	if end == len(text) || text[end] != '.' {
		return end
	}
	digits := start + len(strings.TrimRight(text[start:end], decimalDigits))
	if digits > start && scanIPv4(text[digits:]).length > 0 && scanIPv4(text[end+1:]).length == 0 {
		return digits
	}
	return end
}

// maxCounter is the number of digits of a 32-bit value, such as a mark.
const maxCounter = 10

// isSyntax reports whether the place of the word text[start:end] shows that it is no name.
func isSyntax(text string, start, end int, kind textKind) bool {
	word, before, after := text[start:end], text[:start], text[end:]
	if kind == kernelTable && isHexField(word) {
		return true
	}
	if !isDigit(word[0]) {
		isOption := strings.HasSuffix(before, " -") || strings.HasSuffix(before, "_-")
		return isOption && len(word) <= 8 && consistsOf(word, optionLetters)
	}
	isFraction := start >= 2 && text[start-1] == '.' && isDigit(text[start-2])
	if isFraction && consistsOf(strings.TrimSuffix(word, "Z"), decimalDigits) {
		return true
	}
	if kind == names || len(word) > maxCounter || !consistsOf(word, decimalDigits) {
		return false
	}
	inName := strings.HasSuffix(before, "-") || strings.HasPrefix(after, "-") || strings.HasPrefix(after, "_")
	return !inName
}

// optionLetters are what clusters of options are made of, as in ss -lntup or iptables -nvL.
const optionLetters = "aceilmnoprtuvwxLS"

func isHexField(word string) bool {
	switch len(word) {
	case 2, 4, 8, 16, 32:
		return consistsOf(word, hexDigits)
	}
	return false
}

// escapeLength measures the escape, as in JSON, that starts a text with a backslash.
func escapeLength(text string) int {
	switch {
	case len(text) >= 6 && text[1] == 'u' && consistsOf(text[2:6], hexDigits):
		return 6
	case len(text) >= 2 && strings.IndexByte(`\"nrt`, text[1]) >= 0:
		return 2
	}
	return 1
}

// withoutLetter hides an escape that may spell a letter, as all do that are not ASCII punctuation.
func withoutLetter(escape string) string {
	if len(escape) == 6 && !strings.HasPrefix(escape, `\u002`) && !strings.HasPrefix(escape, `\u003`) {
		return "_"
	}
	return escape
}

func (m *Masker) secret(text string) []byte {
	m.mac.Reset()
	m.mac.Write([]byte(text))
	return m.mac.Sum(nil)
}

// These bound the caches, as every node may bring words of its own.
const (
	maxRemembered     = 100_000
	maxRememberedLine = 300
)

func remember[K comparable, V any](cache map[K]V, key K, value V) V {
	if len(cache) >= maxRemembered {
		clear(cache)
	}
	cache[key] = value
	return value
}

const (
	decimalDigits = "0123456789"
	hexDigits     = "0123456789abcdefABCDEF"
)

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isHexDigit(c byte) bool { return isDigit(c) || ('a' <= c|0x20 && c|0x20 <= 'f') }

// isWordByte counts all that is not ASCII as letters.
func isWordByte(c byte) bool { return isDigit(c) || ('a' <= c|0x20 && c|0x20 <= 'z') || c >= 0x80 }

func consistsOf(text, alphabet string) bool {
	for i := range len(text) {
		if strings.IndexByte(alphabet, text[i]) < 0 {
			return false
		}
	}
	return true
}
