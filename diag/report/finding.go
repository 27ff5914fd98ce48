package report

import "slices"

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // a connection that Kubernetes promises fails
	Warning Severity = "warning" // a suspicion that the input cannot settle
	Info    Severity = "info"    // works as configured, but surprises people
)

// Finding is one cause, however many nodes and Services it hits.
type Finding struct {
	ID       string   `json:"id"`
	Severity Severity `json:"severity"`
	// Summary is a headline that stands alone.
	Summary string `json:"summary"`
	// Details are paragraphs. One that starts with two spaces is a row of a
	// table or a drawing, and must not be wrapped.
	Details []string `json:"details,omitempty"`
	// Nodes names where the cause is, not where the symptom shows.
	Nodes []string `json:"nodes"`
	// Services lists what it breaks.
	Services []string `json:"services"`
	// Path is one failing path, in one line.
	Path     string     `json:"path,omitempty"`
	Evidence []Evidence `json:"evidence"`
	Fix      *Fix       `json:"fix,omitempty"`
	// Next are commands that change nothing, and whose output would say more.
	Next []Command `json:"next,omitempty"`
	// Undecided says that this finding leaves something that was asked about open.
	Undecided bool `json:"undecided,omitempty"`
	// Ignored says that the failure is expected, and sets no exit status.
	Ignored bool `json:"ignored,omitempty"`
	// OutOfScope says that it is about something that was not asked about. It sets no exit status.
	OutOfScope bool `json:"outOfScope,omitempty"`
	// Change is set only if the check was compared with an older input.
	Change Age `json:"change,omitempty"`
}

// Evidence quotes the input. File is empty for something that was assumed, or
// that a command added; Line is 0 where the file has no useful lines.
type Evidence struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	Text string `json:"text,omitempty"`
	// Older says that this quotes the older of two inputs that were compared.
	Older bool `json:"older,omitempty"`
}

// Fix is what to type.
type Fix struct {
	Commands []Command `json:"commands"`
	// Persist says how to keep the fix over a reboot.
	Persist string `json:"persist,omitempty"`
	// Opens says what the fix allows beyond the failing connections.
	Opens string `json:"opens,omitempty"`
	// Assumes says what a simulated kubectl fix takes the cluster's own programs to do.
	Assumes string `json:"assumes,omitempty"`
	// Simulated says that these commands, applied to the model, removed the failure.
	Simulated bool `json:"simulated"`
}

// Command is one line for a POSIX shell, with everything from the input quoted.
type Command struct {
	// Node is where to run it, as root. It is empty for a kubectl command.
	// Where the input does not name the node, it is a phrase that describes it.
	Node string `json:"node,omitempty"`
	Run  string `json:"run"`
	Undo string `json:"undo,omitempty"`
	// Permanent is the twin of Run that lasts, if the tool has one.
	Permanent string `json:"permanent,omitempty"`
}

// Topic is the long form of one finding ID.
type Topic struct {
	ID string `json:"id"`
	// Title is the cause in one line.
	Title string `json:"title"`
	// Text is paragraphs with a blank line between them. Lines indented by four
	// spaces are commands; `backticks` mark names.
	Text string `json:"text"`
}

// Status is the verdict that a result comes to. Its values are exit statuses.
type Status int

// The statuses. 2 is left for a call or an input that is unusable.
const (
	Passed    Status = 0
	Failed    Status = 1
	Undecided Status = 3
)

// Status fails the check if it has a finding of one of the given severities.
// A finding that only says what could not be decided never fails it, nor does an old one.
func (c *Check) Status(failOn ...Severity) Status {
	if slices.ContainsFunc(c.Findings, func(f Finding) bool {
		excused := f.Ignored || f.OutOfScope || f.Change == Old
		return !excused && slices.Contains(failOn, f.Severity) && (f.Severity == Error || !f.Undecided)
	}) {
		return Failed
	}
	// A connection that is shown to fail is no pass, even if that is as configured, unless the failure is expected.
	attemptFailed := slices.ContainsFunc(c.Attempts, func(a Attempt) bool { return a.Observed != OK })
	if attemptFailed && !slices.ContainsFunc(c.Findings, func(f Finding) bool { return f.Ignored }) {
		return Undecided
	}
	return undecidedOrPassed(c.Findings)
}

// Status fails the trace if some connections are known to fail.
func (t *Trace) Status() Status {
	switch {
	case t.Outcomes.Failing() > 0:
		return Failed
	case t.Outcomes.Unknown > 0:
		return Undecided
	}
	return undecidedOrPassed(t.Findings)
}

func undecidedOrPassed(findings []Finding) Status {
	if slices.ContainsFunc(findings, func(f Finding) bool { return f.Undecided && !f.Ignored }) {
		return Undecided
	}
	return Passed
}
