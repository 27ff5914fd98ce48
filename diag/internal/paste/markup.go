package paste

import (
	"regexp"
	"slices"
	"strings"
)

// This file takes off what mail and forums put around a line: quoting and fences.

// unquote strips a line of the ">" that quote it, and counts them. Inside the
// open piece, which may be nil, a further ">" on a nested line is its own text.
func unquote(line string, open *draft) (text string, depth int) {
	for {
		if open != nil && open.shape.freeText && depth == open.quoteDepth && indentOf(line) > open.indent {
			return line, depth
		}
		rest, quoted := strings.CutPrefix(line[indentOf(line):], ">")
		if !quoted {
			return line, depth
		}
		line = strings.TrimPrefix(rest, " ")
		depth++
	}
}

var (
	fenceAlone = regexp.MustCompile("(?i)^(?:(?:```+|~~~+) ?[\\w+-]*|\\[/?code[^]]*]|\\{(?:code[^}]*|noformat)})$")
	fenceStart = regexp.MustCompile("(?i)^(?:```+|\\[code]|\\{code}|\\{noformat})")
	fenceEnds  = []string{"```", "[/code]", "[/CODE]", "{code}", "{noformat}"}
)

// unfence strips a line of any fence that it starts or ends with, and of the backticks of inline code.
func unfence(line string) (text string, fenceBefore, fenceAfter bool) {
	trimmed := strings.TrimSpace(line)
	if trimmed == "" {
		return "", false, false
	}
	if strings.IndexByte("`~[{", trimmed[0]) >= 0 {
		if fenceAlone.MatchString(trimmed) {
			return "", true, false
		}
		if fence := fenceStart.FindString(trimmed); fence != "" {
			trimmed = trimmed[len(fence):]
			line = trimmed
			fenceBefore = true
		} else if trimmed[0] == '`' && trimmed[len(trimmed)-1] == '`' && strings.Count(trimmed, "`") == 2 {
			return strings.Trim(trimmed, "`"), false, false
		}
	}
	for _, fence := range fenceEnds {
		if strings.HasSuffix(trimmed, fence) {
			return line[:strings.LastIndex(line, fence)], fenceBefore, true
		}
	}
	return line, fenceBefore, false
}

// endsInFence takes a line that is not empty.
func endsInFence(line string) bool {
	switch line[len(line)-1] {
	case '`', ']', '}':
		return slices.ContainsFunc(fenceEnds, func(fence string) bool { return strings.HasSuffix(line, fence) })
	}
	return false
}
