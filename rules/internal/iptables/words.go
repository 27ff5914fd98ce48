package iptables

import (
	"errors"
	"strings"
)

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t') }

// cutWord splits off the first word, and the spaces after it.
func cutWord(line string) (word, rest string) {
	end := 0
	for end < len(line) && !isSpace(line[end]) {
		end++
	}
	next := end
	for next < len(line) && isSpace(line[next]) {
		next++
	}
	return line[:end], line[next:]
}

// appendWords splits a line as iptables-restore does. A placeholder such as
// <public ip> is one word.
func appendWords(words []string, line string) ([]string, error) {
	for line != "" {
		var word string
		switch end := 0; line[0] {
		case ' ', '\t':
			line = line[1:]
			continue
		case '"':
			var closed bool
			word, line, closed = cutQuoted(line[1:])
			if !closed {
				return words, errors.New("a quotation is not closed")
			}
		case '<':
			end = strings.IndexByte(line[:min(len(line), maxPlaceholder)], '>') + 1
			tail, rest := cutWord(line[end:])
			word, line = line[:end+len(tail)], rest
		default:
			word, line = cutWord(line)
		}
		words = append(words, word)
	}
	return words, nil
}

const maxPlaceholder = 64

func cutQuoted(text string) (word, rest string, closed bool) {
	word, rest, closed = strings.Cut(text, `"`)
	if strings.IndexByte(word, '\\') < 0 {
		return word, rest, closed
	}
	var unescaped []byte
	for i := 0; i < len(text); i++ {
		if text[i] == '"' {
			return string(unescaped), text[i+1:], true
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unescaped = append(unescaped, text[i])
	}
	return "", "", false
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `'`, `\'`)

// quote spells free text as iptables-save does.
func quote(text string) string {
	const plain = "_-0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return `"` + escaper.Replace(text) + `"`
}

// Words splits a rule as iptables-restore does.
func Words(line string) ([]string, error) { return appendWords(nil, line) }
