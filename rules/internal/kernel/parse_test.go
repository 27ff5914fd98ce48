package kernel

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var socketLines = map[string]string{
	`tcp LISTEN 0 4096 *:10256 *:* users:(("kube-proxy",pid=1,fd=8))`:                     "tcp invalid IP 10256  kube-proxy",
	"udp UNCONN 0 0 127.0.0.53%lo:53 0.0.0.0:*":                                           "udp 127.0.0.53 53 lo ",
	"UNCONN 0 0 [fe80::1]%eth0:546 [::]:*":                                                "udp fe80::1 546 eth0 ",
	"LISTEN 0 128 [::]:ssh [::]:*":                                                        "tcp :: 22  ",
	"LISTEN 0 128 [::ffff:127.0.0.1]:80 *:*":                                              "tcp 127.0.0.1 80  ",
	"tcp6 0 0 :::80 :::* LISTEN 12/nginx: master":                                         "tcp invalid IP 80  nginx",
	"udp 0 0 0.0.0.0:8472 0.0.0.0:* -":                                                    "udp 0.0.0.0 8472  ",
	"tcp ESTAB 0 0 10.0.0.1:22 10.0.0.2:40000":                                            "",
	"\t skmem:(r0,rb131072,t0) cubic cwnd:10":                                             "",
	"\t ts sack cubic wscale:7,7 rto:204":                                                 "",
	"LISTEN 0 9 *:22 *:*\n\t cubic cwnd:10":                                               "tcp invalid IP 22  ",
	"p_raw UNCONN 0 0 LLDP:eth0 *\n\tver:0 cpy_thresh:0\n\tbpf filter (12):  0x20 0 0 0,": "",
	"Netid State Recv-Q Send-Q Local Address:Port Peer Address:Port":                      "",
}

func TestSockets(t *testing.T) {
	for line, want := range socketLines {
		sockets, problems := ParseSockets(line, packet.Source{})
		var got string
		for _, s := range sockets {
			got += fmt.Sprintf("%s %s %d %s %s", s.Protocol, s.Addr, s.Port, s.Link, s.Program)
		}
		if got != want || problems != nil {
			t.Errorf("%s: got %q, %v", line, got, problems)
		}
	}
}

func TestListsAllListeners(t *testing.T) {
	for command, want := range map[string]bool{
		"ss.txt": true, "sudo ss -lntup": true, "netstat -an > out": true, "ss --tcp --udp --listening": true,
		"ss -lntp": false, "ss -ntu": false, "ss -4lntu": false, "ss -lntu sport = :80": false, "ss -lntu | grep 80": false,
	} {
		if ListsAllListeners(command, "") != want {
			t.Errorf("%s: want %v", command, want)
		}
	}
	if ListsAllListeners("", "LISTEN 0 128 *:22 *:*") {
		t.Error("a listing of one protocol counts as whole")
	}
}

const (
	sysctls  = "net.ipv4.conf.flannel/1.rp_filter = 2\nnet.ipv4.tcp_rmem = 1 2 3\n/proc/sys/net/ipv4/conf/eth0.5/forwarding:1\njunk"
	features = "Features for flannel.1:\nrx-checksumming: on\n\ttx-checksum-ip-generic: off [fixed]"
	flows    = "*** counters ***\ncpu=0   \tfound=0 invalid=3\n*** entries ***\n" +
		"udp 17 29 src=10.0.0.1 dst=10.0.0.2 sport=5 dport=53 [UNREPLIED] src=10.1.0.2 dst=10.0.0.1 sport=5353 dport=5 mark=0\n" +
		"tcp 6 9 CLOSE src=10.0.0.1 dst=10.0.0.2 sport=5 dport=80\nconntrack v1.4.7 (conntrack-tools): 2 flow entries have been shown."
)

func TestSettings(t *testing.T) {
	settings, problems := ParseSysctls(sysctls, packet.Source{})
	more, none := ParseFeatures(features, packet.Source{})
	var got []string
	for _, s := range append(settings, more...) {
		got = append(got, fmt.Sprint(s.Name, "=", s.Value))
	}
	const want = "net.ipv4.conf.flannel/1.rp_filter=2 net.ipv4.conf.eth0/5.forwarding=1 " +
		"ethtool.flannel/1.rx-checksumming=1 ethtool.flannel/1.tx-checksum-ip-generic=0"
	if strings.Join(got, " ") != want || len(problems) != 1 || problems[0].Line != 4 || none != nil {
		t.Errorf("got %v, %v, %v", got, problems, none)
	}
}

func TestFlows(t *testing.T) {
	got, problems := ParseFlows(flows, packet.Source{})
	const want = "10.0.0.1:5 → 10.0.0.2:53 10.1.0.2:5353 → 10.0.0.1:5"
	if len(got) != 1 || fmt.Sprint(got[0].Original, got[0].Reply) != want || len(problems) != 1 {
		t.Errorf("got %v, %v", got, problems)
	}
}

func FuzzListings(f *testing.F) {
	for line := range socketLines {
		f.Add(line)
	}
	f.Add(sysctls)
	f.Add(features)
	f.Add(flows)
	f.Fuzz(func(_ *testing.T, text string) {
		ParseSockets(text, packet.Source{})
		ParseSysctls(text, packet.Source{})
		ParseFeatures(text, packet.Source{})
		ParseFlows(text, packet.Source{})
	})
}
