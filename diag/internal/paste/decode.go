package paste

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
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
	// ASCII in UTF-16 has a zero in every other byte.
	var zeros [2]int
	for i, c := range head {
		if c == 0 {
			zeros[i%2]++
		}
	}
	most := len(head) * 2 / 5
	mark := string(head[:2])
	switch {
	case mark == "\xff\xfe", zeros[0] == 0 && zeros[1] > most:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case mark == "\xfe\xff", zeros[1] == 0 && zeros[0] > most:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}

// Clean undoes what a terminal and its system do to a tool's output: colours,
// other line ends and Windows' code page. Every line keeps its number. Plain
// text is returned without a copy.
func Clean(text string) string {
	text = strings.TrimPrefix(text, "\ufeff")
	text = strings.TrimSuffix(text, "\x1a") // the end-of-file mark of DOS
	if !utf8.ValidString(text) {
		text = mapLines(text, fromWindows1252)
	}
	if strings.IndexByte(text, ansi.ESC) >= 0 {
		text = mapLines(text, ansi.Strip) // by lines, so that a code with no end takes only one
	}
	if strings.IndexByte(text, '\r') >= 0 {
		text = mapLines(text, func(line string) string {
			return strings.ReplaceAll(strings.Trim(line, "\r"), "\r", "\n")
		})
	}
	return untangleWarning(text)
}

func fromWindows1252(line string) string {
	if !utf8.ValidString(line) {
		line, _ = charmap.Windows1252.NewDecoder().String(line) // every byte decodes
	}
	return line
}

var tangledWarning = regexp.MustCompile(`^(# Warning: ip6?tables-legacy tables present, use \S+ to see them)\n(.*)`)

// untangleWarning repairs the line that iptables' warning lands in when both of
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
