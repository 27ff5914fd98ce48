package iptables

import (
	"strings"
	"testing"
)

var ipsetCases = [][3]string{
	{"create s hash:ip family inet timeout 0|add s 10.0.0.1 timeout 0", "src", "yes"},
	{"create s hash:ip family inet|add s 10.0.0.1", "dst", "no"},
	{"create s hash:ip netmask 24|add s 10.0.0.0", "dst", "yes"},
	{"create s hash:ip family inet6|add s ::a00:1", "src", "no"},
	{"create s hash:net|add s 10.0.0.0/8|add s 10.0.0.0/24 nomatch", "src", "no"},
	{`create s hash:net|add s 10.0.0.0/8 comment "nomatch"`, "src", "yes"},
	{"create s hash:ip,port,net|add s 10.0.0.2,tcp:30080,10.0.0.0/8", "dst,dst,src", "yes"},
	{"create s hash:ip,port|add s 10.0.0.2,udp:30080|add s 10.0.0.2,icmp:ping", "dst,dst", "no"},
	{"create s bitmap:port range 0-65535|add s 30080", "dst", "yes"},
	{"create s hash:net,iface|add s 10.0.0.0/8,eth0", "src,src", "yes"},
	{"create m hash:ip|add m 10.0.0.1|create s list:set|add s m", "src", "yes"},
	{"create s hash:mac|add s 00:00:00:00:00:01", "src", "maybe"},
	{"create s hash:ip|add s x.x.x.x", "src", "maybe"},
	{"create s hash:ip|...", "src", "maybe"},
	{"Name: s|Type: hash:ip|Header: family inet|Number of entries: 1|Members:|10.0.0.1 timeout 5", "src", "yes"},
	{"Name: s|Type: hash:ip|Number of entries: 2|Members:|10.0.0.9", "src", "maybe"},
	{"Name: s|Type: hash:ip", "src", "maybe"},
}

func withSets(text string) host {
	h := host{}
	sets, _ := ParseIPSets(Input{Text: strings.ReplaceAll(text, "|", "\n")})
	for _, s := range sets {
		h[s.Name] = s
	}
	return h
}

func TestIPSets(t *testing.T) {
	for _, c := range ipsetCases {
		run := newRun()
		run.Host = withSets(c[0])
		if got := outcome(t, run, "-m set --match-set s "+c[1]); got != c[2] {
			t.Errorf("%s: got %s, want %s", c[0], got, c[2])
		}
	}
}

func TestApplyIPSet(t *testing.T) {
	original := withSets("create s hash:net|add s 10.0.0.0/8")["s"]
	for _, c := range [][3]string{
		{"del", "10.0.0.0/8", "no"}, {"add", "10.0.0.1 nomatch", "no"}, {"add", "10.9.0.0/16", "yes"},
		{"del", "10.9.0.0/16", "error"}, {"add", "::1", "error"}, {"flush", "", "error"},
	} {
		got, run := "error", newRun()
		if edited, err := ApplyIPSet(original, c[0], c[1]); err == nil {
			run.Host = host{"s": edited}
			got = outcome(t, run, "-m set --match-set s src")
		}
		if got != c[2] || len(original.Set.Elements) != 1 {
			t.Errorf("%v: got %s", c, got)
		}
	}
}

func FuzzIPSets(f *testing.F) {
	for _, c := range ipsetCases {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		run := newRun()
		run.Host = withSets(text)
		outcome(t, run, "-m set --match-set s src,dst,src")
	})
}
