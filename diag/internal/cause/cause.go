// Package cause explains failing paths. Each cause is one value in one file:
// how it recognises its paths, what it says, how it is mended, and its long
// explanation. Diagnose gathers paths into findings, looks behind each obstacle
// for the next, and tries each fix on the model before it is printed.
package cause

import (
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Analyzer is one reason why connections fail.
type Analyzer struct {
	ID string
	// Title and Explanation are what "explain" and docs/findings.md show. They
	// are empty in a second cause with the same ID.
	Title, Explanation string

	// CheckPath returns nil unless the path is this cause's. It sees every path
	// that is not plainly fine, so also working and undecided ones.
	CheckPath func(*Pass) *Diagnostic
	// CheckCluster finds what no single path shows.
	CheckCluster func(*Scope) []*Diagnostic
	// Transient says that a sound cluster shows this for a moment in a rollout.
	Transient bool

	// Describe returns the headline, and paragraphs to go under it.
	Describe func(*Group) (summary string, details []string)
	// SuggestFixes proposes fixes, the narrowest first.
	SuggestFixes func(*Group) []SuggestedFix
	// Next proposes commands that change nothing and show more.
	Next func(*Group) []report.Command
}

// Scope is what was asked about.
type Scope struct {
	*cluster.Cluster
	// Namespace is the only one asked about, or "".
	Namespace string
	Ports     []*cluster.Port
	// Dangling are the routes of Ingresses that lead to no Service's port.
	Dangling []cluster.IngressRoute
	// Entries are the nodes that connections enter at or cross.
	Entries []*cluster.Node
	// Empty says that there is no connection to try.
	Empty bool
	// ExpectNodes is how many nodes should be ready.
	ExpectNodes int
	// Probes are the real connections that were made.
	Probes []*Probe
	// AsIfNATed says that the address dialled is unknown, and was replaced by the nodes'.
	AsIfNATed bool
}

// Pass is one recorded path of one connection.
type Pass struct {
	*cluster.Cluster
	Conn *sim.Connection
	*sim.Path

	stopOwner **platform.Component // once it has been asked for
}

// Diagnostic says that a cause is at work.
type Diagnostic struct {
	Severity report.Severity
	// Variant sets apart claims of one cause that need different words or fixes.
	Variant string
	// Node is where the cause is, if it is on a node.
	Node     *cluster.Node
	Evidence []report.Evidence
	// Certain keeps the severity although the path's outcome is unknown, because
	// the API objects alone prove the cause.
	Certain bool
	// Undecided says that the claim leaves a question open.
	Undecided bool
	// ExplainsEnd says that whatever stopped the path is only a consequence.
	ExplainsEnd bool

	// Service names what the claim is about, if that has no Port.
	Service string
	// Port is what an inspection is about; Note, its sentence on this instance.
	Port *cluster.Port
	Note string
	// Commands is an inspection's fix for this instance.
	Commands []Command

	// Attempt is the path claimed, if any.
	*Pass

	changing bool
}

// SuggestedFix is one way to mend a case.
type SuggestedFix struct {
	Commands []Command
	// Persist and Opens are as in report.Fix.
	Persist, Opens string
}

// Command is a line to run on a node, or with kubectl if Node is nil.
type Command struct {
	Node                 *cluster.Node
	Run, Undo, Permanent string
}

func New(severity report.Severity, n *cluster.Node, evidence ...report.Evidence) *Diagnostic {
	return &Diagnostic{Severity: severity, Node: n, Evidence: evidence}
}

func (c *Diagnostic) As(variant string) *Diagnostic {
	c.Variant = variant
	return c
}

func (c *Diagnostic) AsCertain() *Diagnostic {
	c.Certain = true
	return c
}

// AsSuspicion makes the claim a suspicion, which leaves the question open.
func (c *Diagnostic) AsSuspicion() *Diagnostic {
	if c.Undecided = true; c.Severity == report.Error {
		c.Severity = report.Warning
	}
	return c
}

// onlyForFix reports whether the claim is kept only so that the fix covers its packet.
func (c *Diagnostic) onlyForFix() bool { return c.Severity == "" }
