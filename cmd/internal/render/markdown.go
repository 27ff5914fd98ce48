package render

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// markdown gathers the blocks of a document in GitHub's flavour.
type markdown struct {
	Options
	blocks []string
	// post is set if the input is one pasted post, to which the document is a reply.
	// It matches the name of the file that holds the post, which its author never saw.
	post *regexp.Regexp
}

func newMarkdown(inputs []report.Input, o Options) *markdown {
	m := &markdown{Options: o}
	if isPost(inputs) {
		m.post = regexp.MustCompile(`(^|[ (])` + regexp.QuoteMeta(inputs[0].File) + `(:\d+)?\b`)
		m.forOthers = true
	}
	return m
}

// isPost reports whether all the input is one file of pasted text.
func isPost(inputs []report.Input) bool {
	if len(inputs) == 0 {
		return false
	}
	first := inputs[0]
	oneFile := every(inputs, func(in report.Input) bool { return in.File == first.File })
	savedByATool := len(inputs) == 1 && first.Line == 0 && (first.Rules > 0 || strings.HasSuffix(first.File, ".json"))
	return oneFile && !savedByATool
}

func checkMarkdown(w io.Writer, c *report.Check, o Options) error {
	m := newMarkdown(c.Inputs, o)
	a := checkAnswer(c, m.Options)
	m.answer(a, c.Status())
	m.comparison(c)
	troubled, lines := overview(c, m.limit(20))
	shown, more := Cut(troubled, m.limit(5))
	for _, r := range shown {
		m.reachability(r)
	}
	m.more(more, "table")
	m.points(lines)
	m.realTables(c)
	m.sections(a.Sections)
	m.basis(c.Inputs, c.Assumptions, c.Notes, c.Probes)
	return m.flush(w, checkClosing(c, o))
}

func traceMarkdown(w io.Writer, t *report.Trace, o Options) error {
	m := newMarkdown(t.Inputs, o)
	a := traceAnswer(t, m.Options)
	m.answer(a, t.Status())
	m.fence([]string{m.withoutFile(plainText(m.Options, func(p *page) { p.paths(t) }))})
	m.sections(a.Sections)
	m.basis(t.Inputs, t.Assumptions, t.Notes, nil)
	return m.flush(w, traceVerdict(t, "", o).sentence())
}

func (m *markdown) flush(w io.Writer, closing phrase) error {
	m.add("", closing.String())
	_, err := io.WriteString(w, strings.Join(m.blocks, "\n\n")+"\n")
	return err
}

func (m *markdown) answer(a answer, status report.Status) {
	m.blocks = append(m.blocks, m.bold(a.Headline.String()))
	var items []string
	for i, cause := range a.Causes {
		items = append(items, fmt.Sprintf("%d. %s", i+1, m.inline(cause)))
	}
	if len(items) > 0 {
		m.blocks = append(m.blocks, strings.Join(items, "\n"))
	}
	m.points(a.Points)
	asks := slices.ContainsFunc(a.Points, func(p point) bool { return strings.HasPrefix(p.Label, findOut) })
	if m.post != nil && asks && status == report.Undecided {
		m.add("", "Please add the output to your post.")
	}
}

func (m *markdown) points(points []point) {
	for _, p := range points {
		var lines []string
		switch {
		case p.Label != "":
			lines = append(lines, strings.TrimSpace(m.bold(p.Label)+" "+m.inline(p.Text)))
		case p.Text != "":
			lines = append(lines, m.inline(strings.TrimSpace(p.Text)))
		}
		lines = slices.Concat(lines, fenced("text", p.Rows), fenced("sh", p.Commands))
		m.blocks = append(m.blocks, strings.Join(lines, "\n"))
	}
}

// basis says what the result rests on.
func (m *markdown) basis(inputs []report.Input, assumptions, notes []string, probes []report.Probe) {
	m.add("### ", "What this rests on")
	items := []string{inputSummary(inputs)}
	if m.post != nil {
		items = []string{"kubectl-nodeport simulated this from the output in your post. Nothing was run on your cluster."}
	}
	if m.Verbose {
		items = append(items, mapped(inputs, inputLine)...)
	}
	items = append(items, notChecked(probes))
	items = append(items, mapped(assumptions, func(s string) string { return "Assumed: " + s })...)
	items = append(items, mapped(notes, func(s string) string { return "Note: " + s })...)
	items, more := Cut(items, m.limit(20))
	m.blocks = append(m.blocks, "- "+strings.Join(mapped(items, m.inline), "\n- "))
	m.more(more, "line")
}

