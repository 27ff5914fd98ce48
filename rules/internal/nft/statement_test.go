package nft

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// world is a host to which every address is local, and a guide that takes the
// last branch of each chance and notes whether it had to guess.
type world struct {
	packet.Guide
	guessed bool
}

func (*world) Fib(f ruleset.Fib) (ruleset.Value, bool) {
	if f.Result == ruleset.FibLink {
		return ruleset.Name("eth0"), true
	}
	return ruleset.Number(iproute.Local), true
}
func (*world) IPSet(string) *ruleset.IPSet     { return nil }
func (*world) GuessesLinkNames() bool          { return false }
func (*world) LinkName(link string) string     { return link }
func (*world) Chance(float64) bool             { return false }
func (w *world) Guess(int, packet.Doubt) int   { w.guessed = true; return 1 }
func (*world) Lifted(packet.Step) bool         { return false }
func (*world) Queue(packet.Step) packet.Action { return packet.Dropped }
func (*world) Recording() bool                 { return false }

func flow(p packet.Protocol, src, dst string) packet.Flow {
	return packet.Flow{Protocol: p, Src: netip.MustParseAddrPort(src), Dst: netip.MustParseAddrPort(dst)}
}

var (
	tcp4 = flow(packet.TCP, "192.0.2.1:40000", "10.0.0.1:80")
	udp4 = flow(packet.UDP, "192.0.2.1:40000", "10.0.0.1:80")
	tcp6 = flow(packet.TCP, "[2001:db8::1]:40000", "[fd00::1]:80")
)

// outcome takes the first packet of a translated connection, with mark 0x4100
// and from cali12, through the chain "in".
func outcome(table *ruleset.Table, f packet.Flow) string {
	w := &world{}
	entry := &conntrack.Entry{Original: f, Reply: f.Reverse(), Status: conntrack.DstNAT | conntrack.Confirmed}
	run := ruleset.Run{Packet: packet.Packet{Flow: f, Mark: 0x4100}, In: "cali12", Host: w, Guide: w, Memory: &ruleset.Memory{},
		Tracking: conntrack.Tracking{State: conntrack.New, Entry: entry}}
	result := run.Evaluate(table, table.Chains.Get("in"))
	text := string(result.Action)
	switch result.Action {
	case packet.DNAT, packet.SNAT:
		text += fmt.Sprintf(" %v %d", result.To.Addr, result.To.Port)
	case packet.Rejected:
		text += fmt.Sprintf(" %v %d %d", result.Reject.With, result.Reject.Code4, result.Reject.Code6)
	}
	if w.guessed {
		return "maybe " + text
	}
	return text
}

func tableWith(t *testing.T, family, rules string) *ruleset.Table {
	t.Helper()
	return mustParse(t, "table "+family+` t {
	set seen {
		type ipv4_addr
		flags dynamic,timeout
	}
	map services {
		type ipv4_addr . inet_proto . inet_service : verdict
		elements = { 10.0.0.1 . tcp . 80 comment "a, b" : goto deny,
			     10.0.0.2 . udp . 80 timeout 1h expires 59m3s : drop }
	}
	chain deny {
		drop
	}
	chain in {
		type filter hook input priority 0; policy accept;
		`+rules+"\n\t}\n}\n")[0]
}

