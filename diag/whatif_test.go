package diag

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// An edit made by --what-if and the same edit made in the dump give the same findings.
func TestWhatIfAgreesWithAnEditedDump(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	effective := 0
	for round := range 40 {
		f := unpack(t, plain)
		before := f.load()
		node := fmt.Sprint("kube", 1+random.IntN(3))
		table, chain, rule := pickRule(random, f.read("nodes/"+node+"/iptables-nft-save.txt"))
		if round == 0 {
			table, chain = "nat", "KUBE-NODEPORTS"
		}
		flush := round%2 == 0
		command := "-D" + strings.TrimPrefix(rule, "-A")
		lines := regexp.QuoteMeta(rule)
		if flush {
			command, lines = "-F "+chain, "-A "+chain+" .*"
		}
		editTable(f, node, table, func(text string) string {
			return regexp.MustCompile(`(?m)^`+lines+`\n`).ReplaceAllString(text, "")
		})
		whatIf := fmt.Sprintf("%s: iptables-nft -t %s %s", node, table, command)
		got := headlines(check(t, before, CheckOptions{WhatIf: []string{whatIf}}).Findings)
		// A what-if also tries the addresses that worked before, such as loopback. So does a comparison.
		want := headlines(check(t, f.load(), CheckOptions{Since: before}).Findings)
		if !slices.Equal(got, want) {
			t.Errorf("%s gives %q, and the edited dump %q", whatIf, got, want)
		}
		if len(want) > 0 {
			effective++
		}
	}
	if effective < 5 {
		t.Errorf("only %d edits broke anything", effective)
	}
}

// pickRule returns one of a dump's rules that is not about cluster DNS or the API Service.
func pickRule(random *rand.Rand, dump string) (table, chain, rule string) {
	var choices [][3]string
	for line := range strings.SplitSeq(dump, "\n") {
		if name, starts := strings.CutPrefix(line, "*"); starts {
			table = name
		}
		if strings.HasPrefix(line, "-A ") && !strings.Contains(line, "kube-dns") && !strings.Contains(line, "default/kubernetes") {
			choices = append(choices, [3]string{table, strings.Fields(line)[1], line})
		}
	}
	picked := choices[random.IntN(len(choices))]
	return picked[0], picked[1], picked[2]
}

func editTable(f *fixture, node, table string, edit func(string) string) {
	name := "nodes/" + node + "/iptables-nft-save.txt"
	f.write(name, regexp.MustCompile(`(?ms)^\*`+table+`$.*?^COMMIT$`).ReplaceAllStringFunc(f.read(name), edit))
}

func headlines(findings []report.Finding) (lines []string) {
	for _, f := range findings {
		lines = append(lines, headline(f))
	}
	return lines
}

func TestAnInterruptedCheckAppliesNoCommand(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Check(ctx, load(t, Demo()), CheckOptions{WhatIf: []string{"no-such-tool"}}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
}
