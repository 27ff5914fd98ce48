package cause

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
)

var ruleBlocks = Analyzer{
	ID:    "rule-blocks",
	Title: "Some other rule, in any table and in either direction, stops it",
	Explanation: `A rule that no firewall or controller is known to own drops or rejects the request, the reply or later data; or it keeps the request away from kube-proxy's NAT, by NOTRACK or by an accept ahead of it.

For a rule aimed at this very traffic, the fix deletes it. For a policy, a catch-all or a blocklist, the fix makes an exception just before it. Someone wrote the rule for a reason: find that out first. If the drop is intended, say so with ´--ignore rule-blocks:NAMESPACE/SERVICE´.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.endedByRule() {
			return nil
		}
		return pass.blameStop()
	},
	Describe: func(group *Group) (string, []string) {
		a := group.First()
		who := ""
		if o := a.stopper(); o != nil && o != platform.Docker {
			who = fmt.Sprintf("The rule is written by %s: change it through that program's own configuration.", o)
		}
		return fmt.Sprintf("a rule in %s on %s stops %s", sim.Where(a.Stop.Step), group.nodes(), group.stoppedWhat()), group.ruleDetails(who)
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		a := group.First()
		wide := suggestRuleFixes(group)
		if a.Stop.CatchAll || wide == nil {
			return wide
		}
		narrow := group.exceptions(group.exactOpenings())
		if strings.Contains(a.Stop.Text, "--match-set") { // deleting it would let in everyone on the list
			return append([]SuggestedFix{narrow}, wide...)
		}
		return append([]SuggestedFix{group.deletions(), narrow}, wide...)
	},
}

var testsSource = regexp.MustCompile(`\s(-s|--src-range|src|saddr)\b`)

// exactOpenings keeps to the ports that a rule was seen to stop, and to an
// outside client if the rule picks on its address.
func (group *Group) exactOpenings() []opening {
	openings := group.openings()
	for i := range openings {
		o := &openings[i]
		p := o.Stop.Packet
		exact := byServerPort(p)
		o.Protocol, o.Ports, o.SrcPort = exact.Protocol, exact.Ports, exact.SrcPort
		if client := o.Conn.From.Addr; client == p.Src.Addr() && testsSource.MatchString(o.Stop.Text) {
			o.Src = netip.PrefixFrom(client, client.BitLen())
		}
	}
	return openings
}
