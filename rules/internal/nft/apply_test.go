package nft

import (
	"strings"
	"testing"
)

const editable = `table inet t {
	set ports {
		type inet_service
		elements = { 22 }
	}
	map services {
		type inet_proto . inet_service : verdict
		elements = { tcp . 81 : accept }
	}
	chain other {
		reject # handle 9
	}
	chain in {
		type filter hook input priority 0; policy drop;
		tcp dport @ports accept # handle 4
		meta l4proto . th dport vmap @services # handle 5
	}
}`

func TestApply(t *testing.T) {
	const rest = "; other 11#9]"
	for _, c := range []struct{ command, outline, outcome string }{
		{"add rule inet t in tcp dport 80 accept", "in(input 0 drop) 15#4 16#5 0" + rest, "accept"},
		{"insert rule inet t in ct state related | new jump other", "in(input 0 drop) 0 15#4 16#5" + rest, "reject"},
		{"add rule inet t in index 0 accept", "15#4 0 16#5" + rest, "accept"},
		{"insert rule inet t in index 1 accept", "15#4 0 16#5" + rest, "accept"},
		{"add rule inet t in position 5 accept", "15#4 16#5 0" + rest, "accept"},
		{"insert rule inet t in handle 5 udp dport {80,81} accept;", "15#4 0 16#5" + rest, "drop"},
		{"delete rule inet t in handle 4", "in(input 0 drop) 16#5" + rest, "drop"},
		{"add element inet t ports { 22, 80 }", "@ports 2;", "accept"},
		{"add element inet t services { tcp . 80 : goto other }", "@services 2;", "reject"},
		{"delete element inet t ports { 22 }", "@ports 0;", "drop"},
		{"delete element inet t services { tcp . 81 }", "@services 0;", "drop"},
		{"delete element inet t services { tcp . 81 : accept }", "@services 0;", "drop"},
		{"chain inet t in { policy accept; }", "in(input 0 accept) 15#4", "accept"},
		{"add chain inet t in { type filter hook input priority filter ; policy accept ; }", "in(input 0 accept) 15#4", "accept"},
		{"flush chain inet t in", "in(input 0 drop)" + rest, "drop"},
		{"flush table inet t", "[@ports 1; @services 1; in(input 0 drop); other]", "drop"},
	} {
		tables := mustParse(t, editable)
		before := outline(tables)
		changed, err := Apply(tables, strings.Fields(c.command))
		if err != nil {
			t.Errorf("%s: %v", c.command, err)
			continue
		}
		if outline(tables) != before || outcome(tables[0], tcp4) != "drop" {
			t.Errorf("%s changed the original", c.command)
		}
		tables[0] = changed
		if got, fate := outline(tables), outcome(changed, tcp4); !strings.Contains(got, c.outline) || !strings.HasPrefix(fate, c.outcome) {
			t.Errorf("%s: got %s and %s", c.command, got, fate)
		}
	}
}

func TestAChangedPolicyHasNoLine(t *testing.T) {
	changed, err := Apply(mustParse(t, editable), []string{"chain", "inet", "t", "in", "{ policy accept; }"})
	if err != nil {
		t.Fatal(err)
	}
	if c := changed.Chains.Get("in"); c.Line != 0 || c.Base.Text != "type filter hook input priority 0; policy accept;" {
		t.Errorf("got line %d and %q", c.Line, c.Base.Text)
	}
}

var refusals = map[string]string{
	"":                          "only these nft commands",
	"delete table inet t":       "only these nft commands",
	"flush table":               "names no table",
	"flush table t":             `there is no table ip "t"`,
	"flush chain inet t x":      `no chain "x"`,
	"flush chain inet t in now": `"now" is not understood`,
	"add rule inet t in":        "the rule is empty",
	"add rule inet t in limit rate 1/second accept":                    "cannot be simulated, because its limit",
	"add rule inet t in accept; flush ruleset":                         "one command at a time",
	"add rule inet t in accept tcp dport 80":                           "after its verdict",
	"add rule inet t in tcp dport @x accept":                           `no set "x"`,
	"add rule inet t in jump x":                                        `no chain "x"`,
	"add rule inet t other jump in":                                    "attached to a hook",
	"add rule inet t other jump other":                                 "chains loop",
	"add rule inet t in index 2 accept":                                "no rule at index 2",
	"delete rule inet t in handle 9":                                   "no rule with handle 9",
	"delete rule inet t in tcp dport 22 accept":                        "only by its handle",
	"add element inet t ports { 1-9 }":                                 "no interval flag",
	"add element inet t ports { 70000 }":                               `"70000" is not understood`,
	"add element inet t services { tcp . 81 : drop }":                  "has that key already",
	"delete element inet t ports { 23 }":                               "no such element",
	"chain inet t other { policy drop; }":                              "has no policy",
	"chain inet t in { policy reject; }":                               "accept or drop",
	"chain inet t in { type nat hook input priority 0; policy drop; }": "cannot change",
}

func TestApplyRefuses(t *testing.T) {
	tables := mustParse(t, editable)
	for command, want := range refusals {
		if _, err := Apply(tables, strings.Fields(command)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", command, err, want)
		}
	}
}

func FuzzApply(f *testing.F) {
	for command := range refusals {
		f.Add(command)
	}
	tables := mustParse(f, editable)
	before := outline(tables)
	f.Fuzz(func(t *testing.T, command string) {
		if changed, err := Apply(tables, []string{command}); err == nil {
			outcome(changed, tcp4)
		}
		if outline(tables) != before {
			t.Error("the original changed")
		}
	})
}
