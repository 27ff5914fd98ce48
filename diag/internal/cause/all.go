package cause

import (
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// A path is offered to each list in turn, and the first claim in each counts.
var (
	// natChecks causes explain where a connection was sent, or why it was not.
	natChecks = []*Analyzer{
		&wrongAddress, &sourceNotAllowed, &noEndpoints, &otherDataplane, &splitBackends, &staleEndpoints, &trafficDiverted,
		&ruleSidesteps, &hostPortStale, &hostPortRulesMissing, &proxyNodeName, &localPolicy, &proxyRulesMissing, &addressNotServed,
	}
	// dropChecks causes explain where a packet ended.
	dropChecks = []*Analyzer{
		&healthCheckBlocked, &bridgeNetfilterOff, &replyBypassesNAT, &firewalldBlocks, &ufwBlocks, &networkPolicyBlocks,
		&overlayMisaddressed, &podCIDRMismatch, &routeMissing, &reversePathDrop, &overlayBlocked, &forwardDrop, &ruleBlocks,
		&forwardingOff, &hairpinOff, &targetPortClosed,
	}
	// otherChecks need no path, or speak when nothing else does.
	otherChecks = []*Analyzer{
		&mtuMismatch, &conntrackFull, &conntrackStale, &vxlanChecksum, &loadBalancerPending, &nestedNode, &unexplained, &incompleteInput,
		&outsideTheNodes, &modelWrong,
	}
)

func catalogue() []*Analyzer { return slices.Concat(natChecks, dropChecks, otherChecks) }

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
