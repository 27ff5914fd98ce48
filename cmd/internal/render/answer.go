package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// answer is how a report opens in every format: does it work, why not, and what to type.
type answer struct {
	// Headline is the verdict, with the cause if there is just one.
	Headline phrase
	// Causes has a sentence for each cause, if there are several.
	Causes []string
	Points []point
	// Sections are all the findings, for the rest of the report.
	Sections []section
}

// point is a paragraph, and the lines that belong under it.
type point struct {
	// Label is stressed. It ends with a colon.
	Label string
	Text  string
	// Tone colours the Label or, if there is none, the Text.
	Tone tone
	// Rows are a table or a drawing. Like Commands, they are never wrapped.
	Rows, Commands []string
}

func (p phrase) point() point { return point{Text: p.String(), Tone: p.Tone} }

// section is a finding, less what the answer has said of it.
type section struct {
	report.Finding
	// Named says that the answer holds the summary; FixGiven, all of the fix's commands.
	Named, FixGiven bool
}

const (
	// These limits keep the answer short. What they leave out is in the sections.
	causesListed = 5
	commandLines = 8
	adviceLines  = 8
)

func checkAnswer(c *report.Check, o Options) answer {
	if c.Compared() {
		return comparedAnswer(c, o)
	}
	verdict := checkVerdict(c, o)
	tried := realConnections(c)
	a := newAnswer(c.Findings)
	switch {
	case hasError(c.Findings):
		a.explain(failureHeadline(c, a.causes()), a.causes(), o)
	case tried.anyFails():
		a.explainFailure(verdict, "", o)
	case hasDoubt(c.Findings):
		a.explain(verdict, a.causes(), o)
	case verdict.Tone == good:
		a.Headline = passHeadline(verdict, c)
	default:
		a.Headline = verdict.sentence()
	}
	a.addUnseen(c.Unseen, o)
	inHeadline := tried.anyFails() && !hasError(c.Findings)
	if len(tried) > 0 && !inHeadline {
		a.Points = append(a.Points, tried.summary().sentence().point())
	}
	a.addNotes(o)
	a.addPlatform(c.Platform)
	return a
}

func traceAnswer(t *report.Trace, o Options) answer {
	verdict := traceVerdict(t, " to "+t.To, o)
	a := newAnswer(t.Findings)
	switch {
	case verdict.Tone == bad:
		a.explainFailure(verdict, firstReason(t.Paths), o)
	case hasDoubt(t.Findings):
		a.explain(verdict, a.causes(), o)
	default:
		a.Headline = verdict.because(firstReason(t.Paths))
	}
	a.addUnseen(t.Unseen, o)
	a.addNotes(o)
	a.addPlatform(t.Platform)
	return a
}

func newAnswer(findings []report.Finding) answer {
	return answer{Sections: mapped(findings, func(f report.Finding) section { return section{Finding: f} })}
}

// firstReason says why the worst path does not work, or nothing if all do.
func firstReason(paths []report.Path) string {
	if len(paths) == 0 {
		return ""
	}
	return worstFirst(paths)[0].Reason
}

// causes returns the errors or, if there is none, the other findings. The most telling come first.
func (a *answer) causes() []*section {
	var errors, others []*section
	for i := range a.Sections {
		s := &a.Sections[i]
		switch {
		case s.Ignored:
		case s.Severity == report.Error:
			errors = append(errors, s)
		default:
			others = append(others, s)
		}
	}
	causes := errors
	if len(errors) == 0 {
		causes = others
	}
	slices.SortStableFunc(causes, func(x, y *section) int { return cmp.Compare(x.standing(), y.standing()) })
	return causes
}

// standing says how much a finding tells of why there is no pass. The lowest tells most.
type standing int

const (
	knownFault standing = iota
	suspectedFault
	limitOfInput
	setsNoStatus
)

func (s *section) standing() standing {
	isNote := s.Severity == report.Info && !s.Undecided
	switch {
	case isNote || s.OutOfScope:
		return setsNoStatus
	case s.ID == "other-dataplane" || s.ID == "incomplete-input":
		return limitOfInput
	case s.Undecided:
		return suspectedFault
	}
	return knownFault
}

// explain gives the verdict with its causes, and then what to do.
func (a *answer) explain(verdict phrase, causes []*section, o Options) {
	if len(causes) == 1 {
		a.Headline = verdict.because(causes[0].Summary)
		causes[0].Named = true
		a.addStepsOfOnly(causes[0], o)
		return
	}
	a.Headline = phrase{verdict.Tone, verdict.Text + ":"}
	a.addCauses(causes, o)
}

