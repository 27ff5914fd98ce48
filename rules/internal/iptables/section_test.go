package iptables

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// claim is what a chain says for certain: its rules up to the first gap, or to its end.
func claim(c *ruleset.Chain) string {
	var b strings.Builder
	for _, r := range c.Rules {
		if r.IsGap() {
			return b.String()
		}
		b.WriteString(r.Text + "\n")
	}
	return b.String() + "end"
}

func TestNoMarkedCutClaimsWhatTheWholeDoesNot(t *testing.T) {
	var p Parser
	lines := slices.Collect(strings.Lines(readFile(t, "save.txt")))
	whole := map[string]*ruleset.Table{}
	for _, table := range p.ParseSave(Input{Text: strings.Join(lines, "")}).Tables {
		whole[table.Name] = table
	}
	for from := range lines {
		for to := from + 1; to <= len(lines); to++ {
			got := p.ParseSave(Input{Text: strings.Join(lines[:from], "") + "...\n" + strings.Join(lines[to:], "")})
			if got.Whole {
				t.Fatalf("without lines %d to %d it counts as whole", from+1, to)
			}
			for _, table := range got.Tables {
				for c := range table.Chains.All() {
					want := whole[table.Name].Chains.Get(c.Name)
					if claim(c) != "" && (want == nil || !strings.HasPrefix(claim(want), claim(c)) ||
						c.Base != nil && c.Base.Policy != packet.Undecided && c.Base.Policy != want.Base.Policy) {
						t.Fatalf("without lines %d to %d, %s %s claims:\n%s\nin %s", from+1, to, table.Name, c.Name, claim(c), shape(got.Tables...))
					}
				}
			}
		}
	}
}
