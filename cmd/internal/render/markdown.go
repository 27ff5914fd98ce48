package render

import (
	"cmp"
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
}

func checkMarkdown(w io.Writer, c *report.Check, o Options) error {
	m := &markdown{Options: o}
	m.add("## ", verdict(c).String())
	troubled, working := triage(c.Reachability)
	shown, more := Cut(troubled, m.limit(20))
	for _, r := range shown {
		m.reachability(r)
	}
	m.more(more, "table")
	if len(working) > 0 {
		m.add("**✓ Works everywhere:** ", list(working, m.limit(20)))
	}
	if len(c.NodesApart) > 0 {
		m.add("**Not entered at:** ", list(apartNames(c.NodesApart), m.limit(10)))
	}
	m.probes(c.Probes)
	for _, f := range c.Findings {
		m.finding(f)
	}
	m.add("### ", "What this rests on")
	basis := []string{inputSummary(c.Inputs)}
	if m.Verbose {
		basis = append(basis, mapped(c.Inputs, inputLine)...)
	}
	basis = append(basis, mapped(c.Notes, func(s string) string { return "Note: " + s })...)
	basis = append(basis, mapped(c.Assumptions, func(s string) string { return "Assumed: " + s })...)
	basis, more = Cut(basis, m.limit(20))
	m.blocks = append(m.blocks, "- "+strings.Join(mapped(basis, inline), "\n- "))
	m.more(more, "line")
	m.add("", notChecked(c.Probes))
	_, err := io.WriteString(w, strings.Join(m.blocks, "\n\n")+"\n")
	return err
}

func (m *markdown) reachability(r report.Reachability) {
	names, policy := portsTitle(r.Ports, m.limit(5))
	m.add("### ", names)
	g := newGrid(r.Entries)
	rows, more := Cut(g.Rows, m.limit(30))
	m.table(slices.Insert(mapped(g.Clients, clientName), 0, "entry node"), mapped(rows, func(row gridRow) []string {
		return slices.Insert(mapped(row.Cells, phrase.String), 0, row.Label(m.limit(5)))
	}))
	m.more(more, "row")
	m.add("", strings.TrimPrefix(strings.Join(slices.Insert(g.Legend(), 0, policy), " · "), " · "))
}

func (m *markdown) table(header []string, rows [][]string) {
	line := func(cells []string) string {
		return "| " + strings.Join(mapped(cells, func(s string) string { return escapeMarkup(cmp.Or(s, "–")) }), " | ") + " |"
	}
	lines := append([]string{line(header), "|" + strings.Repeat(" --- |", len(header))}, mapped(rows, line)...)
	m.blocks = append(m.blocks, strings.Join(lines, "\n"))
}

func (m *markdown) finding(f report.Finding) {
	m.add("### ", findingLabel(f)+": "+f.Summary)
	m.add("**Path:** ", f.Path)
	m.add("**Nodes:** ", list(f.Nodes, m.limit(10)))
	m.add("**Affects:** ", list(f.Services, m.limit(10)))
	evidence, more := Cut(f.Evidence, m.limit(10))
	m.fence("text", mapped(evidence, func(e report.Evidence) string {
		return strings.TrimSpace(place(e) + "  " + strings.TrimSpace(e.Text))
	}))
	m.more(more, "line")
	for _, block := range detailBlocks(f.Details) {
		if block.Rows != nil {
			m.fence("text", block.Rows)
		}
		m.add("", block.Prose)
	}
	m.scripts("To learn more", scripts(f.Next))
	if f.Fix != nil {
		all := scripts(f.Fix.Commands)
		m.scripts("Fix", all)
		if len(all) > 0 {
			m.add("", simulation(f.Fix).String())
		}
		m.add("**Opens:** ", f.Fix.Opens)
		m.add("**To keep it:** ", f.Fix.Persist)
	}
}

func (m *markdown) scripts(purpose string, all []script) {
	shown, more := Cut(all, m.limit(5))
	for _, s := range shown {
		m.add("", s.Heading(purpose, m.limit(10)))
		m.fence("sh", s.Run)
		if s.Permanent != nil {
			m.add("", "To make it permanent:")
			m.fence("sh", s.Permanent)
		}
		if s.Undo != nil {
			m.add("", "To undo it:")
			m.fence("sh", s.Undo)
		}
	}
	m.more(more, "variant")
}

func (m *markdown) more(n int, noun string) { m.add("", leftOut(n, noun)) }

// add adds text, if there is any, after some markup.
func (m *markdown) add(markup, text string) {
	if text = strings.TrimSpace(text); text != "" {
		m.blocks = append(m.blocks, markup+inline(text))
	}
}

// fence adds lines between fences that none of them can close.
func (m *markdown) fence(language string, lines []string) {
	if len(lines) == 0 {
		return
	}
	body, fence := strings.Join(lines, "\n"), "```"
	for strings.Contains(body, fence) {
		fence += fence
	}
	m.blocks = append(m.blocks, fence+language+"\n"+body+"\n"+fence)
}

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

// inline makes prose inert, but keeps its `code`.
func inline(prose string) string {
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
