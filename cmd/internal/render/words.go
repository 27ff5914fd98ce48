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
	return map[tone]string{good: "✓", mixed: "◐", bad: "✗", unsure: "?"}[p.Tone] + " " + p.Text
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
	case o.OK == 0 && o.Unknown == 0:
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

// percent never rounds some to none, or most to all.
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

// everything is the limit of a list that is not cut.
const everything = math.MaxInt

// leftOut says how much Cut left out, if anything.
func leftOut(n int, noun string) string {
	if n == 0 {
		return ""
	}
	return "… and " + count(n, "more "+noun) + " (-v shows all)"
}

// groupBy gathers the items that have one key, in order of first appearance.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

func mapped[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// portName gives "default/web 8080:31118/TCP", with the port as kubectl has it.
func portName(p report.Port) string {
	number := fmt.Sprintf("%d:%d", p.Port, p.NodePort)
	switch {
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
	return "from " + cmp.Or(map[string]string{"external": "outside", "node": "the node", "pod": "a pod"}[client], client)
}

// place gives "file:line", or "" for what is in no file.
func place(e report.Evidence) string {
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
	return label
}

func simulation(fix *report.Fix) phrase {
	if fix.Simulated {
		return phrase{good, "In simulation, this fix removes the failure."}
	}
	return phrase{unsure, "Not simulated: it depends on what the cluster's controllers do next."}
}

// verdict sums a check up. An error is told as one, whatever the exit status.
func verdict(c *report.Check) phrase {
	tally := map[string]int{}
	for _, f := range c.Findings {
		if f.Ignored {
			tally["ignored finding"]++
		} else {
			tally[string(f.Severity)]++
		}
	}
	tally["note"] = tally[string(report.Info)]
	var counts []string
	for _, noun := range []string{"error", "warning", "note", "ignored finding"} {
		if tally[noun] > 0 {
			counts = append(counts, count(tally[noun], noun))
		}
	}
	p := phrase{good, "Works as configured"}
	switch {
	case c.Status(report.Error) == report.Failed:
		p = phrase{bad, "Some connections fail"}
	case c.Status() == report.Undecided:
		p = phrase{unsure, "Not everything could be decided"}
	case tally["warning"] > 0:
		p = phrase{mixed, "Nothing is known to fail"}
	case tally["ignored finding"] > 0:
		p.Text = "Nothing unexpected"
	}
	if len(c.WhatIf) > 0 {
		p.Text = strings.TrimSuffix(p.Text, " as configured") + " after the --what-if commands"
	}
	if len(counts) > 0 {
		p.Text += ": " + list(counts, everything)
	}
	p.Text += fmt.Sprintf(" (%s simulated).", count(c.Connections, "connection"))
	return p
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

func every[T any](items []T, is func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !is(item) })
}