func TestRulesDecideAsInTheKernel(t *testing.T) {
	for _, c := range []struct {
		rule string
		flow packet.Flow
		want string
	}{
		// Implied conditions hold under negation, and inside keys.
		{"tcp dport 80 drop", tcp4, "drop"},
		{"tcp dport 80 drop", udp4, "accept"},
		{"tcp dport != 22 drop", udp4, "accept"},
		{"th dport 80 drop", udp4, "drop"},
		{"ip saddr != 10.0.0.0/8 drop", tcp4, "drop"},
		{"ip saddr != 10.0.0.0/8 drop", tcp6, "accept"},
		{"ip6 daddr fd00::/8 drop", tcp6, "drop"},
		{"ip daddr . tcp dport != { 1.1.1.1 . 1 } drop", udp4, "accept"},
		{"ip daddr . tcp dport != { 1.1.1.1 . 1 } drop", tcp6, "accept"},
		{"ip daddr . tcp dport 10.0.0.1 . 80 drop", tcp4, "drop"},
		{"udp length 8 drop", tcp4, "accept"},
		{"icmp type != echo-request drop", tcp4, "accept"},
		{"meta nfproto ipv6 drop", tcp6, "drop"},
		{"meta nfproto 2 meta protocol ip meta l4proto 6 drop", tcp4, "drop"},

		{"tcp dport < 80 drop", tcp4, "accept"},
		{"tcp dport <= 80 tcp dport ge 80 tcp sport > 39999 drop", tcp4, "drop"},
		{"tcp dport { 22, 70-90 } ip saddr 192.0.2.0-192.0.2.9 drop", tcp4, "drop"},
		{`iifname "cali*" drop`, tcp4, "drop"},
		{`iifname { "cali", "cali\*" } drop`, tcp4, "accept"},
		{`iif "cali12" oifname != "lo" drop`, tcp4, "drop"},
		{"iif 7 drop", tcp4, "maybe drop"},
		{"meta mark 0x00004000/20 drop", tcp4, "drop"},
		{"ip saddr & 0.0.255.255 == 0.0.2.1 drop", tcp4, "drop"},
		{"meta mark set mark and 0xff00 xor 0x101 or 0x2; meta mark 0x4003 drop", tcp4, "drop"},
		{"ct mark set meta mark >> 8; ct mark 0x41 drop", tcp4, "drop"},
		{"meta mark set tcp dport map { 80 : 7 }; mark 7 drop", tcp4, "drop"},

		{"ct state established,new drop", tcp4, "drop"},
		{"ct state related | new drop", tcp4, "accept"},
		{"ct state != new drop", tcp4, "accept"},
		{"ct status dnat drop", tcp4, "drop"},
		{"ct status != dnat drop", tcp4, "drop"},
		{"ct status == dnat drop", tcp4, "accept"},
		{"ct status ! dnat drop", tcp4, "accept"},
		{"ct direction original ct original ip daddr 10.0.0.1 ct reply proto-src 80 drop", tcp4, "drop"},
		{"tcp flags syn,ack drop", tcp4, "drop"},
		{"tcp flags syn / fin,syn,rst,ack drop", tcp4, "drop"},
		{"tcp flags syn,ack / syn,ack drop", tcp4, "accept"},
		{"tcp flags & (fin | syn) != syn drop", tcp4, "accept"},

		{"fib daddr type local fib saddr . iif oif exists drop", tcp4, "drop"},
		{"fib saddr . mark . iif oif 0 drop", tcp4, "accept"},
		{"fib saddr . iif check != missing drop", tcp4, "drop"},
		{"meta pkttype host drop", tcp4, "drop"},
		{"meta pkttype { broadcast, multicast } drop", tcp4, "accept"},
		{"ip frag-off & 0x1fff != 0 drop", tcp4, "accept"},
		{"ip frag-off & 0x4000 != 0 drop", tcp4, "maybe drop"},
		{"rt type != 0 drop", tcp6, "accept"},
		{"exthdr frag missing drop", tcp6, "drop"},

		{"ip daddr . meta l4proto . th dport vmap @services", tcp4, "drop"},
		{"ip daddr . meta l4proto . th dport vmap @services", udp4, "accept"},
		{"tcp dport vmap { * : drop, 1-100 : accept }", tcp4, "accept"},
		{"tcp dport vmap { * : drop, 22: accept }", tcp4, "drop"},
		{"ip saddr @seen drop", tcp4, "accept"},
		{"update @seen { ip saddr timeout 3h }; ip saddr @seen drop", tcp4, "drop"},
		{"add @seen { ip saddr limit rate over 3/second } drop", tcp4, "maybe drop"},
		{"ip saddr @absent drop", tcp4, "maybe drop"},
		{"tcp dport 80 jump {\n ip saddr 1.1.1.1 accept\n drop\n }", tcp4, "drop"},
		{"tcp dport 80 goto {\n return\n }\n drop", tcp4, "accept"},

		{"dnat ip to 10.1.0.1:8080", tcp4, "dnat 10.1.0.1 8080"},
		{"dnat ip to 10.1.0.1:8080", tcp6, "accept"},
		{"dnat to [fd00::2]:8080 persistent", tcp6, "dnat fd00::2 8080"},
		{"dnat ip6 to ::1", tcp6, "dnat ::1 0"},
		{"dnat ip addr . port to numgen random mod 2 map { 0 : 10.1.0.1 . 81, 1 : 10.1.0.2 . 82 }", tcp4, "dnat 10.1.0.2 82"},
		{"dnat ip to tcp dport map { 80 : 10.1.0.1 }:8080", tcp4, "dnat 10.1.0.1 8080"},
		{"dnat ip prefix to ip daddr map { 10.0.0.0/24 : 10.1.0.0/24 }", tcp4, "unknown"},
		{"redirect to :tcp dport map { 80 : 8080 }", tcp4, "dnat invalid IP 8080"},
		{"snat ip to 10.1.0.1 random,persistent", tcp4, "snat 10.1.0.1 0"},
		{"masquerade fully-random", tcp4, "snat invalid IP 0"},
		{"reject", tcp4, "reject ICMP port-unreachable 3 4"},
		{"reject with tcp reset", tcp4, "reject reset 0 0"},
		{"reject with tcp reset", udp4, "accept"},
		{"reject with icmp type host-prohibited", tcp4, "reject ICMP unreachable 10 0"},
		{"reject with icmp port-unreachable", tcp6, "accept"},
		{"reject with icmpx admin-prohibited", tcp6, "reject ICMP unreachable 13 1"},
		{"queue flags bypass to 1-3", tcp4, "drop"},

		{`counter packets 1 bytes 2 log prefix "drop" flags ip options meta nftrace set 1 ct helper set "ftp" drop`, tcp4, "drop"},
		{"flow add @offload", tcp4, "accept"},
		{"flow add @offload drop", tcp4, "maybe drop"},
		{"limit rate 1/second burst 5 packets drop", tcp4, "maybe drop"},
		{"limit rate 1/second tcp dport 22 drop", tcp4, "accept"},
		{"jhash ip saddr mod 2 seed 0x1 == 0 tcp dport 22 drop", tcp4, "accept"},
		{"ipsec in ip saddr 1.1.1.1 drop", tcp4, "maybe drop"},
		{"ip saddr x.x.x.x drop", tcp4, "maybe drop"},
		{"tcp dport 80 tproxy to :50080", tcp4, "unknown"},
		{"tcp dport 22 novelty 1", tcp4, "accept"},
		{"novelty ip saddr 1.1.1.1 drop", tcp4, "unknown"},
		{"tcp dport ...", tcp4, "unknown"},
		{strings.Repeat("(", 1000) + "mark 1 drop", tcp4, "unknown"},
		{"mark" + strings.Repeat(" | 1", 1000) + " == 1 drop", tcp4, "unknown"},

		{`xt match "comment" xt match nfacct drop`, tcp4, "drop"},
		{`xt match "set" drop`, tcp4, "maybe drop"},
		{`xt target "LOG"`, tcp4, "accept"},
		{`xt target "MASQUERADE"`, tcp4, "snat invalid IP 0"},
		{`xt target "DNAT"`, tcp4, "unknown"},
		{"counter packets 0 bytes 0", tcp4, "accept"},
		{"counter packets 0 bytes 0 # handle 4", tcp4, "accept"},
		{"counter packets 0 bytes 0 ", tcp4, "unknown"},
		{"counter packets 0 bytes 0 # xt_DNAT", tcp4, "unknown"},
		{"# match-set a dst counter packets 0 bytes 0 drop", tcp4, "maybe drop"},
		{"# drop", tcp4, "accept"},
	} {
		if got := outcome(tableWith(t, "inet", c.rule), c.flow); got != c.want {
			t.Errorf("%.80q for %v %v: got %q, want %q", c.rule, c.flow.Protocol, c.flow, got, c.want)
		}
	}
}

