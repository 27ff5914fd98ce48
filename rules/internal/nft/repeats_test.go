package nft

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// hostListings returns the lines of one host's table in both forms. Each host has an order and handles of its own.
func hostListings(random *rand.Rand) (text, json []string) {
	const inTable = `"family": "ip", "table": "t"`
	var rules []string
	text = []string{"table ip t {", "\tmap m {", "\t\ttype inet_service : verdict", "\t\telements = { 80 : goto c0 }", "\t}", "",
		"\tchain in {", "\t\ttype filter hook input priority 0; policy drop;", "\t\ttcp dport vmap @m", "\t}", ""}
	json = []string{`{"nftables": [`, `{"table": {"family": "ip", "name": "t", "handle": 1}},`,
		`{"chain": {` + inTable + `, "name": "in", "handle": 2, "type": "filter", "hook": "input", "prio": 0, "policy": "drop"}},`}
	const chains = 110
	for _, i := range random.Perm(chains) {
		next := min(i+1, chains-1)
		if random.IntN(400) == 0 {
			next = random.IntN(chains + 20) // a loop, or a chain that is not there
		}
		verdict, verdictJSON := fmt.Sprint("jump c", next), fmt.Sprintf(`{"jump": {"target": "c%d"}}`, next)
		if i == chains-1 {
			verdict, verdictJSON = "accept", `{"accept": null}`
		}
		text = append(text, fmt.Sprintf("\tchain c%d {", i), "\t\tcounter", "\t\t"+verdict, "\t}", "")
		json = append(json, fmt.Sprintf(`{"chain": {%s, "name": "c%d", "handle": %d}},`, inTable, i, random.IntN(999)))
		// The first handle in the text is not always the rule's.
		before := []string{"", `"x": {"handle": ` + fmt.Sprint(random.IntN(3)) + `}, `}[i%10/9]
		handle := random.IntN(3 + 999*(1-i%10/9))
		rules = append(rules, fmt.Sprintf(`{"rule": {%s, "chain": "c%d", %s"handle": %d, "expr": [%s]}},`, inTable, i, before, handle, verdictJSON))
	}
	return append(text, "}", ""), append(slices.Concat(json, rules), `{"metainfo": {}}]}`)
}

// oddLines are the same on every host, so that a chain which has one may be repeated too.
var oddLines = []string{
	"...", "\t\tdrop # handle 7", "\t\tjump {\n\t\t\tdrop\n\t\t}", "\t\tpolicy drop", "\t\ttype filter hook output priority 0;", "\t}", "}",
	"\tchain c1 {", "\t\tip saddr { 10.0.0.1,", "\t\tdrop\r\t\taccept", "table ip6 t {", "\t\tnonsense", `{"rule": {"handle": 01}},`,
	`{"chain": {"family": "ip", "table": "other", "name": "c1", "handle": 3}},`, `{"metainfo": {}}]} {"nftables": [`,
}

func damage(random *rand.Rand, lines []string) string {
	for range random.IntN(3) {
		at := random.IntN(len(lines))
		if inC1 := slices.Index(lines, "\tchain c1 {"); inC1 >= 0 && random.IntN(2) == 0 {
			at = min(inC1+1, len(lines)-1)
		}
		switch random.IntN(8) {
		case 0:
			lines[at] = ""
		case 1:
			lines[at] = lines[at][:random.IntN(len(lines[at])+1)]
		case 2:
			lines = lines[:at+1]
		default:
			lines = slices.Insert(lines, at, oddLines[random.IntN(len(oddLines))])
		}
	}
	return strings.Join(lines, "\n")
}

func spell(tables []*ruleset.Table, problems []packet.Problem) []string {
	lines := []string{fmt.Sprint(problems)}
	for _, t := range tables {
		lines = append(lines, fmt.Sprintln(t.Family, t.Name, t.Source, t.Partial, t.Chains.Len(), len(t.Sets)))
		for _, c := range slices.SortedFunc(t.Chains.All(), ruleset.ByName) {
			lines = append(lines, fmt.Sprintln(c.Name, c.Base, c.Anonymous, t.Describe(c, 0).Source))
			for i, rule := range c.Rules {
				step := t.Describe(c, i+1)
				lines = append(lines, fmt.Sprintln(step.Source, step.Place.Handle, step.Text, rule.IsGap()))
			}
		}
	}
	return append(lines, "the end")
}

func TestRepeatedChainsReadLikeEachHostsOwn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var shared Parser
	for host := range 200 {
		text, json := hostListings(random)
		for _, listing := range []string{damage(random, text), damage(random, json)} {
			start := packet.Source{File: fmt.Sprint(host), Line: 1 + random.IntN(3)}
			got := spell(shared.parse(listing, start, false, true))
			want := spell(new(Parser).parse(listing, start, false, false))
			for i := range min(len(got), len(want)) {
				if got[i] != want[i] {
					t.Fatalf("host %d:\n got %s\nwant %s", host, got[i], want[i])
				}
			}
		}
	}
	if len(shared.chainTexts.entries) < 100 || len(shared.objects.entries) < 200 || len(shared.soundJumps.entries) == 0 {
		t.Error("the shortcuts were not taken")
	}
}
