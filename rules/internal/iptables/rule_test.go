package iptables

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// guide takes every chance, and says whether it had to guess.
type guide struct {
	packet.Guide
	chance  float64
	guessed bool
}

func (g *guide) Chance(p float64) bool       { g.chance = p; return true }
func (g *guide) Guess(int, packet.Doubt) int { g.guessed = true; return 0 }
func (*guide) Assume(string)                 {}
func (*guide) Lifted(packet.Step) bool       { return false }
func (*guide) Recording() bool               { return false }

type host map[string]*ruleset.IPSet

func (h host) IPSet(name string) *ruleset.IPSet { return h[name] }
func (host) GuessesLinkNames() bool             { return false }
func (host) LinkName(link string) string        { return link }

// Fib says that the destination is local, and that the source is behind eth1.
func (host) Fib(f ruleset.Fib) (ruleset.Value, bool) {
	switch {
	case f.Result == ruleset.FibType && f.OfSource:
		return ruleset.Number(1), true
	case f.Result == ruleset.FibType:
		return ruleset.Number(2), true
	case f.ViaIn:
		return ruleset.Value{}, true
	}
	return ruleset.Name("eth1"), true
}

// newRun is a SYN from 10.0.0.1:40000 to 10.0.0.2:30080, on eth0, with mark 0x14.
func newRun() *ruleset.Run {
	p := packet.Packet{Mark: 0x14, Flow: packet.Flow{Protocol: packet.TCP,
		Src: netip.MustParseAddrPort("10.0.0.1:40000"), Dst: netip.MustParseAddrPort("10.0.0.2:30080")}}
	return &ruleset.Run{Packet: p, Tracking: new(conntrack.Table).Track(&p), In: "eth0", Host: host{}, Guide: &guide{}, Memory: new(ruleset.Memory)}
}

func evaluate(t *testing.T, run *ruleset.Run, args ...string) ruleset.Result {
	t.Helper()
	result := parse("*filter\n:INPUT ACCEPT\n-A INPUT " + strings.Join(args, "\n-A INPUT ") + "\nCOMMIT\n")
	if len(result.Problems) > 0 {
		t.Fatalf("%s: %v", args, result.Problems)
	}
	return run.Evaluate(result.Tables[0], result.Tables[0].Chains.Get("INPUT"))
}

func outcome(t *testing.T, run *ruleset.Run, match string) string {
	t.Helper()
	dropped := evaluate(t, run, match+" -j DROP").Action == packet.Dropped
	switch {
	case run.Guide.(*guide).guessed:
		return "maybe"
	case dropped:
		return "yes"
	}
	return "no"
}

