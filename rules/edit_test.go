package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const toEdit = "*filter\n:INPUT ACCEPT [0:0]\n:own - [0:0]\n:idle - [0:0]\n" +
	"-A INPUT -j own\n-A INPUT -i a -j DROP\n-A own -i b -j DROP\nCOMMIT\n"

func hostWithRules(t *testing.T, text string) *Host {
	t.Helper()
	d, err := new(Reader).Read(Listing{Source: packet.Source{File: "dump", Line: 1}, Text: text})
	if err != nil {
		t.Fatal(err)
	}
	h, _ := NewHost([]*Dump{d}, true)
	return h
}

// chainsAndLines lists each chain, with its policy, and each rule with its line.
func chainsAndLines(h *Host) string {
	var parts []string
	for _, c := range h.Chains(func(packet.Place) bool { return true }) {
		parts = append(parts, strings.TrimSpace(c.Policy.Place.Chain+" "+string(c.Policy.Action)))
		for _, rule := range c.Rules() {
			parts = append(parts, fmt.Sprint(rule.Source.Line, ": ", rule.Text))
		}
	}
	return strings.Join(parts, "; ")
}

func TestEditsOfManyRules(t *testing.T) {
	h := hostWithRules(t, toEdit)
	before := chainsAndLines(h)
	all := func(packet.Place) bool { return true }
	drops := func(rule packet.Step) bool { return strings.HasSuffix(rule.Text, "DROP") }
	added := hostWithRules(t, "*filter\n:INPUT DROP [0:0]\n-A INPUT -i c -j ACCEPT\nCOMMIT\n")
	for want, edited := range map[string]*Host{
		"INPUT accept; 6: -A INPUT -i a -j DROP; idle": h.WithoutChains(func(p packet.Place) bool { return p.Chain == "own" }),
		"INPUT accept; 5: -A INPUT -j own; idle; own":  h.WithoutRules(all, drops),
		"": h.WithoutChains(all),
		"INPUT drop; 5: -A INPUT -j own; 0: -A INPUT -i c -j ACCEPT; 6: -A INPUT -i a -j DROP; " +
			"idle; own; 7: -A own -i b -j DROP": h.WithRulesOf(added, drops),
	} {
		if got := chainsAndLines(edited); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if chainsAndLines(h) != before {
		t.Errorf("the host itself has become %q", chainsAndLines(h))
	}
}

func TestCommandsOnWholeChainsAndTables(t *testing.T) {
	for commands, want := range map[string]string{
		"iptables -F, iptables -X": "INPUT accept",
		"iptables -X own":          `iptables: chain "own" has rules, or a rule jumps to it`,
		"iptables -X INPUT":        `iptables: table filter has no chain "INPUT" that can be deleted`,
		"nft delete table inet t":  `nft: there is no table inet "t"`,
		"iptables -F, iptables -X, nft add table inet t, nft add chain inet t c, nft delete table inet t": "INPUT accept",
		"iptables -F, iptables -X, nft add table t, nft add chain t c { type filter hook input priority 0; policy drop; }": "" +
			"INPUT accept; c drop",
	} {
		h := hostWithRules(t, toEdit)
		var got string
		for command := range strings.SplitSeq(commands, ", ") {
			edited, err := h.Apply(strings.Fields(command))
			if err != nil {
				got = err.Error()
				break
			}
			h = edited
			got = chainsAndLines(h)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", commands, got, want)
		}
	}
}
