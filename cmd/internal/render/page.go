package render

import (
	"cmp"
	"io"
	"regexp"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/muesli/termenv"
)

const (
	minWidth  = 30
	pipeWidth = 80  // fits any pager or forum post
	maxWidth  = 110 // prose is hard to read in longer lines
	gutter    = 3   // between the columns of a table
)

// page gathers lines of text for a terminal.
type page struct {
	Options
	text strings.Builder

	plain, bold, faint, accent lipgloss.Style
	tones                      map[tone]lipgloss.Style
}

func newPage(o Options) *page {
	// Given the terminal, lipgloss would query it, which can hang. The 16 basic
	// colours come from the user's theme, and so suit any background.
	r := lipgloss.NewRenderer(io.Discard)
	r.SetColorProfile(termenv.Ascii)
	if o.Color {
		r.SetColorProfile(termenv.ANSI)
	}
	o.Width = max(minWidth, min(cmp.Or(o.Width, pipeWidth), maxWidth))
	plain := r.NewStyle().TabWidth(lipgloss.NoTabConversion)
	color := func(c termenv.ANSIColor) lipgloss.Style { return plain.Foreground(lipgloss.ANSIColor(c)) }
	return &page{
		Options: o,
		plain:   plain, bold: plain.Bold(true), faint: plain.Faint(true), accent: color(termenv.ANSICyan),
		tones: map[tone]lipgloss.Style{
			good: color(termenv.ANSIGreen), mixed: color(termenv.ANSIYellow),
			bad: color(termenv.ANSIRed), unsure: color(termenv.ANSIMagenta),
		},
	}
}

// plainText returns what draw puts on a page without colour, for use in another format.
func plainText(o Options, draw func(*page)) string {
	o.Color = false
	o.Width = 0
	p := newPage(o)
	draw(p)
	return strings.TrimSpace(p.text.String())
}

// line adds one line as it is, however long.
func (p *page) line(parts ...string) {
	p.text.WriteString(strings.TrimRight(strings.Join(parts, ""), " ") + "\n")
}

// gap ends a block with one blank line.
func (p *page) gap() {
	s := p.text.String()
	if s != "" && !strings.HasSuffix(s, "\n\n") {
		p.line()
	}
}

// prose adds a paragraph, with every line after indent.
func (p *page) prose(indent string, style lipgloss.Style, text string) {
	p.hanging(indent, indent, style, text)
}

// hanging adds a paragraph whose first line starts differently from the rest.
func (p *page) hanging(first, rest string, style lipgloss.Style, text string) {
	for _, line := range wrap(text, p.Width-lipgloss.Width(first), p.Width-lipgloss.Width(rest)) {
		p.line(first, style.Render(line))
		first = rest
	}
}

func (p *page) say(indent string, ph phrase) {
	p.hanging(indent, indent+"  ", p.tones[ph.Tone], ph.String())
}

// more says how much a list left out, if anything.
func (p *page) more(indent string, n int, noun string) {
	if n > 0 {
		p.prose(indent, p.faint, p.leftOut(n, noun))
	}
}

func (p *page) flush(w io.Writer) error {
	_, err := io.WriteString(w, strings.TrimRight(p.text.String(), "\n")+"\n")
	return err
}

// word is what wrap keeps whole: a run without spaces, or a `command` that may
// be pasted. A path's mark stays with what it marks.
var word = regexp.MustCompile("\\s*(?:[→✗] )?(?:`[^`]*`|\\S)+")

// wrap breaks text at spaces only, so that names and addresses can be searched
// for and copied. The first line has a width of its own.
func wrap(text string, width, restWidth int) []string {
	var lines []string
	var line strings.Builder
	used := 0
	for _, w := range word.FindAllString(text, -1) {
		if used > 0 && used+lipgloss.Width(w) > width {
			lines = append(lines, line.String())
			line.Reset()
			used = 0
			width = restWidth
		}
		if used == 0 {
			w = strings.TrimSpace(w)
		}
		line.WriteString(w)
		used += lipgloss.Width(w)
	}
	return append(lines, line.String())
}

func pad(s string, width int) string {
	return s + strings.Repeat(" ", max(0, width-lipgloss.Width(s)))
}
