// Package analysis turns simulated paths into findings. It defines the Analyzer,
// and runs a Suite of them: it offers each path to the analyzers, groups what they
// report, looks behind each drop for the next, and tries each fix on the model
// before it is printed. The analyzers themselves are in package analyzers.
package analysis

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Analyzer detects and describes one cause of failing connections.
type Analyzer struct {
	// ID is the finding's. Two analyzers may share one.
	ID string

	// CheckPath returns nil unless this cause explains the path. It sees every
	// path that does not plainly work, so also undecided and surprising ones.
	CheckPath func(*Pass) *Diagnostic
	// HoldsFor says for which paths the answer of CheckPath holds.
	HoldsFor Paths
	// CheckCluster finds what no single path shows.
	CheckCluster func(*Scope) []*Diagnostic
	// Transient says that a sound cluster shows this for a moment during a rollout.
	Transient bool

	// Describe returns the finding's headline, and paragraphs to go under it.
	Describe func(*Group) (summary string, details []string)
	// SuggestFixes proposes fixes, the narrowest first. The first that works is printed.
	SuggestFixes func(*Group) []SuggestedFix
	// Next proposes commands that change nothing and show more.
	Next func(*Group) []report.Command
}

// Suite is the analyzers to run. A path is offered to NATChecks and then to
// DropChecks, and in each list the first analyzer that reports it counts.
type Suite struct {
	// NATChecks explain where a connection was sent, or why it was not.
	NATChecks []*Analyzer
	// DropChecks explain where a packet ended.
	DropChecks []*Analyzer
	// OtherChecks look at the cluster and need no path. They include the next two.
	OtherChecks []*Analyzer

	// Unexplained gets the failing paths that no other analyzer reports.
	Unexplained *Analyzer
	// IncompleteInput gets the paths that more input could settle.
	IncompleteInput *Analyzer
	// NetworkPolicy is the one of the DropChecks whose drops no fix may undo.
	NetworkPolicy *Analyzer
}

// All returns the suite's analyzers in order.
func (s *Suite) All() []*Analyzer { return slices.Concat(s.NATChecks, s.DropChecks, s.OtherChecks) }

// Scope is what was asked about.
type Scope struct {
	Cluster *cluster.Cluster
	// Plan is set if the question is a check, so that its connections can be tried on other clusters.
	Plan *plan.Plan
	// Namespace is the only one asked about, or "".
	Namespace string
	// AllServices says that no Service was named, so that all in the Namespace are asked about.
	AllServices bool
	Ports       []*cluster.Port
	// Dangling are the routes of Ingresses and Gateways that have a fault.
	Dangling []cluster.IngressRoute
	// MissingServices are those that the API server is told to call, and that do not exist.
	MissingServices []plan.MissingService
	// Entries are the nodes that connections enter at or cross.
	Entries []*cluster.Node
	// Empty says that there is no connection to try.
	Empty bool
	// ExpectNodes is how many nodes should be ready.
	ExpectNodes int
	// Unseen is what was not read of the nodes and pods in question.
	Unseen []report.Unseen
	// OwnClients says that --from has replaced the default clients.
	OwnClients bool
	// Probes are the real connections that were made.
	Probes []*Probe
	// TrustProbes says that they decide where the rules cannot.
	TrustProbes bool
	// Attempts are the connections that the input shows someone making.
	Attempts []*Attempt
	// AsIfNATed says that the address dialled is unknown, and was replaced by the nodes'.
	AsIfNATed bool
}

// Diagnostic is one instance of a cause: on one path, node or Service.
type Diagnostic struct {
	Severity report.Severity
	// Variant is a short key. Diagnostics of one analyzer with different variants
	// make separate findings, because they need different words or fixes.
	Variant string
	// Node is where the cause is, if it is on a node.
	Node     *cluster.Node
	Evidence []report.Evidence
	// Certain keeps the severity although the path's outcome is unknown, because
	// the API objects alone prove the cause.
	Certain bool
	// Undecided says that the diagnostic leaves a question open.
	Undecided bool
	// Vague says only that the path is undecided. It is dropped if another analyzer says why.
	Vague bool
	// Fallback says that it only fits the symptoms. It is dropped if an earlier analyzer has a cause for its Service.
	Fallback bool
	// ExplainsEnd says that whatever stopped the path is only a consequence.
	ExplainsEnd bool

	// Port is the Service port that it is about, if no path tells. Service names
	// the Service or pod, as NAMESPACE/NAME, if there is no such port either.
	Port    *cluster.Port
	Service string
	// Note is a sentence on this instance, and Commands are its fix.
	Note     string
	Commands []Command

	// Pass is the path that it was found on. It is nil if CheckCluster found it.
	Pass *Pass

	analyzer *Analyzer
	// outdated says why the rules and the API objects may be of different moments. It is empty if they are not.
	outdated string
}

// SuggestedFix is one way to remove a cause.
type SuggestedFix struct {
	Commands []Command
	// Persist and Opens are as in report.Fix.
	Persist, Opens string
	// NotSimulated says that the model cannot show what the commands do, as with a restart.
	NotSimulated bool
}

// Command is a line to run on a node, or with kubectl if Node is nil.
type Command struct {
	Node                 *cluster.Node
	Run, Undo, Permanent string
}

// New returns a diagnostic. The node may be nil.
func New(severity report.Severity, n *cluster.Node, evidence ...report.Evidence) *Diagnostic {
	return &Diagnostic{Severity: severity, Node: n, Evidence: evidence}
}

// As sets the variant.
func (d *Diagnostic) As(variant string) *Diagnostic {
	d.Variant = variant
	return d
}

// AsCertain sets Certain.
func (d *Diagnostic) AsCertain() *Diagnostic {
	d.Certain = true
	return d
}

// AsSuspicion makes the diagnostic undecided, and a warning at most.
func (d *Diagnostic) AsSuspicion() *Diagnostic {
	d.Undecided = true
	if d.Severity == report.Error {
		d.Severity = report.Warning
	}
	return d
}

// onlyForFix reports whether the diagnostic is kept only so that the fix covers its packet.
func (d *Diagnostic) onlyForFix() bool { return d.Severity == "" }

// port returns the Service port that the diagnostic is about, or nil.
func (d *Diagnostic) port() *cluster.Port {
	if d.Port == nil && d.Pass != nil {
		return d.Pass.Conn.Frontend.Port
	}
	return d.Port
}

// service returns what the diagnostic is about, as NAMESPACE/NAME, or "".
func (d *Diagnostic) service() string {
	switch {
	case d.Service != "":
		return d.Service
	case d.Port != nil:
		return d.Port.Service.String()
	case d.Pass != nil:
		return d.Pass.Conn.Frontend.Name()
	}
	return ""
}
