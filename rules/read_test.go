package rules

import (
	"errors"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var recognized = []struct {
	text, command string
	format        Format
	whole         bool
}{
	{"$ iptables-save\n*filter\n:INPUT ACCEPT [0:0]\nCOMMIT\n", "", "iptables-save", true},
	{"# Warning: iptables-legacy tables present, use iptables-legacy to see them\n-P INPUT DROP\n", "", "iptables-S", false},
	{"Chain INPUT (policy ACCEPT)\n", "", "iptables-L", false},
	{"table ip t {\n}\n", "nft list ruleset", "nft-text", true},
	{"table ip t {\n}\n", "nft list table ip t", "nft-text", false},
	{"create s hash:ip\n", "ipset save s", "ipset-save", false},
	{"Name: s\nType: hash:ip\nMembers:\n", "ipset list", "ipset-list", true},
	{"-A -t 10.0.0.1:80 -s rr\n", "", "ipvsadm-save", true},
	{"1: lo: <LOOPBACK,UP> mtu 65536\n    inet 127.0.0.1/8 scope host lo\n", "ip addr show lo", "ip-addr", false},
	{"1: lo: <LOOPBACK,UP> mtu 65536\n", "", "ip-link", true},
	{"default via 10.0.0.1 dev eth0\n", "ip route show table all", "ip-route", true},
	{"default via 10.0.0.1 dev eth0\n...\n", "", "ip-route", false},
	{"0:\tfrom all lookup local\n", "", "ip-rule", true},
	{"10.0.0.1 dev eth0 lladdr 02:00:00:00:00:01 STALE\n", "", "ip-neigh", true},
	{"02:00:00:00:00:01 dev eth0 self\n", "", "bridge-fdb", true},
	{`[{"dst":"default","dev":"eth0"}]`, "ss.txt", "ip-route-json", true},
	{"net.ipv4.ip_forward = 1\n", "", "sysctl", true},
	{"tcp 0 0 0.0.0.0:22 0.0.0.0:* LISTEN -\n", "netstat -lntp", "netstat", false},
	{"", "iptables-legacy-save.txt", "iptables-save", true},
	{"", "nft-ruleset.txt", "nft-text", true},
	{"", "ipset-save.txt", "ipset-save", true},
	{"", "ipvsadm-save.txt", "ipvsadm-save", true},
	{"\n", "ss.txt", "ss", true},
	{"", "sysctl.txt", "sysctl", false},
	{"", "ip-addr.json", "ip-addr-json", false},
	{"eth0: flags=4163<UP,RUNNING>  mtu 1500\n  inet 10.0.0.2  netmask 255.0.0.0\n", "", "ifconfig", false},
	{"Kernel IP routing table\n0.0.0.0 10.0.0.1 0.0.0.0 UG 0 0 0 eth0\n", "netstat -rn", "route", true},
	{"*** counters ***\ncpu=0 found=0\n", "", "conntrack", true},
	{"[]\n", "ip6-route.json", "ip-route-json", true},
	{"[]\n", "ip-rule.json", "ip-rule-json", false},
	{"[]\n", "bridge-link.json", "bridge-link-json", true},
}

func TestFormatsAreRecognized(t *testing.T) {
	for _, c := range recognized {
		format, _ := Recognize(c.text, c.command)
		d, err := new(Reader).Read(Listing{Text: c.text, Command: c.command})
		if err != nil || format != c.format || d.whole != c.whole {
			t.Errorf("%+v: got %s, %+v, %v", c, format, d, err)
		}
	}
}

func TestUnusableListings(t *testing.T) {
	for _, c := range [][2]string{
		{"", "ingress.txt"}, {"Try iptables -A INPUT -j ACCEPT.", "iptables-save"}, {`[{"dst":`, ""}, {`{"items":[]}`, ""},
	} {
		_, err := new(Reader).Read(Listing{Source: packet.Source{File: "f"}, Text: c[0], Command: c[1]})
		if p, ok := errors.AsType[packet.Problem](err); !ok || p.File != "f" {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range recognized {
		f.Add(c.text, c.command)
	}
	f.Fuzz(func(t *testing.T, text, command string) {
		d, err := new(Reader).Read(Listing{Text: text, Command: command})
		if (d == nil) == (err == nil) {
			t.Fatalf("got %v, %v", d, err)
		}
		if d == nil {
			return
		}
		// The start of a listing is a second copy of it, which differs.
		dumps := []*Dump{d}
		if start, err := new(Reader).Read(Listing{Text: text[:len(text)/2], Command: command}); err == nil {
			dumps = append(dumps, start)
		}
		NewHost(dumps, true)
	})
}
