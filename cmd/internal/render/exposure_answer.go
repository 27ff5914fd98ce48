package render

import (
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// The wording of an exposure, which all formats share.

const notCheckedOutside = "Not checked: firewalls outside the nodes, such as cloud security groups, which may close more."

func exposedName(p report.ExposedPort) string { return fmt.Sprintf("%d/%s", p.Port, p.Protocol) }

// exposedNames names each port once, though it may have several entries.
func exposedNames(ports []report.ExposedPort) []string {
	return mapped(groupBy(ports, exposedName), func(alike []report.ExposedPort) string { return exposedName(alike[0]) })
}

func isNotAllowed(p report.ExposedPort) bool { return !p.Allowed }

// surprises returns the open ports that something seems to close, unless they are allowed.
func surprises(e *report.Exposure) []report.ExposedPort {
	return filtered(e.Open, func(p report.ExposedPort) bool { return p.Despite != "" && !p.Allowed })
}

func portsAre(n int) string {
	if n == 1 {
		return "1 port is"
	}
	return count(n, "port") + " are"
}

// exposureVerdict sums an exposure up in one sentence.
func exposureVerdict(e *report.Exposure, o Options) phrase {
	to := " to clients outside"
	if len(e.From) > 0 {
		to = " to " + list(e.From, o.limit(2))
	}
	if len(e.WhatIf) > 0 {
		to += afterWhatIf
	}
	open, surprising := exposedNames(e.Open), exposedNames(surprises(e))
	var verdict phrase
	switch status := e.Status(); {
	case status == report.Failed:
		others := exposedNames(filtered(e.Open, isNotAllowed))
		return phrase{bad, portsAre(len(others)) + " open" + to + " and not allowed"}.because(list(others, o.limit(6)))
	case status == report.Undecided && len(open) == 0:
		return phrase{unsure, notDecided + ": no port is known to be open" + to + ", but some may be."}
	case status == report.Undecided:
		verdict = phrase{unsure, notDecided + ": at least " + portsAre(len(open)) + " open" + to}
	case len(open) == 0:
		verdict = phrase{good, "No port is open" + to}
	case len(e.Allow) > 0:
		verdict = phrase{good, "Only allowed ports are open" + to}
	case len(surprising) > 0:
		verdict = phrase{mixed, portsAre(len(open)) + " open" + to}
	default:
		verdict = phrase{good, portsAre(len(open)) + " open" + to + ", and no firewall on a node is bypassed"}
	}
	if len(surprising) == 1 {
		verdict.Text += ", and 1 of them looks closed"
	} else if len(surprising) > 1 {
		verdict.Text += fmt.Sprintf(", and %d of them look closed", len(surprising))
	}
	return verdict.sentence()
}

// exposureAnswer names the surprises. If there is just one, it also says how to close it.
func exposureAnswer(e *report.Exposure, o Options) answer {
	a := answer{Headline: exposureVerdict(e, o)}
	shown, more := Cut(surprises(e), causesListed)
	if len(shown) == 1 {
		a.Points = append(a.Points, point{Text: surpriseSummary(shown[0], o) + "."})
		a.Points = append(a.Points, closingPoints(shown[0], o)...)
	} else {
		a.Causes = mapped(shown, func(p report.ExposedPort) string { return surpriseSummary(p, o) })
		a.addMore(more)
	}
	if len(e.Unknown) > 0 {
		text := exposedName(e.Unknown[0]) + " (" + e.Unknown[0].Reason + ")"
		text = list(append([]string{text}, exposedNames(e.Unknown)[1:]...), o.limit(6)) + "."
		a.Points = append(a.Points, point{Label: "May be open:", Text: text, Tone: unsure})
	}
	a.addUnseen(e.Unseen, o)
	a.addPlatform(e.Platform)
	return a
}

// surpriseSummary gives "30080/tcp reaches default/web despite ufw on a and b".
func surpriseSummary(p report.ExposedPort, o Options) string {
	barriers := mapped(p.Bypasses, func(b report.Bypass) string {
		if b.Despite == report.SourceRanges {
			return "its " + b.Despite
		}
		return b.Despite + " on " + list(b.Nodes, o.limit(3))
	})
	return fmt.Sprintf("%s (%s) reaches %s despite %s", exposedName(p), p.Kind, p.Reaches, strings.Join(barriers, ", and "))
}

// whyBypassed explains how a client gets round something.
func whyBypassed(b report.Bypass) string {
	client := strings.TrimPrefix(b.From, "external:")
	if b.Despite == report.SourceRanges {
		return "The ranges exclude " + client + ", but they apply only to the load balancer's own address."
	}
	return fmt.Sprintf("On %s, %s would keep %s from a program on that port. "+
		"But a DNAT rule sends the connection elsewhere first.", b.Nodes[0], b.Despite, client)
}

// closingPoints says what to type to close a port.
func closingPoints(p report.ExposedPort, o Options) []point {
	if p.Close == nil {
		return []point{{Text: "No command was found that closes it in simulation and spares nodes and pods. " +
			"With --from ADDRESS, one that keeps out just that client is tried too."}}
	}
	nodes := 0
	for _, s := range p.Close.Scripts {
		nodes += len(s.Nodes)
	}
	remark := " (works in simulation):"
	if p.Close.TriedOn < nodes {
		remark = fmt.Sprintf(" (works in simulation, tried on %d of %d nodes):", p.Close.TriedOn, nodes)
	}
	points := mapped(p.Close.Scripts, func(s report.Script) point {
		return point{Label: script{Nodes: s.Nodes}.heading("To close it", o.limit(nodesInHeading)) + remark, Commands: s.Run}
	})
	return append(points, point{Text: p.Close.Effect})
}

// afterClosingPoints says how to keep and undo that.
func afterClosingPoints(p report.ExposedPort, o Options) []point {
	if p.Close == nil {
		return nil
	}
	points := []point{{Label: "To keep it closed:", Text: "Run the commands at boot, and after anything that flushes the rules."}}
	if !o.Verbose && !o.forOthers {
		return append(points, point{Label: "To undo that:", Text: "-v shows the commands."})
	}
	undo := mapped(p.Close.Scripts, func(s report.Script) script { return script{Nodes: s.Nodes, Run: s.Undo} })
	return append(points, scriptPoints("To undo that", undo, o)...)
}

// portTable is one of an exposure's lists.
type portTable struct {
	Title string
	Rows  [][]string
}

var portTableHeader = []string{"port", "kind", "reaches", "at", "note"}

func portTables(e *report.Exposure, o Options) []portTable {
	row := func(p report.ExposedPort) []string {
		var notes []string
		if len(e.Allow) > 0 && !p.Allowed {
			notes = append(notes, "not allowed")
		}
		if p.Despite != "" {
			notes = append(notes, "despite "+p.Despite)
		}
		return []string{exposedName(p), p.Kind, p.Reaches, exposedAt(p, e.NodeCount, o), strings.Join(notes, ", ")}
	}
	// What breaks the assertion comes first, so that cutting the list hides none of it.
	rows := func(ports []report.ExposedPort) [][]string {
		allowed := filtered(ports, func(p report.ExposedPort) bool { return p.Allowed })
		return mapped(append(filtered(ports, isNotAllowed), allowed...), row)
	}
	tables := []portTable{{"Open", rows(e.Open)}, {"May be open", rows(e.Unknown)}}
	return filtered(tables, func(t portTable) bool { return len(t.Rows) > 0 })
}

// exposedAt says where a port is open: by node, unless the address is a Service's own.
func exposedAt(p report.ExposedPort, nodeCount int, o Options) string {
	switch {
	case p.Kind == "load balancer" || p.Kind == "external IP":
		return list(p.Addresses, o.limit(1))
	case o.Verbose && len(p.Addresses) > 0:
		return list(p.Nodes, everything) + " (" + strings.Join(p.Addresses, ", ") + ")"
	case len(p.Nodes) == nodeCount && nodeCount > 1:
		return "every node"
	}
	return list(p.Nodes, o.limit(1))
}