func TestMatches(t *testing.T) {
	for want, list := range map[string][]string{
		"yes": {
			"", "-s 10.0.0.0/8 ! -d 10.0.0.1", "-s 10.9.9.1/255.0.0.255", "-s ! 10.0.0.9", "-i eth+", "-o +", "! -o eth0", "-p 6", "-p all", "! -f",
			"-p tcp --dport 30000:32767 --sport 1024: --syn", "-p tcp -m tcp ! --dport ssh", "-p tcp --tcp-flags ALL SYN",
			"-p tcp -m multiport --ports 1,40000", "-p tcp -m multiport ! --dports 1,40000", "-m iprange --dst-range 10.0.0.2-10.0.0.9",
			"-m mark --mark 0x4/0xf", "-m connmark ! --mark 1", "-m state --state NEW,INVALID", "-m conntrack ! --ctstate DNAT",
			"-m conntrack --ctproto tcp --ctorigdstport 30080 --ctrepldst 10.0.0.1 --ctdir ORIGINAL ! --ctstatus CONFIRMED",
			"-m addrtype --dst-type BROADCAST,LOCAL ! --src-type LOCAL", "-m rpfilter --loose", "-m rpfilter --invert",
			"-m physdev ! --physdev-is-bridged", "-m physdev ! --physdev-out veth0", "-m pkttype --pkt-type unicast",
			"-m recent --set", "-m recent --set -m recent --rcheck", "-m recent ! --rcheck", "-m nfacct --nfacct-name x",
			`-m comment --comment "-j \"ACCEPT\"" -c 1 2`,
		},
		"no": {
			"! -s 0.0.0.0/0", "-i eth", "! -p tcp", "-f", "-p udp ! --dport 1", "-p tcp ! --syn", "-p tcp -m multiport ! --ports 30080",
			"-p icmp --icmp-type any", "-m mark --mark 0x4", "-m conntrack --ctstate INVALID,NEW --ctorigdstport 1", "-m rpfilter",
			"-m physdev --physdev-in +", "-m physdev --physdev-is-bridged", "-m pkttype --pkt-type multicast", "-m rt ! --rt-type 0",
			"-m recent --set -m recent --rcheck --hitcount 2", "-m limit --limit 1/s -p udp", "-s x.x.x.x -p udp",
		},
		"maybe": {
			"-m limit --limit 1/s", "-m mac --mac-source XX:XX:XX:XX:XX:XX", "-m future ! --a b c --d", "-p tcp -m tcp --tcp-option 4",
			"-s x.x.x.x/32", "-d 10.0.xx.xx", "-s <public ip>/32", "-i <redacted>", "-p tcp --dport XXXX", "-m set --match-set absent src",
			`-m string --string "-j" --algo bm`,
		},
	} {
		for _, match := range list {
			if got := outcome(t, newRun(), match); got != want {
				t.Errorf("%q: got %s, want %s", match, got, want)
			}
		}
	}
}

func TestMatchesWithoutConntrackEntry(t *testing.T) {
	for match, want := range map[string]string{
		"-m conntrack --ctstate INVALID --ctorigdstport 1": "yes",
		"-m conntrack ! --ctstate NEW --ctproto udp":       "yes",
		"-m conntrack ! --ctorigdstport 1":                 "no",
		"-m connmark ! --mark 1":                           "no",
	} {
		run := newRun()
		if run.Tracking = (conntrack.Tracking{}); outcome(t, run, match) != want {
			t.Errorf("%q: want %s", match, want)
		}
	}
}

func TestPhysdevOfRoutedPacket(t *testing.T) {
	for match, want := range map[string]string{
		"--physdev-in veth+": "yes", "! --physdev-is-bridged": "yes", "--physdev-is-out": "no", "! --physdev-out veth9": "no",
	} {
		run := newRun()
		if run.InPort = "veth0"; outcome(t, run, "-m physdev "+match) != want {
			t.Errorf("%q: want %s", match, want)
		}
	}
}

func TestStatistic(t *testing.T) {
	for options, want := range map[string]float64{"random --probability 0.25": 0.25, "random ! --probability 0.25": 0.75, "nth --every 8 --packet 0": 0.125} {
		run := newRun()
		if evaluate(t, run, "-m statistic --mode "+options); run.Guide.(*guide).chance != want {
			t.Errorf("%s: got %v, want %v", options, run.Guide.(*guide).chance, want)
		}
	}
}

func TestMarks(t *testing.T) {
	for target, want := range map[string][2]uint32{
		"MARK --set-mark 1": {1, 0x300}, "MARK --set-mark 0x5/0x10": {0x5, 0x300}, "MARK --set-xmark 0x5/0x10": {0x1, 0x300},
		"MARK --or-mark 0x5": {0x15, 0x300}, "MARK --and-mark 0xf": {0x4, 0x300}, "MARK --xor-mark 0x5": {0x11, 0x300},
		"CONNMARK --save-mark": {0x14, 0x14}, "CONNMARK --save-mark --nfmask 0xf --ctmask 0x100": {0x14, 0x204},
		"CONNMARK --restore-mark --mask 0x1f0": {0x104, 0x300}, "LOG --log-prefix -j": {0x14, 0x300},
	} {
		run := newRun()
		evaluate(t, run, "-j CONNMARK --set-mark 0x300", "-j "+target)
		if got := [2]uint32{run.Packet.Mark, run.Tracking.Entry.Mark}; got != want {
			t.Errorf("%s: got %#x, want %#x", target, got, want)
		}
	}
}

