package ipvs

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const (
	saved = `-A -t [fd00::1]:80 -s rr -p 10800
-A -f 7 -s sh
-a -t [fd00::1]:80 -r [fd01::2]:8080 -m -w 0
-a -f 7 -r 10.1.0.2:0 -g -w 2
-a -u 10.0.0.9:53 -r 10.1.0.2:53 -m -w 1`
	listed = `IP Virtual Server version 1.2.1 (size=4096)
Prot LocalAddress:Port Scheduler Flags
  -> RemoteAddress:Port           Forward Weight ActiveConn InActConn
TCP  [fd00::1]:80 rr persistent 10800
  -> [fd01::2]:8080               Masq    0      0          0
FWM  7 sh
  -> 10.1.0.2:0                   Route   2      0          0
UDP  some-host:domain rr`
)

func TestParse(t *testing.T) {
	for _, text := range []string{saved, listed} {
		result := Parse(text, packet.Source{}, nil)
		services, problems := result.Services, result.Problems
		var got string
		for _, s := range services {
			first := s.Servers[0]
			got += fmt.Sprintln(s.Protocol, s.Addr, s.Mark, s.Scheduler, len(s.Servers), first.Addr, first.Weight, first.Masquerade)
		}
		if got != "tcp [fd00::1]:80 0 rr 1 [fd01::2]:8080 0 true\n0 invalid AddrPort 7 sh 1 10.1.0.2:0 2 false\n" || len(problems) != 1 {
			t.Errorf("got %s%v", got, problems)
		}
	}
}

const (
	withNames = `TCP  quay:30300 rr
  -> 10.1.0.8:http                Masq    1      0          0
  -> quay.lan:sun-sr-https        Masq    1      0          0
TCP  quay:31910 rr
TCP  quay:http rr
  -> 10.1.0.8:http                Masq    1      0          0
TCP  10.96.0.1:https rr
  -> stranger:https               Masq    1      0          0
TCP  10.96.0.2:80 rr
  -> quay.internal.example.org:80 Masq    1      0          0`
	statistics = `Prot LocalAddress:Port               Conns   InPkts  OutPkts  InBytes OutBytes
  -> RemoteAddress:Port
TCP  10.0.0.1:80                         3       12        9      12K     4000
  -> 10.1.0.8:80                         3       12        9      12K     4000
TCP  10.0.0.1:81                         0        0        0        0        0
`
)

var hosts = map[string]netip.Addr{"quay": netip.MustParseAddr("10.0.0.1")}

func TestNamesAndStatistics(t *testing.T) {
	const setup = "-A -t 10.0.0.1:80 -s wrr\n-a -t 10.0.0.1:80 -r 10.1.0.8:80 -m -w 1\n"
	for text, want := range map[string]string{
		withNames:          "10.0.0.1:30300 10.1.0.8:80 10.0.0.1:6443; 10.0.0.1:31910; line 5; line 8; line 10; ",
		statistics:         "10.0.0.1:81; only statistics",
		setup + statistics: "10.0.0.1:80 10.1.0.8:80; ",
	} {
		result := Parse(text, packet.Source{}, hosts)
		var got string
		for _, s := range result.Services {
			got += s.Addr.String()
			for _, server := range s.Servers {
				got += " " + server.Addr.String()
			}
			got += "; "
		}
		for _, p := range result.Problems {
			got += fmt.Sprintf("line %d; ", p.Line)
		}
		if result.OnlyStatistics {
			got += "only statistics"
		}
		if got != want {
			t.Errorf("%s\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{saved, listed, withNames, statistics} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		services := Parse(text, packet.Source{}, hosts).Services
		for _, s := range services {
			if s.Protocol != 0 && !s.Addr.IsValid() {
				t.Errorf("%q has no address", s.Text)
			}
		}
	})
}