func (m *markdown) reachability(r report.Reachability) {
	names, policy := portsTitle(r.Ports, m.limit(5))
	m.add("### ", names)
	g := newGrid(r.Entries)
	rows, more := Cut(g.Rows, m.limit(20))
	m.table(slices.Insert(mapped(g.Clients, clientName), 0, "entry node"), mapped(rows, func(row gridRow) []string {
		return slices.Insert(mapped(row.Cells, phrase.String), 0, row.Label(m.limit(5)))
	}))
	m.more(more, "row")
	legend := g.Legend()
	if policy != "" {
		legend = slices.Insert(legend, 0, policy)
	}
	m.add("", strings.Join(legend, " · "))
}

func (m *markdown) table(header []string, rows [][]string) {
	line := func(cells []string) string {
		return "| " + strings.Join(mapped(cells, func(s string) string { return escapeMarkup(cmp.Or(s, "–")) }), " | ") + " |"
	}
	lines := append([]string{line(header), "|" + strings.Repeat(" --- |", len(header))}, mapped(rows, line)...)
	m.blocks = append(m.blocks, strings.Join(lines, "\n"))
}

func (m *markdown) sections(sections []section) {
	if m.post != nil {
		sections = filtered(sections, m.addsToAnswer)
	}
	shown, more := Cut(sections, m.limit(20))
	for _, s := range shown {
		m.section(s)
	}
	m.more(more, "finding")
}

// addsToAnswer reports whether there is more to a section than the answer has said.
func (m *markdown) addsToAnswer(s section) bool {
	return !s.Named || s.Path != "" || len(s.Evidence) > 0 || len(s.Details) > 0 || len(s.steps(m.Options)) > 0
}

func (m *markdown) section(f section) {
	m.add("### ", findingLabel(f.Finding)+": "+f.Summary)
	m.add("**Path:** ", f.Path)
	m.add("**Nodes:** ", list(f.Nodes, m.limit(10)))
	m.add("**Affects:** ", list(f.Services, m.limit(10)))
	quotes := filtered(mapped(f.Evidence, m.quote), func(line string) bool { return line != "" })
	quotes, more := Cut(slices.Compact(quotes), m.limit(10))
	m.fence(quotes)
	m.more(more, "line")
	m.points(detailPoints(f.Details))
	m.points(f.steps(m.Options))
}

// quote leaves out the place in a paste, whose author knows neither its file nor its line numbers.
func (m *markdown) quote(e report.Evidence) string {
	text := strings.TrimSpace(e.Text)
	if m.post != nil {
		return text
	}
	return strings.TrimSpace(place(e) + "  " + text)
}

func (m *markdown) withoutFile(text string) string {
	if m.post == nil {
		return text
	}
	return m.post.ReplaceAllString(text, "${1}your post")
}

func (m *markdown) more(n int, noun string) { m.add("", m.leftOut(n, noun)) }

// add adds text, if there is any, after some markup.
func (m *markdown) add(markup, text string) {
	text = strings.TrimSpace(text)
	if text != "" {
		m.blocks = append(m.blocks, markup+m.inline(text))
	}
}

func (m *markdown) fence(lines []string) {
	if len(lines) > 0 {
		m.blocks = append(m.blocks, strings.Join(fenced("text", lines), "\n"))
	}
}

// fenced puts lines, if there are any, between fences that none of them can close.
func fenced(language string, lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	body := strings.Join(lines, "\n")
	fence := "```"
	for strings.Contains(body, fence) {
		fence += fence
	}
	return []string{fence + language, body, fence}
}

func (m *markdown) bold(text string) string { return "**" + m.inline(text) + "**" }

var (
	// Escaping the colon of a URL and the dot after www keeps them from becoming links.
	inlineMarkup = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~#$@]|://|(?i:www)\\.")
	listMarker   = regexp.MustCompile(`^(\d*)([-+=.)])(\s|$|[-=])`)
)

func escapeMarkup(text string) string {
	return inlineMarkup.ReplaceAllStringFunc(text, func(markup string) string {
		if www, ok := strings.CutSuffix(markup, "."); ok {
			return www + `\.`
		}
		return `\` + markup
	})
}

// inline escapes all that Markdown would take for markup in prose, except its `code`.
func (m *markdown) inline(prose string) string {
	prose = m.withoutFile(prose)
	var b strings.Builder
	for _, s := range spans(prose) {
		if s.Code {
			b.WriteString("`" + s.Text + "`")
		} else {
			b.WriteString(escapeMarkup(s.Text))
		}
	}
	return listMarker.ReplaceAllString(b.String(), `${1}\${2}${3}`)
}
