package analyzers

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var incompleteInput = analysis.Analyzer{
	ID:           "incomplete-input",
	CheckPath:    checkPathForGaps,
	CheckCluster: checkScopeForGaps,
	Describe:     describeGap,
	Next:         askOnce,
}

// The variants of incompleteInput.
const (
	needRules      = "need-rules"
	needLegacy     = "need-legacy"
	needPolicy     = "need-policy"
	needNetwork    = "need-network"
	needSockets    = "need-sockets"
	needObjects    = "need-objects"
	podsToCome     = "pods-to-come"
	noAnswer       = "no-answer"
	unpredictable  = "unpredictable"
	unknownAddress = "unknown-address"
	unknownAttempt = "unknown-attempt"
	strangeAttempt = "strange-attempt"
	unclearAttempt = "unclear-attempt"
	noController   = "no-controller"
	unreadable     = "unreadable"
	cannotTell     = "cannot-tell"
	emptyScope     = "empty-scope"
	tooFewNodes    = "too-few-nodes"
)

// gapHeadlines has the headlines that name at most the nodes.
var gapHeadlines = map[string]string{
	needRules:      "the rules of NODES are not all in the input",
	needLegacy:     "the dumps of NODES warn that iptables-legacy holds more rules",
	needPolicy:     "rules on NODES set marks for policy routing, and the routing rules are not in the input",
	needNetwork:    "the links and routes of NODES are not in the input, and they matter",
	needSockets:    "the sockets of NODES are not in the input",
	needObjects:    "the input lacks some of the cluster's API objects",
	podsToCome:     "the pods of SERVICES do not run yet, so connections to them cannot be simulated",
	unpredictable:  "what the commands do to the rules of NODES cannot be predicted",
	unknownAddress: "the address dialled is none of the cluster's, so it was traced as if NATed to each node",
	unknownAttempt: "a connection failed, and the input does not tell what it dialled",
	unclearAttempt: "a connection failed, and its output does not show a timeout or a refusal",
	noController:   "an Ingress's or Gateway's controller is not shown; if it uses hostPorts, a restart of firewalld may have flushed them",
	unreadable:     "some of the input could not be read",
	cannotTell:     "some connections cannot be decided",
}

// gapsByDoubt has the variants for the doubts that more of a node's state would settle.
var gapsByDoubt = map[packet.DoubtKind]string{packet.MissingRules: needRules, packet.LinkName: needNetwork, packet.Sockets: needSockets}

// gap returns a diagnostic of incompleteInput. The node may be nil, and the note empty.
func gap(variant string, n *cluster.Node, note string, evidence ...report.Evidence) *analysis.Diagnostic {
	d := analysis.New(report.Warning, n, evidence...).As(variant).AsSuspicion()
	d.Note = note
	return d
}

// checkPathForGaps says what leaves a path undecided.
func checkPathForGaps(pass *analysis.Pass) *analysis.Diagnostic {
	path := pass.Path
	doubtsShownRule := path.Outcome == report.Unknown && path.Doubt != nil && !path.Doubt.Step.Place.Assumed
	port := pass.Conn.Frontend.Port
	switch {
	case port != nil && awaitsPods(pass.Cluster, port.Service):
		return gapOfPodsToCome(port)
	case doubtsShownRule:
		return gapOfDoubt(path.Doubt)
	case len(path.NodesWithGaps) > 0:
		return gapInRules(pass.Cluster, path.NodesWithGaps[0], pass.Conn.To.Addr())
	}
	return unplacedPods()
}

func gapOfDoubt(doubt *sim.Doubt) *analysis.Diagnostic {
	variant, canBeSettled := gapsByDoubt[doubt.Kind]
	if !canBeSettled || doubt.Node == nil {
		variant = cannotTell
	}
	d := gap(variant, doubt.Node, analysis.Sentence(doubt.Why), sim.Quote(doubt.Step))
	d.Vague = variant == cannotTell
	return d
}

