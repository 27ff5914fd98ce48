// Package render lays out reports: as text for a terminal, as data, and as
// documents for CI. It decides nothing about a cluster.
//
// To add an output format, add a row to Formats.
package render

import (
	"io"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Options say how to lay a report out. A format ignores those it has no use for.
type Options struct {
	// Width is the number of columns; 0 means that there is no terminal.
	Width   int
	Color   bool
	Verbose bool
	// Program is how the user calls the tool, for hints.
	Program string
	// FailOn lists the severities that fail a check.
	FailOn []report.Severity
	// Strict says that a result which rests on something unseen is no pass.
	Strict bool

	// forOthers says that the readers did not run the tool, so hints at its flags are of no use.
	forOthers bool
}

// Writer writes one kind of report.
type Writer[R any] func(io.Writer, *R, Options) error

// Format is one value of -o.
type Format struct {
	Name  string
	Check Writer[report.Check]
	// Trace is nil if the format is not for traces.
	Trace Writer[report.Trace]
	// Exposure is nil if the format is not for lists of open ports.
	Exposure Writer[report.Exposure]
}

// Formats lists the output formats, the default first. All but JSON, which has
// escapes of its own that lose nothing, must be wrapped in escaping.
var Formats = []Format{
	{"text", escaping(checkText), escaping(traceText), escaping(exposureText)},
	{"json", writeJSON[report.Check], writeJSON[report.Trace], writeJSON[report.Exposure]},
	{"yaml", escaping(writeYAML[report.Check]), escaping(writeYAML[report.Trace]), escaping(writeYAML[report.Exposure])},
	{"junit", escaping(checkJUnit), nil, escaping(exposureJUnit)},
	{"markdown", escaping(checkMarkdown), escaping(traceMarkdown), escaping(exposureMarkdown)},
	{"html", escaping(checkHTML), nil, nil},
}