// explainFailure is explain for a failure that is certain. It blames only findings
// that are certain too. Where there is none, it gives the reason, if that is known.
func (a *answer) explainFailure(verdict phrase, reason string, o Options) {
	certain := filtered(a.causes(), func(s *section) bool {
		showsFailure := !s.Undecided && strings.Contains(s.Path, marks[bad])
		return s.Severity == report.Error || showsFailure
	})
	if len(certain) > 0 {
		a.explain(verdict, certain, o)
		return
	}
	a.Headline = verdict.because(reason)
	if len(a.causes()) > 0 {
		a.Headline.Text += " Also found:"
		a.addCauses(a.causes(), o)
	}
}

// addCauses lists causes, and says where to start.
func (a *answer) addCauses(causes []*section, o Options) {
	shown, more := Cut(causes, causesListed)
	for _, cause := range shown {
		cause.Named = true
		if cause.Severity == report.Info {
			a.Causes = append(a.Causes, "Note: "+cause.Summary)
		} else {
			a.Causes = append(a.Causes, cause.Summary)
		}
	}
	a.addMore(more)
	a.addFirstStep(shown, o)
}

// addNotes names what works as configured but may surprise, and faults outside
// the scope, unless there were causes to name.
func (a *answer) addNotes(o Options) {
	if slices.ContainsFunc(a.Sections, func(s section) bool { return s.Named }) {
		return
	}
	notes := filtered(a.causes(), func(s *section) bool { return s.Severity == report.Info || s.OutOfScope })
	shown, more := Cut(notes, o.limit(2))
	for _, s := range shown {
		a.Points = append(a.Points, point{Label: "Note:", Text: s.Summary + "."})
	}
	a.addMore(more)
}

func (a *answer) addMore(n int) {
	if n > 0 {
		a.Points = append(a.Points, point{Text: fmt.Sprintf("… and %d more, below.", n)})
	}
}

// addUnseen names what was not read, with each command that reads some of it once.
func (a *answer) addUnseen(unseen []report.Unseen, o Options) {
	// Where a finding asks for more input, that is the one next step.
	asksForMore := slices.ContainsFunc(a.Points, func(p point) bool { return strings.HasPrefix(p.Label, findOut) }) ||
		slices.ContainsFunc(a.Sections, func(s section) bool { return s.Undecided && !s.Ignored && len(s.Next) > 0 })
	for _, alike := range groupBy(unseen, func(u report.Unseen) string { return u.Get }) {
		p := point{Label: "Not seen:", Text: unseenNames(alike, o) + "."}
		command := o.asCalled(alike[0].Get)
		given := slices.ContainsFunc(a.Points, func(p point) bool { return slices.Contains(p.Commands, command) })
		if command != "" && !given && !asksForMore {
			p.Text += " To read that too:"
			p.Commands = []string{command}
		}
		a.Points = append(a.Points, p)
	}
}

// unseenNames gives "sockets and routes on a and b; sysctls on 5 nodes".
func unseenNames(unseen []report.Unseen, o Options) string {
	byNodes := groupBy(unseen, func(u report.Unseen) string { return strings.Join(u.Nodes, " ") })
	return strings.Join(mapped(byNodes, func(alike []report.Unseen) string {
		what := list(mapped(alike, func(u report.Unseen) string { return u.What }), everything)
		nodes := alike[0].Nodes
		switch {
		case len(nodes) == 0:
			return what
		case len(nodes) <= o.limit(2):
			return what + " on " + list(nodes, everything)
		default:
			return what + " on " + count(len(nodes), "node")
		}
	}), "; ")
}

func (a *answer) addPlatform(p report.Platform) {
	var parts []string
	add := func(format, name string) {
		if name != "" {
			parts = append(parts, fmt.Sprintf(format, name))
		}
	}
	add("%s", p.Distribution)
	add("%s", p.PodNetwork)
	add("kube-proxy in %s mode", p.ProxyMode)
	add("NetworkPolicy by %s", p.PolicyEngine)
	add("load balancers by %s", p.LoadBalancer)
	if len(parts) > 0 {
		a.Points = append(a.Points, point{Label: "Cluster:", Text: strings.Join(parts, ", ") + "."})
	}
}

// asCalled spells a command of this tool in the way that the user calls it.
func (o Options) asCalled(command string) string {
	const plugin = "kubectl nodeport"
	if arguments, ours := strings.CutPrefix(command, plugin+" "); ours {
		return cmp.Or(o.Program, plugin) + " " + arguments
	}
	return command
}
