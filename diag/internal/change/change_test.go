package change

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

func TestLineIsReadBackAsItsArguments(t *testing.T) {
	for _, a := range []string{"", "a", "'", `"`, `\`, " ", "$(a)", "`a`", "*", "~", "#", ";", "{a,b}", "!", "é"} {
		for _, b := range []string{"", "'", `\`, "a b"} {
			args := []string{"program", a + b, b + a}
			line, err := Line(args...)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := split(line); err != nil || !cmp.Equal(got, [][]string{args}) {
				t.Errorf("%s is read as %q, %v", line, got, err)
			}
		}
	}
}

func TestLineRefusesWhatCannotBeTyped(t *testing.T) {
	for _, arg := range []string{"a\nb", "a\tb", "\x1b[2J", "\u202e", "\xff", "\u00a0"} {
		if line, err := Line("program", arg); err == nil {
			t.Errorf("%q gives %q", arg, line)
		}
	}
}

func TestSplit(t *testing.T) {
	got, err := split(`a "b c" && d; e\ f # g`)
	if want := [][]string{{"a", "b c"}, {"d"}, {"e f"}}; err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, line := range []string{"", "# a", "a 'b", "a | b", "a || b", "a &", "! a", "a > b", "a $b", `a "$(b)"`, "a `b`",
		"A=1 b", "(a)", "if a; then b; fi"} {
		if got, err := split(line); err == nil {
			t.Errorf("%s is read as %q", line, got)
		}
	}
}

func host(t *testing.T, text string) *rules.Host {
	t.Helper()
	d, err := new(rules.Reader).Read(rules.Listing{Source: packet.Source{File: "dump", Line: 1}, Text: text})
	if err != nil {
		t.Fatal(err)
	}
	h, _ := rules.NewHost([]*rules.Dump{d}, true)
	return h
}

func rulesOf(h *rules.Host) (all []packet.Step) {
	for _, chain := range h.Chains(func(packet.Place) bool { return true }) {
		all = append(all, chain.Rules()...)
	}
	return all
}

func listing(h *rules.Host) (text string) {
	for _, rule := range rulesOf(h) {
		text += rule.Place.Chain + ": " + strings.TrimPrefix(rule.Text, "-A "+rule.Place.Chain+" ") + "\n"
	}
	return text
}

func runLine(h *rules.Host, line string) (*rules.Host, error) {
	commands, err := split(line)
	if err != nil {
		return nil, err
	}
	m := &machine{host: h, node: &cluster.Node{}}
	err = m.run(commands[0])
	if err == nil && m.unknown != "" {
		err = errors.New("unknown: " + m.unknown)
	}
	return m.host, err
}

const (
	withUFW = "*filter\n:ufw-user-input - [0:0]\n:ufw-user-forward - [0:0]\n:ufw-user-output - [0:0]\n" +
		"-A ufw-user-input -p tcp -m tcp --dport 23 -j DROP\nCOMMIT\n"
	withFirewalld = "table inet firewalld {\nchain filter_INPUT_ZONES {\ngoto filter_IN_k8s_nodes\n}\n" +
		"chain filter_IN_k8s_nodes {\n}\nchain filter_IN_k8s_nodes_allow {\n}\n}\n"
	withDirect = "*filter\n:FORWARD_direct - [0:0]\nCOMMIT\n"
)

func TestFirewallCommands(t *testing.T) {
	for _, tc := range []struct{ dump, line, rules, err string }{
		{dump: withUFW, line: "sudo /usr/sbin/ufw allow 80", rules: "--dport 80 -j ACCEPT\nufw-user-input: -p udp"},
		{dump: withUFW, line: "ufw route allow from any to 10.42.0.0/16", rules: "ufw-user-forward: -d 10.42.0.0/16 -j ACCEPT"},
		{dump: withUFW, line: "ufw allow out 8000:9000/udp", rules: "ufw-user-output: -p udp -m udp --dport 8000:9000 -j ACCEPT"},
		{dump: withUFW, line: "ufw prepend allow proto tcp from any port 1:65535 to any port 23",
			rules: "--dport 23 --sport 1:65535 -j ACCEPT\nufw-user-input: -p tcp -m tcp --dport 23 -j DROP"},
		{dump: withUFW, line: "ufw prepend allow 23/tcp", err: "would replace or keep"},
		{dump: withUFW, line: "ufw allow gopher", err: "no port"},
		{dump: withUFW, line: "ufw delete 1", err: "can be simulated"},
		{dump: withUFW, line: "ufw reject 23/tcp", rules: "ufw-user-input: -p tcp -m tcp --dport 23 -j REJECT"},
		{dump: withUFW, line: "ufw allow 23", err: "one rule or two"},
		{dump: withUFW, line: "ufw reject in on eth0", rules: "-j DROP\nufw-user-input: -i eth0 -j REJECT"},
		{dump: withUFW, line: "ufw enable", err: "unknown: "},
		{dump: withDirect, line: "ufw allow 80", err: "no ufw rules"},
		{dump: withFirewalld, line: "firewall-cmd --add-port 8472/udp", rules: "filter_IN_k8s_nodes_allow: udp dport 8472 accept"},
		{dump: withFirewalld, line: `firewall-cmd '--add-rich-rule=rule family="ipv4" source address="10.0.0.0/24" ` +
			`port port="80" protocol="tcp" accept'`,
			rules: "filter_IN_k8s_nodes_allow: ip saddr 10.0.0.0/24 tcp dport 80 accept"},
		{dump: withFirewalld, line: "firewall-cmd --zone=trusted --add-source=10.42.0.0/16",
			rules: "filter_INPUT_ZONES: ip saddr 10.42.0.0/16 accept\nfilter_INPUT_ZONES: goto"},
		{dump: withFirewalld, line: "firewall-cmd --zone=home --add-port=80/tcp", err: `no rules for zone "home"`},
		{dump: withFirewalld, line: "firewall-cmd --permanent --add-port=80/tcp", rules: "goto"},
		{dump: withFirewalld, line: "firewall-cmd --reload", err: "unknown: "},
		{dump: withFirewalld, line: "firewall-cmd --panic-on", err: "can be simulated"},
		{dump: withFirewalld, line: "firewall-cmd --direct --add-rule ipv4 filter FORWARD 0 -j ACCEPT",
			err: "only with the iptables backend"},
		{dump: withDirect, line: "firewall-cmd --direct --add-rule ipv4 filter FORWARD 0 -j ACCEPT", rules: "FORWARD_direct: -j ACCEPT"},
		{dump: withDirect, line: "kubectl delete pod x", err: "of its own"},
	} {
		h, err := runLine(host(t, tc.dump), tc.line)
		if err != nil && (tc.err == "" || !strings.Contains(err.Error(), tc.err)) {
			t.Errorf("%s: %v", tc.line, err)
		} else if err == nil && (tc.err != "" || !strings.Contains(listing(h), tc.rules)) {
			t.Errorf("%s gives:\n%s", tc.line, listing(h))
		}
	}
}

func TestZoneIn(t *testing.T) {
	for text, want := range map[string]string{
		"filter_IN_public": "public", "-A INPUT_ZONES -i eth0 -g IN_k8s_nodes": "k8s_nodes", "IN_my-zone_deny": "my-zone",
		"jump filter_IN_policy_allow-host-ipv6": "", "IN_allow-host-ipv6": "", "FORWARD_IN_ZONES": "", "filter_IN_a;b": "",
		"jump filter_IN_public_to_HOST": "public", "filter_IN_to_lan_to_HOST": "to_lan",
	} {
		if got := ZoneIn(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestAccept(t *testing.T) {
	pods := Traffic{Dst: netip.MustParsePrefix("10.42.0.0/16")}
	at := packet.Place{Backend: packet.IPTablesLegacy, Family: packet.IPv4, Table: "mangle", Chain: "FORWARD", Position: 3}
	const rule = " -d 10.42.0.0/16 -m comment --comment kubectl-nodeport -j ACCEPT"
	if run, undo, _ := Accept(at, pods); run != "iptables-legacy -t mangle -I FORWARD 3"+rule ||
		undo != "iptables-legacy -t mangle -D FORWARD"+rule {
		t.Errorf("got %s and %s", run, undo)
	}

	at = packet.Place{Backend: packet.NFTables, Family: packet.Inet, Table: "own", Chain: "guard", Position: 3}
	run, undo, _ := Accept(at, pods)
	_, otherUndo, _ := Accept(at, Traffic{State: Established})
	tag, found := strings.CutPrefix(run, "nft insert rule inet own guard index 2 ip daddr 10.42.0.0/16 accept comment ")
	if !found || !strings.Contains(undo, `"`+tag+`"`) || strings.Contains(otherUndo, tag) {
		t.Errorf("got %s and %s", run, undo)
	}
	for _, at.Chain = range []string{"a;flush ruleset", "a b", "-f", "$a", "a:b", `"a"`, "a#", ""} {
		if run, _, err := Accept(at, pods); err == nil {
			t.Errorf("got %s", run)
		}
	}
}

func TestDeleteRepeatsOnlyARule(t *testing.T) {
	for rule, safe := range map[string]bool{
		`! -s 10.0.0.0/8 -m comment --comment "it's" -j DROP`:        true,
		"-m statistic --mode random --probability 0.5 -j DROP":       true,
		"-m set --match-set a src -p tcp --tcp-flags SYN SYN -g end": true,

		"--modprobe /bin/x -j DROP": false, "--modp=/bin/x -j DROP": false, "--mod /bin/x": false, "-M /bin/x": false, "-M/bin/x": false,
		"-vM /bin/x": false, "-t raw -j DROP": false, "--tab raw -j DROP": false, "-m ../../x": false, "--match ../../x": false,
		"-j ../../x": false, "-m comment --comment --modprobe=/bin/x": false, "7": false, "-- x": false,
	} {
		step := packet.Step{Place: packet.Place{Backend: packet.IPTablesNFT, Table: "filter", Chain: "INPUT", Position: 1},
			Text: "-A INPUT " + rule}
		if run, _, err := Delete(step); (err == nil) != safe {
			t.Errorf("%s: got %q, %v", rule, run, err)
		}
	}
}

func TestUndosPutDeletedRulesBack(t *testing.T) {
	whole := host(t, "*filter\n:INPUT ACCEPT [0:0]\n"+
		"-A INPUT -i a -j DROP\n-A INPUT -i b -j DROP\n-A INPUT -i c -j DROP\n-A INPUT -i d -j DROP\nCOMMIT\n")
	for _, order := range [][]int{{0, 3}, {3, 0}, {1, 3, 2}, {0, 1, 2, 3}} {
		var fix []report.Command
		for _, i := range order {
			run, undo, _ := Delete(rulesOf(whole)[i])
			fix = append(fix, report.Command{Run: run, Undo: undo})
		}
		Order(fix)
		var lines []string
		for i, c := range fix {
			lines = slices.Insert(lines, i, c.Run, c.Undo)
		}
		h, err := whole, error(nil)
		for _, line := range lines {
			if h, err = runLine(h, line); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
		}
		if listing(h) != listing(whole) {
			t.Errorf("%q leaves:\n%s", lines, listing(h))
		}
	}
}

func TestRestoreRoute(t *testing.T) {
	for old, want := range map[string]string{
		"10.42.0.0/16 via 10.0.0.1 dev eth0":              "ip route del 10.42.1.0/24",
		"10.42.1.0/24 via 10.0.0.1 dev eth0 metric 5":     "ip route del 10.42.1.0/24",
		"10.42.1.0/24 via 10.0.0.1 dev eth0":              "ip route replace 10.42.1.0/24 via 10.0.0.1 dev eth0",
		"10.42.1.0/24 via 10.42.1.0 dev flannel.1 onlink": "ip route replace 10.42.1.0/24 via 10.42.1.0 dev flannel.1 onlink",
		"10.42.1.0/24 dev cni0 scope link src 10.42.1.1":  "ip route replace 10.42.1.0/24 dev cni0 src 10.42.1.1",
		"blackhole 10.42.1.0/24":                          "ip route replace blackhole 10.42.1.0/24",
		"10.42.1.0/24\n\tnexthop via 10.0.0.1 dev eth0 weight 1\n\tnexthop via 10.0.0.2 dev eth0 weight 1": "",
	} {
		if got := RestoreRoute(host(t, "default via 10.0.0.1 dev eth0\n"+old+"\n"), netip.MustParsePrefix("10.42.1.0/24")); got != want {
			t.Errorf("%s: got %q, want %q", old, got, want)
		}
	}
}
