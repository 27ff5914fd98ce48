package mask

import (
	"regexp"
	"strings"
)

// freeTextAfter returns the bounds of the free text, such as a rule's comment,
// that the word or sign line[start:end] introduces. They are equal if it introduces none.
func freeTextAfter(line string, start, end int) (from, to int) {
	before, rest := line[:start], line[end:]
	switch line[start:end] {
	case "comment", "prefix", "string", "ifalias":
		from, to = valueAfterKey(line[start:end], rest)
	case "*":
		if strings.HasSuffix(before, "/") && strings.HasPrefix(rest, " ") && !endsInQuotes(before) {
			from, to = 1, indexOrEnd(rest, " */")
		}
	case "#":
		startsField := before == "" || strings.HasSuffix(before, " ") || strings.HasSuffix(before, "\t")
		if startsField && !endsInQuotes(before) {
			from, to = len(rest)-len(strings.TrimLeft(rest, "# ")), indexOrEnd(rest, "\n")
		}
	case "alias":
		if strings.TrimSpace(before) == "" && strings.HasPrefix(rest, " ") {
			from, to = 1, indexOrEnd(rest, "\n")
		}
	case "short", "description":
		if strings.HasSuffix(before, "<") && strings.HasPrefix(rest, ">") {
			from, to = 1, indexOrEnd(rest, "<")
		}
	}
	return end + from, end + to
}

func endsInQuotes(text string) bool {
	return (strings.Count(text, `"`)-strings.Count(text, `\"`))%2 == 1
}

// indexOrEnd returns the index of a mark, or that of the line's end.
func indexOrEnd(line, mark string) int {
	if i := strings.Index(line, mark); i >= 0 {
		return i
	}
	return len(strings.TrimSuffix(line, "\n"))
}

// valueAfterKey finds the value in what follows a key, as in `KEY "value"`, `KEY="value"` and `"KEY": "value"`.
func valueAfterKey(key, rest string) (from, to int) {
	value := rest
	if afterQuote, isJSON := strings.CutPrefix(value, `":`); isJSON {
		value = strings.TrimLeft(afterQuote, " ")
	} else if strings.HasPrefix(value, " ") || strings.HasPrefix(value, "=") {
		value = value[1:]
	} else {
		return 0, 0
	}
	from = len(rest) - len(value)
	if !strings.HasPrefix(value, `"`) {
		// iptables quotes no comment that is one word. The other keys have further meanings.
		if key != "comment" || value == "" || !isWordByte(value[0]) {
			return 0, 0
		}
		return from, from + indexOrEnd(value, " ")
	}
	for i := 1; i < len(value); i++ {
		switch value[i] {
		case '\\':
			i++
		case '"':
			return from + 1, from + i
		}
	}
	return from + 1, indexOrEnd(rest, "\n")
}

// freeText masks what a program wrote word by word, as the analysis reads the names in it.
// What a person wrote becomes one made-up word, so that equal texts stay equal.
func (m *Masker) freeText(text string) string {
	if masked, seen := m.freeTexts[text]; seen {
		return masked
	}
	text = strings.Clone(text)
	if isFromAProgram(text) {
		return remember(m.freeTexts, text, m.Names(text))
	}
	var letters []byte
	for _, b := range m.secret("text " + text)[:7] {
		letters = append(letters, 'a'+b%26)
	}
	return remember(m.freeTexts, text, "text-"+string(letters))
}

var (
	anyWord = regexp.MustCompile(`[0-9A-Za-z\x{80}-\x{10ffff}]+`)
	// record is a comment that its tool reads back: the handle of nft -a, and ufw's own form of a rule.
	record = regexp.MustCompile(`^(?:handle \d+$|tuple ### )`)
	// reference is how programs name an object: NAMESPACE/NAME, KEY:VALUE, KIND.NAME, a chain, or a name in quotes.
	reference = regexp.MustCompile(`^\[?[\w.-]+[/:.][\w./:\]-]+[;,]?$|^[A-Z]+(?:-[A-Z\d]+)+$|^\\?"[\w.-]+\\?"$`)
)

// isFromAProgram judges a text by its fields: two in three must be known words or references.
func isFromAProgram(text string) bool {
	if record.MatchString(text) {
		return true
	}
	known, unknown := 0, 0
	for field := range strings.FieldsSeq(text) {
		switch {
		case !anyWord.MatchString(field):
		case reference.MatchString(field), strings.ContainsFunc(field, isLetter) && allHarmless(field):
			known++
		default:
			unknown++
		}
	}
	return known > 0 && known >= 2*unknown
}

func isLetter(r rune) bool { return r >= 0x80 || (isWordByte(byte(r)) && !isDigit(byte(r))) }

func allHarmless(text string) bool {
	for _, word := range anyWord.FindAllString(text, -1) {
		if !isHarmless(toLower(word)) {
			return false
		}
	}
	return true
}