// gapInRules says why a node's rules are not all known, in the IP family of like.
func gapInRules(c *cluster.Cluster, n *cluster.Node, like netip.Addr) *analysis.Diagnostic {
	state := c.State(n)
	legacyHint := c.Host(n).Shows(like.Is6()).LegacyHint
	lacksTables := c.RuleGaps(n, like)&(cluster.FilterUnknown|cluster.NATUnknown) != 0
	switch {
	case n.Placeholder:
		return unplacedPods()
	case state.Unpredictable != "":
		return gap(unpredictable, n, state.Unpredictable)
	case n.Saved != nil && n.Saved.NoAnswer != "":
		return gap(noAnswer, n, fmt.Sprintf("%s: %s", n.Name, n.Saved.NoAnswer))
	case lacksTables:
		return gap(needRules, n, whyRulesAreMissing(c, n))
	case legacyHint.File != "":
		return gap(needLegacy, n, "", quoteSource(legacyHint, "tables-legacy tables present"))
	}
	return gap(needPolicy, n, "", sim.Quote(state.ForeignMarks[cluster.Family(like)][0].Rule))
}

// whyRulesAreMissing returns "" if the rules were just left out.
func whyRulesAreMissing(c *cluster.Cluster, n *cluster.Node) string {
	if file := c.State(n).LostRules(n); file != "" {
		return fmt.Sprintf("%s, %s: %s", n.Name, file, n.Saved.Failed[file])
	}
	if hint := c.Host(n).Shows(false).LegacyHint; hint.File != "" {
		return fmt.Sprintf("%v warns that iptables-legacy holds more rules.", hint)
	}
	if n.Saved != nil && len(n.Saved.NotInstalled) > 0 {
		return fmt.Sprintf("%s lacks the programs that print %s.", n.Name, analysis.List(n.Saved.NotInstalled))
	}
	return ""
}

// awaitsPods reports whether a Service selects only the pods of a manifest that --what-if could not apply.
// The editor gives such a Service an empty slice, which no file holds.
func awaitsPods(c *cluster.Cluster, s *cluster.Service) bool {
	if s.EndpointsKnown || !c.Objects.Unapplied[s.Object] {
		return false
	}
	return slices.ContainsFunc(c.Objects.EndpointSlices, func(slice *discoveryv1.EndpointSlice) bool {
		_, isFromFile := c.Objects.Sources[slice]
		return slice.Namespace == s.Namespace && slice.Name == s.Name && len(slice.Endpoints) == 0 && !isFromFile
	})
}

func gapOfPodsToCome(port *cluster.Port) *analysis.Diagnostic {
	d := gap(podsToCome, nil, "--what-if starts no pods. Apply the workload first, or check again once it runs.")
	d.Port = port
	return d
}

func unplacedPods() *analysis.Diagnostic {
	return gap(needObjects, nil, "It does not say which nodes there are, or which runs which pod.")
}

func describeGap(group *analysis.Group) (string, []string) {
	if group.Variant == noAnswer {
		return group.NodesDo("does not answer, so its rules are unknown", "do not answer, so their rules are unknown"), group.Notes()
	}
	headline, hasHeadline := gapHeadlines[group.Variant]
	if !hasHeadline {
		isHeadline := func(note string) bool { return note == group.First().Note }
		return group.First().Note, slices.DeleteFunc(group.Notes(), isHeadline)
	}
	details := group.Notes()
	if len(askOnce(group)) > 0 && !group.Cluster.FromBundle {
		details = append(details, appendAndCheckAgain)
	}
	return strings.NewReplacer("NODES", nodesWithGap(group), "SERVICES", analysis.List(group.Services)).Replace(headline), details
}

// nodesWithGap does not call the only node that has dumps by a name that was made from its file's.
func nodesWithGap(group *analysis.Group) string {
	if len(group.Nodes) == 1 && group.Nodes[0] == OnlyUnnamedNode(group.Cluster) {
		return "the node"
	}
	return group.NodeList()
}

// OnlyUnnamedNode returns the only node that has dumps if the input does not name it, and otherwise nil.
func OnlyUnnamedNode(c *cluster.Cluster) *cluster.Node {
	withDumps := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return n.Saved == nil })
	if len(withDumps) == 1 && hasNoName(withDumps[0]) {
		return withDumps[0]
	}
	return nil
}
