package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Strictly gives the status under --strict, where a pass that rests on something unseen is undecided.
func Strictly(status report.Status, unseen []report.Unseen) report.Status {
	if status == report.Passed && len(unseen) > 0 {
		return report.Undecided
	}
	return status
}

const (
	someFail    = "Some connections fail"
	notDecided  = "Not everything could be decided"
	notStrictly = "No pass under --strict, as not everything was seen"
	afterWhatIf = " after the --what-if commands"
)

// checkVerdict sums a check up in a few words. An error is told as one, whatever the exit status.
func checkVerdict(c *report.Check, o Options) phrase {
	if c.Compared() {
		return comparedVerdict(c, o)
	}
	var verdict phrase
	tried := realConnections(c)
	switch {
	case hasError(c.Findings):
		verdict = phrase{bad, someFail}
	case tried.anyFails() && !c.RestsOnProbes: // if it does, those fail as configured
		return tried.summary()
	case c.Status() == report.Undecided:
		verdict = phrase{unsure, notDecided}
	case o.Strict && len(c.Unseen) > 0:
		return phrase{unsure, notStrictly}
	case c.RestsOnProbes:
		verdict = phrase{good, "A pass that rests on real connections, not on the rules"}
	case hasDoubt(c.Findings):
		verdict = phrase{mixed, "Nothing is known to fail"}
	case slices.ContainsFunc(c.Findings, isIgnored):
		verdict = phrase{good, "Nothing unexpected"}
	case len(c.Unseen) > 0:
		verdict = phrase{good, "No fault in what was seen"}
	case len(c.WhatIf) > 0:
		verdict = phrase{good, "Works"}
	default:
		verdict = phrase{good, "Works as configured"}
	}
	if len(c.WhatIf) > 0 {
		verdict.Text += afterWhatIf
	}
	return verdict
}

// passHeadline adds to a pass how much was simulated.
func passHeadline(verdict phrase, c *report.Check) phrase {
	var ports []report.Port
	nodes := 0
	for _, r := range c.Reachability {
		ports = append(ports, r.Ports...)
		nodes = max(nodes, entryNodes(r))
	}
	if len(ports) == 0 {
		return verdict.sentence()
	}
	target := count(len(ports), "port")
	if every(ports, func(p report.Port) bool { return p.Service == ports[0].Service }) {
		target = ports[0].Service
	}
	return verdict.because(fmt.Sprintf("simulated %s to %s, at %s", count(c.Connections, "connection"), target, count(nodes, "node")))
}

// failureHeadline names the Services that errors break, unless their summaries do.
func failureHeadline(c *report.Check, errors []*section) phrase {
	var services []string
	for _, s := range errors {
		services = append(services, s.Services...)
	}
	slices.Sort(services)
	services = slices.Compact(services)

	text := someFail
	named := len(services) == 0 || slices.ContainsFunc(errors, func(s *section) bool { return strings.Contains(s.Summary, services[0]) })
	if !named {
		text = "Some connections to " + list(services, 1) + " fail"
	}
	if len(c.WhatIf) > 0 {
		text += afterWhatIf
	}
	return phrase{bad, text}
}

func failsAlways(o report.Outcomes) bool { return o.Failing() > 0 && o.OK == 0 && o.Unknown == 0 }

// checkClosing is a check's last line, which stays in view when the first has scrolled away.
func checkClosing(c *report.Check, o Options) phrase {
	var counts []string
	add := func(n int, noun string) {
		if n > 0 {
			counts = append(counts, count(n, noun))
		}
	}
	add(countSeverity(c.Findings, report.Error), "error")
	add(countSeverity(c.Findings, report.Warning), "warning")
	add(countSeverity(c.Findings, report.Info), "note")
	add(len(filtered(c.Findings, isIgnored)), "ignored finding")

	closing := checkVerdict(c, o)
	if len(counts) > 0 {
		closing.Text += ": " + list(counts, everything)
	}
	closing.Text += fmt.Sprintf(" (%s simulated).", count(c.Connections, "connection"))
	return closing
}

// traceVerdict sums a trace up. to is empty, or such as " to 10.0.0.1:80".
func traceVerdict(t *report.Trace, to string, o Options) phrase {
	failing := t.Outcomes.Failing()
	switch {
	case failsAlways(t.Outcomes):
		return phrase{bad, "Every connection" + to + " fails"}
	case failing > 0 && t.Outcomes.Unknown > 0:
		return phrase{bad, "At least " + percent(failing) + " of connections" + to + " fail"}
	case failing > 0:
		return phrase{bad, percent(failing) + " of connections" + to + " fail"}
	case t.Status() == report.Undecided:
		return phrase{unsure, notDecided}
	case o.Strict && len(t.Unseen) > 0:
		return phrase{unsure, notStrictly}
	case hasDoubt(t.Findings):
		return phrase{mixed, "No connection" + to + " is known to fail"}
	case len(t.Unseen) > 0:
		return phrase{good, "Nothing that was seen stops a connection" + to}
	}
	return phrase{good, "Every connection" + to + " works"}
}

func isIgnored(f report.Finding) bool { return f.Ignored }

func hasError(findings []report.Finding) bool { return countSeverity(findings, report.Error) > 0 }

// hasDoubt reports whether some finding is more than a note, or leaves something open.
func hasDoubt(findings []report.Finding) bool {
	return slices.ContainsFunc(findings, func(f report.Finding) bool {
		matters := f.Severity != report.Info || f.Undecided
		return matters && !f.Ignored && !f.OutOfScope
	})
}

// countSeverity leaves out the findings that are ignored.
func countSeverity(findings []report.Finding, severity report.Severity) int {
	return len(filtered(findings, func(f report.Finding) bool { return f.Severity == severity && !f.Ignored }))
}
