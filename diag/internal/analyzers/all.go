// Package analyzers has one file for each finding: how it recognises its paths,
// what it says, and which fixes it suggests. all.go lists them in order, and
// doc/ID.md has the long text of each. Package analysis runs them.
package analyzers

import (
	"embed"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Suite is all the analyzers. Of two in one list that could report a path, the earlier one does.
var Suite = &analysis.Suite{
	NATChecks: []*analysis.Analyzer{
		&wrongAddress, &sourceNotAllowed, &noEndpoints,
		&nobodyServesNodePorts, &ciliumFrontendMissing, &ciliumAddressNotServed, &ciliumStaleBackends, &ciliumLocalPolicy,
		&otherDataplane, &splitBackends, &staleEndpoints,
		&trafficDiverted, &ruleSidesteps, &hostPortStale, &hostPortRulesMissing, &proxyNodeName, &localPolicy,
		&proxyRulesMissing, &addressNotServed,
	},
	DropChecks: []*analysis.Analyzer{
		&replyDiverted, &masqueradeMissing,
		&healthCheckBlocked, &bridgeNetfilterOff, &replyBypassesNAT, &firewalldBlocks, &ufwBlocks, &networkPolicyBlocks,
		&overlayMisaddressed, &podCIDRMismatch, &routeMissing, &reversePathDrop, &overlayBlocked, &forwardDrop,
		&ruleBlocks, &forwardingOff, &hairpinOff, &targetPortClosed,
	},
	OtherChecks: slices.Concat([]*analysis.Analyzer{
		&mtuMismatch, &conntrackFull, &conntrackStale, &vxlanChecksum, &loadBalancerPending, &nestedNode,
		&addressNotAnnounced, &agentDown, &controllerDown, &policyShutsOff,
		&targetPortUndeclared, &targetPortUnlisted, &targetPortRefused, &policyBySelector, &forwardDropAlone, &manifestNotApplied,
		&registeredServiceMissing, &dnsMissing, &breaksLater, &danglingRoutes, &trustedProbeFails, &unexplained, &modelWrong,
	}, fallbacks),
	Unexplained:     &unexplained,
	IncompleteInput: &incompleteInput,
	NetworkPolicy:   &networkPolicyBlocks,
}

// fallbacks come last, because they keep quiet where another analyzer has found a cause.
var fallbacks = slices.Concat(
	[]*analysis.Analyzer{&mayBeWrongAddress},
	likelyCauses,
	[]*analysis.Analyzer{&outsideTheNodes, &incompleteInput},
)

// docs has a file for each finding ID. Its first line is the title, as a Markdown heading.
//
//go:embed doc/*.md
var docs embed.FS

// Topics returns the long form of every finding, sorted by ID.
func Topics() (topics []report.Topic) {
	for _, analyzer := range Suite.All() {
		page, _ := docs.ReadFile("doc/" + analyzer.ID + ".md") // a test checks that each has one
		title, text, _ := strings.Cut(string(page), "\n")
		topics = append(topics, report.Topic{ID: analyzer.ID, Title: strings.TrimPrefix(title, "# "), Text: strings.TrimSpace(text)})
	}
	slices.SortFunc(topics, func(a, b report.Topic) int { return strings.Compare(a.ID, b.ID) })
	return slices.Compact(topics)
}