func TestFramesInABridgeMayBeForOtherHosts(t *testing.T) {
	for rule, want := range map[string]string{
		"meta pkttype host drop":         "maybe drop",
		"meta pkttype broadcast drop":    "accept",
		"meta pkttype != multicast drop": "drop",
		"ether type ip drop":             "drop",
		"ip6 saddr != ::1 drop":          "accept",
	} {
		if got := outcome(tableWith(t, "bridge", rule), tcp4); got != want {
			t.Errorf("%q: got %q, want %q", rule, got, want)
		}
	}
}

func TestALinkMayHaveNoEthernetHeader(t *testing.T) {
	if got := outcome(tableWith(t, "netdev", "ether type ip drop"), tcp4); got != "maybe drop" {
		t.Errorf("got %q, want maybe drop", got)
	}
}

func TestStatements(t *testing.T) {
	drop := ruleset.Verdict{Kind: ruleset.Drop}
	is := func(f ruleset.Field, n int) *ruleset.Compare {
		return &ruleset.Compare{Expr: f, Range: ruleset.Exactly(ruleset.Number(n))}
	}
	for _, c := range []struct {
		rule, comment string
		want          []ruleset.Statement
	}{
		{"meta l4proto tcp ip daddr 0.0.0.1 tcp dport 80", "", []ruleset.Statement{is(ruleset.Protocol, 6), is(ruleset.DstAddr, 1), is(ruleset.DstPort, 80)}},
		{"meta random & 2147483647 < 1073741824 drop", "", []ruleset.Statement{ruleset.Chance(0.5), drop}},
		{`notrack comment "say "hi""`, `say "hi"`, []ruleset.Statement{ruleset.NoTrack{}}},
		{"jump a=b/c:d", "", []ruleset.Statement{ruleset.Verdict{Kind: ruleset.Jump, Chain: "a=b/c:d"}}},
		{`novelty { accept } drop comment "x"`, "x", []ruleset.Statement{ruleset.UnknownAction{Why: `"novelty" is not understood`}, drop}},
		{"xt match set drop", "", []ruleset.Statement{ruleset.UnknownMatch{Why: "nft does not show the parameters of iptables' set", Hidden: true}, drop}},
	} {
		got := compileRule(ruleKey{family: packet.IPv4, text: c.rule})
		if !reflect.DeepEqual(got.Statements, c.want) || got.Comment != c.comment {
			t.Errorf("%q: got %#v and comment %q", c.rule, got.Statements, got.Comment)
		}
	}
}
