package analyzers

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
)

var ruleBlocks = analysis.Analyzer{
	ID:           "rule-blocks",
	CheckPath:    checkRuleBlocks,
	HoldsFor:     analysis.SameClass,
	Describe:     describeRuleBlocks,
	SuggestFixes: suggestRuleBlocksFixes,
}

// checkRuleBlocks reports any packet that a rule stopped. The analyzers for particular rules come before it.
func checkRuleBlocks(pass *analysis.Pass) *analysis.Diagnostic {
	if !pass.EndedByRule() {
		return nil
	}
	d := pass.BlameStop()
	if ownersAdvice(pass.StopOwner()) != "" {
		d.As(pass.StopOwner().Name) // each owner's rules are changed in another way
	}
	return d
}

func describeRuleBlocks(group *analysis.Group) (string, []string) {
	pass := group.First().Pass
	summary := fmt.Sprintf("a rule in %s on %s stops %s", sim.Where(pass.Path.Stop.Step), group.NodeList(), stoppedWhat(group))
	return summary, ruleDetails(group, ownersAdvice(pass.StopOwner()))
}

// suggestRuleBlocksFixes deletes the rule, or else makes a narrow exception, or else a wide one.
// A catch-all gets only the wide exception.
func suggestRuleBlocksFixes(group *analysis.Group) []analysis.SuggestedFix {
	stop := group.First().Pass.Path.Stop
	wide := suggestRuleFixes(group)
	if stop.CatchAll || group.Variant != "" {
		return wide
	}
	narrow := fixByAccepting(group, narrowOpenings(group))
	if strings.Contains(stop.Text, "--match-set") { // deleting it would let in everyone in the set
		return append([]analysis.SuggestedFix{narrow}, wide...)
	}
	return append([]analysis.SuggestedFix{fixByDeleting(group), narrow}, wide...)
}

// sourceMatch finds a test of the source address in the text of an iptables or nft rule.
var sourceMatch = regexp.MustCompile(`\s(-s|--src-range|src|saddr)\b`)

// narrowOpenings keeps to the ports that a rule was seen to stop, and to an
// outside client's address if the rule tests the source.
func narrowOpenings(group *analysis.Group) []opening {
	openings := openingsOf(group)
	for i, o := range openings {
		stop := o.stop()
		traffic := &openings[i].traffic
		ports := byServerPort(stop.Packet)
		traffic.Protocol, traffic.Ports, traffic.SrcPort = ports.Protocol, ports.Ports, ports.SrcPort
		client := o.pass.Conn.From.Addr
		if client == stop.Packet.Src.Addr() && sourceMatch.MatchString(stop.Text) {
			traffic.Src = netip.PrefixFrom(client, client.BitLen())
		}
	}
	return openings
}
