// Package attempt reads the connections that someone made with curl, wget, nc,
// telnet or nmap: what the command dialled, and what its output says happened.
// Package paste finds those commands in a text.
package attempt

import (
	"net"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Result is one connection and how it ended.
type Result struct {
	// To is HOST:PORT as dialled, with the default port filled in. HOST may be
	// a name, or a placeholder such as <node-ip> or $NODE.
	To string
	// Addr is the address of HOST, if it is one or the output shows it.
	Addr netip.Addr
	// URL is what was asked for over HTTP, if anything. Its host is that of the
	// Host header, which need not be the one dialled.
	URL      string
	Protocol packet.Protocol
	// Outcome is never Unknown.
	Outcome report.Outcome
	// OrUnreachable says that Refused is only the likelier outcome: newer
	// versions of curl print one message for every error in connecting.
	OrUnreachable bool
}

// Run is a command and what it printed.
type Run struct {
	// Command starts with the program's name. It is empty for an error message
	// of curl that stands alone.
	Command string
	// Output starts with the line after the command. Prose may follow it.
	Output string
	// Ended says that a prompt or the end of a code block follows the output.
	Ended bool
}

// IsCommand reports whether a command line dials with one of the programs.
func IsCommand(line string) bool {
	_, ok := parseCommand(line)
	return ok
}

// IsError reports whether a line is an error of curl that names what was dialled.
func IsError(line string) bool { return curlNamesTarget.MatchString(line) }

// Read returns the connections of a run. There are none if the output does not
// tell how they ended, or if nothing was dialled, as after a DNS failure.
func Read(run Run) []Result {
	c, ok := parseCommand(run.Command)
	if run.Command == "" && IsError(run.Output) {
		c, ok = command{program: "curl", protocol: packet.TCP}, true
	}
	if !ok {
		return nil
	}
	if c.program == "nmap" {
		return readScan(c, run.Output)
	}
	if !c.takeTargetFrom(run.Output) {
		return nil
	}
	outcome, vague := outcomeOf(c, run)
	if outcome == report.Unknown {
		return nil
	}
	return []Result{{
		To:            net.JoinHostPort(c.host, c.port),
		Addr:          addressOf(c.host, run.Output),
		URL:           c.url,
		Protocol:      c.protocol,
		Outcome:       outcome,
		OrUnreachable: vague,
	}}
}
