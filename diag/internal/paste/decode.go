package paste

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// UTF16 returns the encoding of a file that starts with head if that is
// UTF-16, as PowerShell writes, and else nil.
func UTF16(head []byte) encoding.Encoding {
	if len(head) < 4 {
		return nil
	}
	var zeros [2]int
	for i, c := range head {
		if c == 0 {
			zeros[i%2]++
		}
	}
	most := len(head) * 2 / 5
	switch mark := string(head[:2]); {
	case mark == "\xff\xfe", zeros[0] == 0 && zeros[1] > most:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case mark == "\xfe\xff", zeros[1] == 0 && zeros[0] > most:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}

var (
	terminalCode = regexp.MustCompile(`\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z]|[=>])`)
	spaces       = strings.NewReplacer(
		"\u00a0", " ", "\u2002", " ", "\u2003", " ", "\u2007", " ", "\u2009", " ", "\u202f", " ", "\u3000", " ",
		"\ufeff", "", "\u200b", "", "\u200e", "", "\u200f", "", "\u2060", "", "\u00ad", "",
		"\u2010", "-", "\u2011", "-", "\u2212", "-", "…", "...")
	quotes = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`, "″", `"`, "‘", "'", "’", "'")
	// Editors make a long dash of "--", and at times of "-".
	shortOption = regexp.MustCompile(`(^|\s)[–—]([A-Za-z](?:\s|$))`)
	longOption  = regexp.MustCompile(`(^|\s)[–—]([a-z]{2}|\s+(?:[*\d!]|any))`)
)

// Clean undoes what terminals, editors and web pages do to a tool's output:
// other line ends and code pages, colours, and typographic spaces, quotes and
// dashes. Every line keeps its number. Plain text is returned without a copy.
func Clean(text string) string {
	if strings.IndexByte(text, 0x1b) >= 0 {
		text = terminalCode.ReplaceAllString(text, "")
	}
	if strings.IndexByte(text, '\r') >= 0 {
		text = mapLines(text, func(line string) string {
			return strings.ReplaceAll(strings.Trim(line, "\r"), "\r", "\n")
		})
	}
	text = untangleWarning(strings.TrimSuffix(text, "\x1a")) // the end-of-file mark of DOS
	if isASCII(text) {
		return text
	}
	return mapLines(text, plainCharacters)
}

var tangledWarning = regexp.MustCompile(`^(# Warning: ip6?tables-legacy tables present, use \S+ to see them)\n(.*)`)

// untangleWarning mends the line that iptables' warning lands in when both of
// its streams go to one file: stdout is written in blocks, stderr at once.
func untangleWarning(text string) string {
	var out strings.Builder
	done := 0
	for at := 0; ; at++ {
		i := strings.Index(text[at:], "# Warning: ip")
		if i < 0 {
			break
		}
		at += i
		before := text[max(at-matchLength, 0):at]
		before = before[strings.LastIndexByte(before, '\n')+1:]
		if at < done || !ruleStart.MatchString(before) {
			continue
		}
		if m := tangledWarning.FindStringSubmatch(text[at:min(at+matchLength, len(text))]); m != nil {
			out.WriteString(text[done:at] + m[2] + "\n" + m[1])
			done = at + len(m[0])
		}
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

// ruleStart matches the start of any line of iptables-save, -S or -L.
var ruleStart = regexp.MustCompile(`^(?:[-:*#[\w]|\s+\d)`)

func plainCharacters(line string) string {
	if isASCII(line) {
		return line
	}
	if !utf8.ValidString(line) {
		line, _ = charmap.Windows1252.NewDecoder().String(line) // every byte decodes
	}
	line = spaces.Replace(line)
	// Beside straight quotes, curly ones are part of a comment.
	if !strings.Contains(line, `"`) {
		line = quotes.Replace(line)
	}
	return longOption.ReplaceAllString(shortOption.ReplaceAllString(line, "$1-$2"), "$1--$2")
}

func mapLines(text string, change func(string) string) string {
	var out strings.Builder
	out.Grow(len(text))
	for line := range strings.Lines(text) {
		line, ended := strings.CutSuffix(line, "\n")
		out.WriteString(change(line))
		if ended {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

// isASCII tests eight bytes at a time, as every byte of every dump passes here.
func isASCII(s string) bool {
	var seen uint64
	for ; len(s) >= 8; s = s[8:] {
		seen |= uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
			uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
	}
	for i := range len(s) {
		seen |= uint64(s[i])
	}
	return seen&0x8080808080808080 == 0
}
