// Package attempt reads the connections that someone made with curl, wget, nc,
// telnet or nmap: what the command dialled, and what its output says happened.
// Package paste finds those commands in a text.
package attempt

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Result is one connection and how it ended.
type Result struct {
	// To is HOST:PORT as dialled, with the default port filled in. HOST may be
	// a name, or a placeholder such as <node-ip> or $NODE. To is empty for a
	// failure whose target is not shown.
	To string
	// Addr is the address of HOST, if it is one or the output shows it.
	Addr netip.Addr
	// URL is what was asked for over HTTP, if anything. Its host is that of the
	// Host header, which need not be the one dialled.
	URL      string
	Protocol packet.Protocol
	// Outcome is Unknown for a failure that is not shown to be a timeout, a refusal or a lack of route.
	Outcome report.Outcome
	// OrUnreachable says that Refused is only the likelier outcome: newer
	// versions of curl print one message for every error in connecting.
	OrUnreachable bool
}

// Run is a command and what it printed.
type Run struct {
	// Command starts with the program's name. It is empty for a program's
	// message of failure that belongs to no readable command.
	Command string
	// Output starts with the line after the command. Prose may follow it.
	Output string
	// Ended says that a prompt or the end of a code block follows the output.
	Ended bool
}

// IsCommand reports whether a command line dials with one of the programs.
func IsCommand(line string) bool {
	if IsContinued(line) {
		return program.MatchString(withoutPreamble(line))
	}
	_, ok := parseCommand(line)
	return ok
}

// IsContinued reports whether a command goes on in the next line.
func IsContinued(line string) bool { return strings.HasSuffix(line, `\`) }

// IsError reports whether a line is a program's message that a connection failed.
func IsError(line string) bool { return failure.MatchString(line) && !notDialled.MatchString(line) }

// Read returns the connections of a run. There are none if the output does not
// tell whether they worked, or if nothing was dialled, as after a DNS failure.
func Read(run Run) []Result {
	if run.Command != "" && !IsCommand(run.Command) {
		return nil
	}
	c, ok := parseCommand(run.Command)
	switch {
	case !ok:
		return readErrors(run.Output)
	case c.program == "nmap":
		return readScan(c, run.Output)
	case c.inLoop:
		return readLoop(c, run)
	}
	return readCall(c, run)
}

func readCall(c command, run Run) []Result {
	if !c.takeTargetFrom(run.Output) {
		return readErrors(run.Output)
	}
	result, ok := resultOf(c, run)
	if !ok {
		return nil
	}
	return []Result{result}
}

// readLoop reads each failure by itself, so that a round which worked hides none.
func readLoop(c command, run Run) (results []Result) {
	for line := range strings.Lines(run.Output) {
		if IsError(line) || noStatusCode.MatchString(line) {
			results = append(results, readCall(c, Run{Output: line})...)
		}
	}
	if results == nil {
		return readCall(c, run)
	}
	return slices.Compact(results)
}

// readErrors returns a failure for each message of one, with no help from a command.
func readErrors(output string) (results []Result) {
	for line := range strings.Lines(output) {
		if !IsError(line) {
			continue
		}
		c := command{protocol: packet.TCP}
		namesTarget := c.takeTargetFrom(line)
		result, ok := resultOf(c, Run{Output: line})
		if !namesTarget {
			result.To = ""
		}
		if ok {
			results = append(results, result)
		}
	}
	return slices.Compact(results)
}

// resultOf reports false if the output does not tell whether the connection worked.
func resultOf(c command, run Run) (Result, bool) {
	outcome, vague := outcomeOf(c, run)
	return Result{
		To:            net.JoinHostPort(c.host, c.port),
		Addr:          addressOf(c.host, run.Output),
		URL:           c.url,
		Protocol:      c.protocol,
		Outcome:       outcome,
		OrUnreachable: vague,
	}, outcome != report.Unknown || showsFailure(c, run)
}