func TestTargets(t *testing.T) {
	nat := func(action packet.Action, kind ruleset.NATKind, addr string, port uint16) ruleset.Result {
		a, _ := netip.ParseAddr(addr)
		return ruleset.Result{Action: action, To: ruleset.Translation{Kind: kind, Addr: a, Port: port}}
	}
	for target, want := range map[string]ruleset.Result{
		"DNAT --to-destination 10.1.0.1:80":         nat(packet.DNAT, ruleset.DNAT, "10.1.0.1", 80),
		"DNAT --to :80 --persistent":                nat(packet.DNAT, ruleset.DNAT, "", 80),
		"REDIRECT --to-ports 15001":                 nat(packet.DNAT, ruleset.Redirect, "", 15001),
		"SNAT --to-source 10.1.0.1":                 nat(packet.SNAT, ruleset.SNAT, "10.1.0.1", 0),
		"MASQUERADE --random-fully":                 {Action: packet.SNAT, To: ruleset.Translation{Kind: ruleset.Masquerade, Random: true}},
		"REJECT":                                    {Action: packet.Rejected, Reject: ruleset.Reject{With: packet.PortUnreachable}},
		"REJECT --reject-with tcp-reset":            {Action: packet.Rejected, Reject: ruleset.Reject{With: packet.Reset}},
		"REJECT --reject-with icmp-host-prohibited": {Action: packet.Rejected, Reject: unreachable(10, 0)},
		"CT --helper ftp":                           {Action: packet.Accepted},
		"CT --zone 1":                               {Action: packet.Undecided},
		"TPROXY --on-port 1":                        {Action: packet.Undecided},
		"DNAT --to-destination x.x.x.x:80":          {Action: packet.Undecided},
	} {
		if got := evaluate(t, newRun(), "-j "+target); got != want {
			t.Errorf("%s: got %+v, want %+v", target, got, want)
		}
	}
}

// A filter chain that is not shown is guessed at. Elsewhere it could also translate or mark the packet.
func TestJumpToAChainThatIsNotShown(t *testing.T) {
	run := newRun()
	got := evaluate(t, run, "-j ELSEWHERE", "-j DROP")
	if got.Action != packet.Dropped || !run.Guide.(*guide).guessed {
		t.Errorf("in filter: got %+v, want a guess that the chain returns, and the next rule's drop", got)
	}
	nat := parse("*nat\n:PREROUTING ACCEPT\n-A PREROUTING -j ELSEWHERE\nCOMMIT\n").Tables[0]
	if got := newRun().Evaluate(nat, nat.Chains.Get("PREROUTING")); got.Action != packet.Undecided {
		t.Errorf("in nat: got %+v, want it undecided", got)
	}
}

func TestSplitNATTarget(t *testing.T) {
	for text, want := range map[string][2]string{
		"[fd00::1]:80": {"fd00::1", "80"}, "fd00::1": {"fd00::1", ""}, "[fd00::1]-[fd00::2]:1-2": {"fd00::1-fd00::2", "1-2"},
	} {
		if addrs, ports := splitNATTarget(text); [2]string{addrs, ports} != want {
			t.Errorf("%s: got %s and %s", text, addrs, ports)
		}
	}
}

func TestUnreadableRules(t *testing.T) {
	for _, args := range []string{
		"-s 10.0.0.999", "-s 10.0.0.0/33", "-p tcp --dport 70000", "-j", "!", "--dport 80", `-m comment --comment "open`, "stray",
		"-j ACCEPT -j DROP", "-s ::1 -d 10.0.0.1", "-m state --state OLD", "-j DNAT", "-m statistic --mode nth --every 0",
	} {
		result := parse("*filter\n:INPUT ACCEPT\n-A INPUT " + args + "\nCOMMIT\n")
		if rules, opaque := result.Tables[0].Count(); len(result.Problems) != 1 || result.Problems[0].Line != 3 || rules != 1 || opaque != 1 {
			t.Errorf("%q: %d rules, %d opaque, problems %v", args, rules, opaque, result.Problems)
		}
	}
}
