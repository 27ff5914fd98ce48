package nft

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// listings are in testdata, each as nft printed it in both forms.
var listings = []string{"syntax", "kube-proxy", "firewalld", "calico"}

func listing(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func parse(text string) ([]*ruleset.Table, []packet.Problem) {
	return new(Parser).Parse(text, packet.Source{File: "f", Line: 1}, false)
}

func mustParse(t testing.TB, text string) []*ruleset.Table {
	t.Helper()
	tables, problems := parse(text)
	if len(problems) > 0 || len(tables) == 0 {
		t.Fatalf("%d tables, and problems %v", len(tables), problems)
	}
	return tables
}

// outline shows tables with the line and handle of each rule, and "?" for a gap.
func outline(tables []*ruleset.Table) string {
	var parts []string
	for _, t := range tables {
		var chains []string
		for c := range t.Chains.All() {
			text := c.Name
			if c.Base != nil {
				text += fmt.Sprintf("(%v %d %s%s)", c.Base.Hook, c.Base.Priority, c.Base.Policy, strings.Join(append([]string{""}, c.Base.Links...), " "))
			}
			for _, r := range c.Rules {
				switch {
				case r.IsGap():
					text += " ?"
				case r.Handle != 0:
					text += fmt.Sprintf(" %d#%d", r.Line, r.Handle)
				default:
					text += fmt.Sprintf(" %d", r.Line)
				}
			}
			chains = append(chains, text)
		}
		for name, s := range t.Sets {
			chains = append(chains, fmt.Sprintf("@%s %d%s", name, len(s.Elements), map[bool]string{true: " ?"}[s.Incomplete != ""]))
		}
		slices.Sort(chains)
		flags := map[bool]string{true: " partial"}[t.Partial] + map[bool]string{true: " dormant"}[t.Dormant]
		parts = append(parts, fmt.Sprintf("%s %s%s [%s]", t.Family, t.Name, flags, strings.Join(chains, "; ")))
	}
	return strings.Join(parts, " ")
}

func TestRecognize(t *testing.T) {
	for text, want := range map[string]bool{
		"table inet filter {\n":                           true,
		"\ufeff# Warning\ntable filter { # handle 1\n":    true,
		"$ sudo nft -j list ruleset\n{\n \"nftables\": [": true,
		"*filter\n:INPUT ACCEPT [0:0]\n":                  false,
		"default via 10.0.0.1 table main\n":               false,
		`{"kind": "List", "nftables": 1}`:                 false,
		"":                                                false,
	} {
		if got := Recognize(text); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestParse(t *testing.T) {
	const (
		chain = `{"chain": {"family": "ip", "table": "t", "name": "%s"}},` + "\n"
		rule  = `{"rule": {"family": "ip", "table": "t", "chain": "%s", "handle": 7, "expr": [{"drop": null}]}}`
		table = `{"nftables": [{"table": {"family": "ip", "name": "t"}},` + "\n"
	)
	for _, c := range []struct{ name, text, want, problem string }{
		{"handles", "table ip t { # handle 1\r\n chain a { # handle 2\r\n comment \"x\"\r\n drop # handle 3\r\n jump {\r\n drop # handle 5\r\n } # handle 4\r\n }\r\n}",
			"ip t [a 4#3 5#4; anonymous 1 6#5]", ""},
		{"one line", "table t { flags dormant; counter c { packets 0 bytes 0 }; chain a { type nat hook output priority dstnat-1; drop; } }",
			"ip t dormant [a(output -101 accept) 1]", ""},
		{"bridge priorities", "table bridge t {\n chain a {\n type filter hook forward priority filter + 10; policy drop;\n }\n}",
			"bridge t [a(forward -190 drop)]", ""},
		{"devices", "table netdev t {\n chain a {\n type filter hook egress devices = { \"a\", b } priority -5; policy accept;\n }\n}",
			"netdev t [a(egress -5 accept a b)]", ""},
		{"bad hook", "table ip t {\n chain a {\n type filter hook sideways priority 0;\n }\n}",
			"ip t partial [a]", `f:3: the hook of chain "a" cannot be read: "sideways" is not understood`},
		{"one chain by its prompt", "$ nft list chain ip t a\ntable ip t {\n chain a {\n }\n}", "ip t partial [a]", ""},
		{"one chain by its jump", "table ip t {\n chain a {\n jump b\n }\n}", "ip t partial [a 3]", ""},
		{"ellipsis", "table ip t {\n chain a {\n drop\n [...]\n drop\n }\n}", "ip t partial [a 3 ? 5]", ""},
		{"ellipsis in a set", "table ip t {\n set s {\n type ipv4_addr\n elements = { 1.1.1.1, ..., * }\n }\n}", "ip t [@s 1 ?]", ""},
		{"cut in a rule", "table ip t {\n chain a {\n drop\n tcp dport 8", "ip t partial [a 3 ?]", `f:4: the listing is cut off in chain "a"`},
		{"cut in a policy", "table ip t {\n chain a {\n type filter hook input priority 0; policy dr",
			"ip t partial [a(input 0 unknown) ?]", `f:3: the listing is cut off in chain "a"`},
		{"cut in a set", "table ip t {\n set s {\n type inet_service\n elements = { 1, 2,\n 3\n chain a {\n drop\n }\n}",
			"ip t partial [@s 2 ?; a 7]", `f:6: the listing is cut off in set "s"`},
		{"cut before another table", "table ip t {\n chain a {\n drop\ntable ip u {\n}", "ip t partial [a 3 ?] ip u []", `f:4: the listing is cut off in chain "a"`},
		{"lost start", " drop\n }\n}\ntable ip t {\n}", "ip t partial []", `f:2: "}" is outside any table, and is not read`},
		{"loop", "table ip t {\n map m {\n type mark : verdict\n elements = { 1 : jump a }\n }\n chain a {\n goto b\n }\n chain b {\n mark vmap @m\n }\n}",
			"ip t [@m 1; a 7; b 10]", `f:10: chains loop: "b" leads back to "a"`},

		{"JSON", table + fmt.Sprintf(chain+rule, "a", "a") + "]}", "ip t [a 3#7]", ""},
		{"JSON of one chain", `{"nftables": [` + fmt.Sprintf(chain+rule, "a", "a") + "]}", "ip t partial [a 2#7]", ""},
		{"JSON that declares a chain again", table + fmt.Sprintf(chain+rule+","+chain+rule, "a", "a", "a", "a") + "]}", "ip t [a 3#7 4#7]", ""},
		{"JSON listed twice", strings.Repeat(table+fmt.Sprintf(chain+rule, "a", "a")+"]}\n", 2), "ip t [a 6#7]", ""},
		{"cut JSON", table + fmt.Sprintf(chain+chain+chain+rule+",\n"+rule, "a", "b", "c", "a", "b") + ",\n{\"rule\": {\"fa",
			"ip t partial [a 5#7; b 6#7 ?; c ?]", "f:7: the JSON is cut off"},
		{"no list", `{"nftables": 1}`, "", "f:1: the JSON is not valid from here on"},
		{"JSON with a garbled flag", strings.Replace(table, `"t"`, `"t", "flags": "t"`, 1) + fmt.Sprintf(chain+rule, "a", "a") + "]}",
			"ip t partial [a ? 3#7]", `f:1: the JSON does not show whether table "t" is dormant; the text listing does`},
		{"JSON of a dormant table", `{"nftables": [{"table": {"family": "ip", "name": "t", "flags": ["dormant"]}}]}`, "ip t dormant []", ""},
		{"JSON with and without devices", table +
			`{"chain": {"family": "ip", "table": "t", "name": "a", "type": "filter", "hook": "ingress", "prio": 0, "dev": ["x", "y"]}},
			{"chain": {"family": "ip", "table": "t", "name": "b", "type": "filter", "hook": "ingress", "prio": 0, "policy": "drop"}}]}`,
			"ip t partial [a(ingress 0 accept x y); b(ingress 0 drop)]", `f:3: the JSON does not show the devices of chain "b"; the text listing does`},
		{"bad JSON", table + `{"chain": {"family": ip}}]}`, "ip t partial []", "f:2: the JSON is not valid from here on"},
		{"deep JSON", table + `{"rule": ` + strings.Repeat("[", 1000), "ip t partial []", "f:2: the JSON nests too deeply, and is not read from here on"},
	} {
		tables, problems := parse(c.text)
		var causes []string
		for _, p := range problems {
			causes = append(causes, p.Error())
		}
		if got, problem := outline(tables), strings.Join(causes, "\n"); got != c.want || problem != c.problem {
			t.Errorf("%s:\n got %s\t%s\nwant %s\t%s", c.name, got, problem, c.want, c.problem)
		}
	}
}

func TestFragmentProvesNoAbsence(t *testing.T) {
	var p Parser
	const text = "table ip t {\n set s {\n type mark\n }\n chain a {\n drop\n }\n}\n"
	fragment, _ := p.Parse(text, packet.Source{Line: 11}, true)
	whole, _ := p.Parse(text, packet.Source{}, false)
	if got, want := outline(append(fragment, whole...)), "ip t partial [@s 0 ?; a ? 16] ip t [@s 0; a 6]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTextAndJSONMeanTheSame(t *testing.T) {
	for _, name := range listings {
		fromText, fromJSON := mustParse(t, listing(t, name+".txt")), mustParse(t, listing(t, name+".json"))
		if len(fromText) != len(fromJSON) {
			t.Fatalf("%s: %d tables against %d", name, len(fromText), len(fromJSON))
		}
		for i, a := range fromText {
			b := fromJSON[i]
			rules, opaque := a.Count()
			if want := map[string]int{"syntax": 6}[a.Name]; rules == 0 || opaque != want || a.Partial || b.Partial || a.Dormant != b.Dormant {
				t.Errorf("%s: %d rules, %d opaque, want %d; or its flags are wrong", a.Name, rules, opaque, want)
			}
			for set, s := range a.Sets {
				if s.Incomplete != "" || !reflect.DeepEqual(s.Elements, b.Sets[set].Elements) {
					t.Errorf("%s: set %s differs or is incomplete: %s", name, set, s.Incomplete)
				}
			}
			for c := range a.Chains.All() {
				compareChains(t, c, b.Chains.Get(c.Name))
			}
		}
	}
}

func compareChains(t *testing.T, a, b *ruleset.Chain) {
	t.Helper()
	if a.Base != nil && b.Base != nil {
		b.Base.Text = a.Base.Text
	}
	if !reflect.DeepEqual(a.Base, b.Base) || len(a.Rules) != len(b.Rules) {
		t.Fatalf("chain %s differs: %+v against %+v", a.Name, a, b)
	}
	for i, r := range a.Rules {
		other := b.Rules[i]
		if !reflect.DeepEqual(r.Statements, other.Statements) || r.Comment != other.Comment || r.Handle != 0 && r.Handle != other.Handle {
			t.Errorf("text: %s\nJSON: %s", r.Text, other.Text)
		}
	}
}

func TestJSONIsShownInNftSyntax(t *testing.T) {
	for expr, want := range map[string]string{
		`{"match": {"op": "!=", "left": {"meta": {"key": "iifname"}}, "right": {"set": ["lo", "cali*"]}}}, {"goto": {"target": "a/b"}}`: `iifname != { "lo", "cali*" } goto a/b`,
		`{"match": {"op": "==", "left": {"ct": {"key": "status"}}, "right": "dnat"}}`:                                                   "ct status == dnat",
		`{"dnat": {"addr": "fd00::1", "port": 80, "flags": ["random", "persistent"]}}`:                                                  "dnat to [fd00::1]:80 random,persistent",
		`{"log": {"prefix": "a\" accept \"b"}}`:                                                                                         `log prefix "a' accept 'b"`,
		`{"xt": null}, {"novelty": 1}`:                                                                                                  `xt ?"novelty"`,
	} {
		table := mustParse(t, `{"nftables": [{"rule": {"family": "ip6", "table": "t", "chain": "c", "expr": [`+expr+"]}}]}")[0]
		if got := table.Chains.Get("c").Rules[0].Text; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// However a listing is cut, a chain shows its first rules unchanged, and then
// a gap if it has lost any.
func TestACutNeverPassesForTheWhole(t *testing.T) {
	for _, name := range []string{"kube-proxy.txt", "kube-proxy.json"} {
		var p Parser
		text := listing(t, name)
		whole, _ := p.Parse(text, packet.Source{}, false)
		for end := 200; end < len(text)-2; end += 37 {
			tables, problems := p.Parse(text[:end], packet.Source{}, false)
			if len(problems) == 0 || len(tables) != 1 || !tables[0].Partial {
				t.Fatalf("%s cut at %d: %d tables, problems %v", name, end, len(tables), problems)
			}
			for c := range tables[0].Chains.All() {
				want, got := whole[0].Chains.Get(c.Name).Rules, c.Rules
				if n := len(got) - 1; n >= 0 && got[n].IsGap() {
					want, got = want[:min(n, len(want))], got[:n]
				}
				if !slices.Equal(got, want) {
					t.Fatalf("%s cut at %d: chain %s differs", name, end, c.Name)
				}
			}
			for set, s := range tables[0].Sets {
				if s.Incomplete == "" && s != whole[0].Sets[set] {
					t.Fatalf("%s cut at %d: set %s differs", name, end, set)
				}
			}
		}
	}
}

func TestHostsShareRulesAndSets(t *testing.T) {
	var (
		p      Parser
		wg     sync.WaitGroup
		tables [2][]*ruleset.Table
	)
	text := listing(t, "kube-proxy.txt")
	for i := range tables {
		wg.Go(func() { tables[i], _ = p.Parse(text, packet.Source{Line: 1 + i}, false) })
	}
	wg.Wait()
	a, b := tables[0][0], tables[1][0]
	x, y := a.Chains.Get("services").Rules[0], b.Chains.Get("services").Rules[0]
	if x.Rule != y.Rule || x.Line+1 != y.Line || a.Sets["service-ips"] != b.Sets["service-ips"] {
		t.Errorf("not shared: %+v and %+v", x, y)
	}
}

func FuzzParse(f *testing.F) {
	text := listing(f, "syntax.txt")
	for line := range strings.Lines(text) {
		f.Add("table inet t {\n chain c {\n" + line + "}\n}\n")
	}
	f.Add(text[:len(text)/4])
	for object := range strings.SplitSeq(listing(f, "syntax.json"), `, {"rule": `) {
		f.Add(`{"nftables": [{"rule": ` + object + "]}")
	}
	f.Fuzz(func(t *testing.T, text string) {
		tables, problems := parse(text)
		for _, p := range problems {
			if p.Line < 1 || p.Cause == "" {
				t.Errorf("problem %q has no line or cause", p)
			}
		}
		for _, table := range tables {
			for c := range table.Chains.All() { // whatever was read can be run
				table, _ := table.Edit("")
				table.Chains.Put(&ruleset.Chain{Name: "in", Base: &ruleset.Base{}, Rules: c.Rules})
				outcome(table, tcp4)
			}
		}
	})
}

// manyServices imitates kube-proxy's table, with three endpoints to a Service.
func manyServices(n int) (text, json string) {
	var elements, chains, jsonElements, jsonChains, jsonRules []string
	const place = `"family": "ip", "table": "t"`
	for i := range n {
		name, ip := fmt.Sprintf("service-ABCDEFGH-default/web-%d/tcp/http", i), fmt.Sprintf("%d.%d", i/256, i%256)
		elements = append(elements, fmt.Sprintf("10.96.%s . tcp . 80 : goto %s", ip, name))
		chains = append(chains, fmt.Sprintf("\tchain %s {\n\t\tip daddr 10.96.%[2]s tcp dport 80 ip saddr != 10.0.0.0/14 jump masq\n"+
			"\t\tmeta l4proto tcp dnat ip to numgen random mod 3 map { 0 : 10.1.%[2]s . 80, 1 : 10.2.%[2]s . 80, 2 : 10.3.%[2]s . 80 }\n\t}\n", name, ip))
		jsonElements = append(jsonElements, fmt.Sprintf(`[{"concat": ["10.96.%s", "tcp", 80]}, {"goto": {"target": %q}}]`, ip, name))
		jsonChains = append(jsonChains, fmt.Sprintf(`{"chain": {%s, "name": %q, "handle": 1}}`, place, name))
		jsonRules = append(jsonRules, fmt.Sprintf(`{"rule": {%s, "chain": %q, "handle": 2, "expr": [
			{"match": {"op": "==", "left": {"payload": {"protocol": "ip", "field": "daddr"}}, "right": "10.96.%s"}},
			{"match": {"op": "==", "left": {"payload": {"protocol": "tcp", "field": "dport"}}, "right": 80}},
			{"match": {"op": "!=", "left": {"payload": {"protocol": "ip", "field": "saddr"}}, "right": {"prefix": {"addr": "10.0.0.0", "len": 14}}}},
			{"jump": {"target": "masq"}}]}}, {"rule": {%[1]s, "chain": %[2]q, "handle": 3, "expr": [
			{"match": {"op": "==", "left": {"meta": {"key": "l4proto"}}, "right": "tcp"}},
			{"dnat": {"family": "ip", "addr": {"map": {"key": {"numgen": {"mode": "random", "mod": 3, "offset": 0}}, "data": {"set": [
			[0, {"concat": ["10.1.%[3]s", 80]}], [1, {"concat": ["10.2.%[3]s", 80]}], [2, {"concat": ["10.3.%[3]s", 80]}]]}}}}}]}}`, place, name, ip))
	}
	text = "table ip t {\n\tmap m {\n\t\ttype ipv4_addr . inet_proto . inet_service : verdict\n\t\telements = { " +
		strings.Join(elements, ",\n\t\t\t     ") + " }\n\t}\n" + strings.Join(chains, "\n") + "}\n"
	json = `{"nftables": [{"map": {` + place + `, "name": "m", "type": ["ipv4_addr", "inet_proto", "inet_service"], "map": "verdict", "elem": [` +
		strings.Join(jsonElements, ", ") + "]}}, " + strings.Join(append(jsonChains, jsonRules...), ", ") + "]}"
	return text, json
}

func BenchmarkParse(b *testing.B) {
	text, json := manyServices(10_000)
	for _, c := range []struct{ name, text string }{{"text", text}, {"JSON", json}} {
		for _, node := range []string{"first", "next"} {
			b.Run(c.name+"/"+node, func(b *testing.B) {
				p := new(Parser)
				if tables, problems := p.Parse(c.text, packet.Source{}, false); len(tables) != 1 || len(problems) > 0 {
					b.Fatal(problems)
				}
				b.SetBytes(int64(len(c.text)))
				b.ReportAllocs()
				for b.Loop() {
					if node == "first" {
						p = new(Parser)
					}
					p.Parse(c.text, packet.Source{}, false)
				}
			})
		}
	}
}
