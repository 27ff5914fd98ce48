// Package cause explains failing paths. Each cause is one value in one file:
// how it recognises its paths, what it says, how it is mended, and its long
// explanation. Diagnose gathers paths into findings, looks behind each obstacle
// for the next, and tries each fix on the model before it is printed.
package cause

import (
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Cause is one reason why connections fail.
type Cause struct {
	ID string
	// Title and Explanation are what "explain" and docs/findings.md show. They
	// are empty in a second cause with the same ID.
	Title, Explanation string

	// Claim returns nil unless the path is this cause's. It sees every path
	// that is not plainly fine, so also working and undecided ones.
	Claim func(*Attempt) *Claim
	// Inspect finds what no single path shows.
	Inspect func(*Scope) []*Claim
	// Transient says that a sound cluster shows this for a moment in a rollout.
	Transient bool

	// Tell returns the headline, and paragraphs to go under it.
	Tell func(*Case) (summary string, details []string)
	// Mend proposes fixes, the narrowest first.
	Mend func(*Case) []Remedy
	// Next proposes commands that change nothing and show more.
	Next func(*Case) []report.Command
}

// A path is offered to each list in turn, and the first claim in each counts.
var (
	// steering causes explain where a connection was sent, or why it was not.
	steering = []*Cause{
		&wrongAddress, &sourceNotAllowed, &noEndpoints, &otherDataplane, &splitBackends, &staleEndpoints, &trafficDiverted,
		&ruleSidesteps, &hostPortStale, &hostPortRulesMissing, &proxyNodeName, &localPolicy, &proxyRulesMissing, &addressNotServed,
	}
	// stopping causes explain where a packet ended.
	stopping = []*Cause{
		&healthCheckBlocked, &bridgeNetfilterOff, &replyBypassesNAT, &firewalldBlocks, &ufwBlocks, &networkPolicyBlocks,
		&overlayMisaddressed, &podCIDRMismatch, &routeMissing, &reversePathDrop, &overlayBlocked, &forwardDrop, &ruleBlocks,
		&forwardingOff, &hairpinOff, &targetPortClosed,
	}
	// others need no path, or speak when nothing else does.
	others = []*Cause{
		&mtuMismatch, &conntrackFull, &conntrackStale, &vxlanChecksum, &loadBalancerPending, &nestedNode, &unexplained, &incompleteInput,
		&outsideTheNodes, &modelWrong,
	}
)

func catalogue() []*Cause { return slices.Concat(steering, stopping, others) }

// Topics returns the long form of every cause, sorted by ID.
// A raw string cannot hold a backtick, so explanations write ´ for it.
func Topics() (topics []report.Topic) {
	for _, c := range catalogue() {
		if c.Title != "" {
			topics = append(topics, report.Topic{ID: c.ID, Title: c.Title, Text: strings.ReplaceAll(c.Explanation, "´", "`")})
		}
	}
	slices.SortFunc(topics, func(a, b report.Topic) int { return strings.Compare(a.ID, b.ID) })
	return topics
}

// Scope is what was asked about.
type Scope struct {
	*cluster.Cluster
	// Namespace is the only one asked about, or "".
	Namespace string
	Ports     []*cluster.Port
	// Dangling are the routes of Ingresses that lead to no Service's port.
	Dangling []cluster.Route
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

// Attempt is one recorded path of one connection.
type Attempt struct {
	*cluster.Cluster
	Conn *sim.Connection
	*sim.Path

	stoppedBy **platform.Component // once it has been asked for
}

// Claim says that a cause is at work.
type Claim struct {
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
	// Remedy is an inspection's fix for this instance.
	Remedy []Command

	// Attempt is the path claimed, if any.
	*Attempt

	changing bool
}

// Remedy is one way to mend a case.
type Remedy struct {
	Commands []Command
	// Persist and Opens are as in report.Fix.
	Persist, Opens string
}

// Command is a line to run on a node, or with kubectl if Node is nil.
type Command struct {
	Node                 *cluster.Node
	Run, Undo, Permanent string
}

func claim(severity report.Severity, n *cluster.Node, evidence ...report.Evidence) *Claim {
	return &Claim{Severity: severity, Node: n, Evidence: evidence}
}

func (c *Claim) as(variant string) *Claim {
	c.Variant = variant
	return c
}

func (c *Claim) certain() *Claim {
	c.Certain = true
	return c
}

// doubt makes the claim a suspicion, which leaves the question open.
func (c *Claim) doubt() *Claim {
	if c.Undecided = true; c.Severity == report.Error {
		c.Severity = report.Warning
	}
	return c
}

// onlyForFix reports whether the claim is kept only so that the fix covers its packet.
func (c *Claim) onlyForFix() bool { return c.Severity == "" }
