package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// The wording that all formats share.

// tone is how good a piece of news is. Its values are the HTML's class names.
type tone string

const (
	good   tone = "good"
	mixed  tone = "mixed"
	bad    tone = "bad"
	unsure tone = "unsure"
)

// phrase is a few words whose mark tells their tone without colour.
type phrase struct {
	Tone tone
	Text string
}

func (p phrase) String() string {
	if p.Text == "" {
		return ""
	}
	return marks[p.Tone] + " " + p.Text
}

var marks = map[tone]string{good: "✓", mixed: "◐", bad: "✗", unsure: "?"}

func (p phrase) sentence() phrase { return phrase{p.Tone, strings.TrimSuffix(p.Text, ".") + "."} }

// because makes a sentence of the phrase and its reason, if there is one.
func (p phrase) because(reason string) phrase {
	if reason != "" {
		p.Text += ": " + reason
	}
	return p.sentence()
}

var outcomePhrases = map[report.Outcome]phrase{
	report.OK:          {good, "works"},
	report.Timeout:     {bad, "times out"},
	report.Refused:     {bad, "refused"},
	report.Unreachable: {bad, "unreachable"},
	report.Unknown:     {unsure, "unknown"},
}

type outcomeShare struct {
	outcome report.Outcome
	share   float64
}

// shares lists the outcomes that occur, the largest first.
func shares(o report.Outcomes) []outcomeShare {
	all := slices.DeleteFunc([]outcomeShare{
		{report.Timeout, o.Timeout}, {report.Refused, o.Refused}, {report.Unreachable, o.Unreachable},
		{report.Unknown, o.Unknown}, {report.OK, o.OK},
	}, func(s outcomeShare) bool { return s.share <= 0 })
	slices.SortStableFunc(all, func(a, b outcomeShare) int { return cmp.Compare(b.share, a.share) })
	return all
}

// describe fits a distribution into a cell: "works", "50% time out", or
// "50%+ time out" if part of the rest is unknown.
func describe(o report.Outcomes) phrase {
	all := shares(o)
	if len(all) == 1 {
		return outcomePhrases[all[0].outcome]
	}
	failing := slices.DeleteFunc(all, func(s outcomeShare) bool { return !s.outcome.Fails() })
	switch {
	case len(failing) == 0:
		return phrase{unsure, percent(o.Unknown) + " unknown"}
	case failsAlways(o):
		return phrase{bad, "fails"}
	}
	text := percent(o.Failing()) + " fail"
	if len(failing) == 1 {
		text = failing[0].String()
	}
	if o.Unknown > 0 {
		text = strings.Replace(text, "%", "%+", 1)
	}
	return phrase{mixed, text}
}

func (s outcomeShare) String() string {
	verb := string(s.outcome)
	switch s.outcome {
	case report.OK:
		verb = "work"
	case report.Timeout:
		verb = "time out"
	}
	return percent(s.share) + " " + verb
}

// percent gives 0% only for none, and 100% only for all.
func percent(share float64) string {
	const noise = 1e-9
	rounded := math.Round(share * 100)
	switch {
	case rounded == 0 && share > 0:
		return "<1%"
	case rounded == 100 && share < 1-noise:
		return ">99%"
	}
	return fmt.Sprintf("%.0f%%", rounded)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// portName gives "default/web 8080:31118/TCP", with the port as kubectl has it.
func portName(p report.Port) string {
	number := fmt.Sprintf("%d:%d", p.Port, p.NodePort)
	switch {
	case p.Port == 0 && p.NodePort == 0: // from pod to pod, where no Service is dialled
		return p.Service
	case p.Type == "hostPort":
		number = fmt.Sprintf("hostPort %d", p.NodePort)
	case p.NodePort == 0:
		number = fmt.Sprint(p.Port)
	case p.Port == 0:
		number = fmt.Sprintf("node port %d", p.NodePort)
	}
	return fmt.Sprintf("%s %s/%s", p.Service, number, strings.ToUpper(p.Protocol))
}

func clientName(client string) string {
	kinds := map[string]string{"external": "outside", "node": "the node", "pod": "a pod"}
	return "from " + cmp.Or(kinds[client], client)
}

// place gives "file:line", or "" for what is in no file.
func place(e report.Evidence) string {
	if e.Older {
		e.File = strings.TrimSpace("(older) " + e.File)
	}
	if e.Line == 0 || e.File == "" {
		return e.File
	}
	return fmt.Sprintf("%s:%d", e.File, e.Line)
}

func findingLabel(f report.Finding) string {
	label := fmt.Sprintf("%s[%s]", f.Severity, f.ID)
	if f.Ignored {
		label += " (ignored)"
	}
	if f.Change != "" {
		label += " (" + string(f.Change) + ")"
	}
	return label
}

func simulation(fix *report.Fix) phrase {
	if fix.Simulated {
		return phrase{good, "In simulation, this fix removes the failure."}
	}
	return phrase{unsure, "Not simulated: it depends on what the cluster's controllers do next."}
}

// inputSummary gives "Read 42 dumps of 3 nodes, with 219 rules."
func inputSummary(inputs []report.Input) string {
	nodes := map[string]bool{}
	var rules, opaque int
	for _, in := range inputs {
		if in.Node != "" {
			nodes[in.Node] = true
		}
		rules += in.Rules - in.RepeatedRules
		opaque += in.OpaqueRules - in.RepeatedOpaqueRules
	}
	if len(nodes) == 0 && rules == 0 {
		return "Read " + count(len(inputs), "dump") + ", with no rules."
	}
	return fmt.Sprintf("Read %s of %s, with %s.", count(len(inputs), "dump"), count(len(nodes), "node"), ruleCount(rules, opaque))
}

func inputLine(in report.Input) string {
	line := place(report.Evidence{File: in.File, Line: in.Line}) + ": " + in.Kind
	if in.Node != "" {
		line += " of " + in.Node
	}
	if in.Rules > 0 {
		line += ", " + ruleCount(in.Rules, in.OpaqueRules)
	}
	if in.RepeatedRules > 0 {
		line += fmt.Sprintf("; %d are taken from another dump", in.RepeatedRules)
	}
	return line
}

func ruleCount(rules, opaque int) string {
	if opaque == 0 {
		return count(rules, "rule")
	}
	return fmt.Sprintf("%s (%d not fully understood)", count(rules, "rule"), opaque)
}

func apartNames(nodes []report.NodeApart) []string {
	return mapped(nodes, func(n report.NodeApart) string { return n.Node + " (" + n.Reason + ")" })
}
