package analyzers

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
)

var ruleBlocks = analysis.Analyzer{
	ID: "rule-blocks",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if !pass.EndedByRule() {
			return nil
		}
		return pass.BlameStop()
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a := group.First()
		who := ""
		if o := a.Pass.StopOwner(); o != nil && o != platform.Docker {
			who = fmt.Sprintf("The rule is written by %s: change it through that program's own configuration.", o)
		}
		return fmt.Sprintf("a rule in %s on %s stops %s", sim.Where(a.Pass.Path.Stop.Step), group.NodeList(), stoppedWhat(group)), ruleDetails(group, who)
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		a := group.First()
		wide := suggestRuleFixes(group)
		if a.Pass.Path.Stop.CatchAll || wide == nil {
			return wide
		}
		narrow := exceptions(group, exactOpenings(group))
		if strings.Contains(a.Pass.Path.Stop.Text, "--match-set") { // deleting it would let in everyone on the list
			return append([]analysis.SuggestedFix{narrow}, wide...)
		}
		return append([]analysis.SuggestedFix{deletions(group), narrow}, wide...)
	},
}

var testsSource = regexp.MustCompile(`\s(-s|--src-range|src|saddr)\b`)

// exactOpenings keeps to the ports that a rule was seen to stop, and to an
// outside client if the rule picks on its address.
func exactOpenings(group *analysis.Group) []opening {
	openings := openingsOf(group)
	for i := range openings {
		o := &openings[i]
		p := o.Pass.Path.Stop.Packet
		exact := byServerPort(p)
		o.Protocol, o.Ports, o.SrcPort = exact.Protocol, exact.Ports, exact.SrcPort
		if client := o.Pass.Conn.From.Addr; client == p.Src.Addr() && testsSource.MatchString(o.Pass.Path.Stop.Text) {
			o.Src = netip.PrefixFrom(client, client.BitLen())
		}
	}
	return openings
}
