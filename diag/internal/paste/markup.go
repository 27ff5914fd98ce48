package paste

import (
	"html"
	"regexp"
	"strings"
)

var (
	htmlSign  = regexp.MustCompile(`(?i)^(?:</?(?:pre|code|p|br|div|span)[ />]|&(?:lt|gt|quot|amp|nbsp|#\d+|#x[0-9a-f]+);)`)
	htmlBlock = regexp.MustCompile(`(?i)</?(?:pre|details|blockquote)(?: [^<>]*)?>`)
	htmlBreak = regexp.MustCompile(`(?i)<br ?/?>`)
	htmlTag   = regexp.MustCompile(`(?i)</?(?:pre|code|p|div|span|b|i|u|em|strong|tt|kbd|samp|a|ul|ol|li|h[1-6]|html|body|font|details|summary|blockquote)(?: [^<>]*)?>`)
	entity    = regexp.MustCompile(`&#?\w+;`)

	fenceAlone = regexp.MustCompile("(?i)^(?:(?:```+|~~~+) ?[\\w+-]*|\\[/?code[^]]*]|\\{(?:code[^}]*|noformat)})$")
	fenceStart = regexp.MustCompile("(?i)^(?:```+|\\[code]|\\{code}|\\{noformat})")
	fenceEnds  = []string{"```", "[/code]", "[/CODE]", "{code}", "{noformat}"}
)

func hasHTML(text string) bool {
	for _, c := range []byte{'<', '&'} {
		for rest := text; ; {
			i := strings.IndexByte(rest, c)
			if i < 0 {
				break
			}
			if htmlSign.MatchString(rest[i:min(len(rest), i+12)]) {
				return true
			}
			rest = rest[i+1:]
		}
	}
	return false
}

// stripHTML leaves a page's text, with a fence for each block.
func stripHTML(text string) string {
	return mapLines(text, func(line string) string {
		if strings.Contains(line, "<") {
			line = htmlTag.ReplaceAllString(htmlBlock.ReplaceAllString(line, "\x00"), "")
			if rest, ok := strings.CutPrefix(line, "\x00"); ok {
				line = "[code]" + rest
			}
			if rest, ok := strings.CutSuffix(line, "\x00"); ok {
				line = rest + "[/code]"
			}
			line = strings.ReplaceAll(line, "\x00", " ")
			line = strings.TrimSuffix(htmlBreak.ReplaceAllString(line, "\n"), "\n")
		}
		return plainCharacters(entity.ReplaceAllStringFunc(line, html.UnescapeString))
	})
}

// unwrap strips a line of quote marks, and of any fence that it starts or ends with.
func unwrap(line string) (text string, fenceBefore, fenceAfter bool) {
	for {
		rest, quoted := strings.CutPrefix(strings.TrimLeft(line, " \t"), ">")
		if !quoted {
			break
		}
		line = strings.TrimPrefix(rest, " ")
	}
	trimmed := strings.TrimSpace(line)
	if trimmed == "" {
		return "", false, false
	}
	if strings.IndexByte("`~[{", trimmed[0]) >= 0 {
		if fenceAlone.MatchString(trimmed) {
			return "", true, false
		}
		if fence := fenceStart.FindString(trimmed); fence != "" {
			line, trimmed, fenceBefore = trimmed[len(fence):], trimmed[len(fence):], true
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
