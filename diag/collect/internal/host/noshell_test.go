package host

import (
	"context"
	"fmt"
	"io"
	"testing"
)

func TestWithoutAShellNoCutOutputIsKept(t *testing.T) {
	const (
		filter   = "*filter\n:FORWARD DROP [0:0]\nCOMMIT\n"
		nat      = "*nat\n:PREROUTING ACCEPT [0:0]\nCOMMIT\n"
		withSet  = "*filter\n-A INPUT -m set --match-set bad src -j DROP\nCOMMIT\n"
		ruleset  = "table ip filter {\n}\ntable ip nat {\n\tchain PREROUTING {\n\t}\n}\n"
		set      = "create bad hash:ip\n"
		warning  = "# Warning: iptables-legacy tables present, use iptables-legacy-save to see them\n"
		nftDump  = "iptables-nft-save"
		oldDump  = "iptables-legacy-save"
		oneEach  = 6
		cutTwice = oneEach + 2 // one run to notice the cut, and one to fetch it again
	)
	for name, tc := range map[string]struct {
		// differing are the answers that differ from those of a plain node, the last of them for ever.
		differing     map[string][]string
		stderr        string
		file, content string
		execs         int
	}{
		"nothing is cut": {nil, "", nftDump + ".txt", filter + nat, oneEach},
		"nft is cut":     {map[string][]string{"nft": {ruleset[:len(ruleset)-2], ruleset}}, "", "nft-ruleset.txt", ruleset, cutTwice},
		"nft is lost":    {map[string][]string{"nft": {"", ruleset}}, "", "nft-ruleset.txt", ruleset, cutTwice},
		"a table is lost": {
			map[string][]string{nftDump: {filter, filter + nat}}, "", nftDump + ".txt", filter + nat, cutTwice,
		},
		"legacy rules are lost": {map[string][]string{oldDump: {"", filter}}, warning, oldDump + ".txt", filter, cutTwice + 1},
		"legacy rules are cut": {
			map[string][]string{oldDump: {filter, filter + nat}}, "", oldDump + ".txt", filter + nat, cutTwice + 1,
		},
		"sets are lost": {map[string][]string{nftDump: {withSet + nat}, "ipset": {"", set}}, "", "ipset-save.txt", set, cutTwice + 1},
	} {
		t.Run(name, func(t *testing.T) {
			answers := map[string][]string{
				"nft": {ruleset}, nftDump: {filter + nat}, oldDump: {""},
				"ip6tables-nft-save": {""}, "ip6tables-legacy-save": {""}, "ipset": {""},
			}
			for program, outputs := range tc.differing {
				answers[program] = outputs
			}
			execs := 0
			runner := Remote(func(_ context.Context, argv []string, _ io.Reader, stdout, stderr io.Writer) error {
				outputs := answers[argv[0]]
				if outputs == nil {
					return &ExitError{Status: StatusNotFound}
				}
				execs++
				answers[argv[0]] = outputs[min(1, len(outputs)-1):]
				if argv[0] == nftDump {
					fmt.Fprint(stderr, tc.stderr)
				}
				_, err := fmt.Fprint(stdout, outputs[0])
				return err
			})
			folder := newFolder(t)
			result, err := Read(t.Context(), folder, "w1", Place{Name: "pod", Runner: runner})
			if err != nil || !result.HasRules || execs != tc.execs {
				t.Errorf("%d execs, want %d; %v, %s", execs, tc.execs, err, result.Error)
			}
			wantFile(t, folder, tc.file, tc.content)
		})
	}
}
