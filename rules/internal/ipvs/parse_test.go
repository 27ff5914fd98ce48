package ipvs

import (
	"fmt"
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
		services, problems := Parse(text, packet.Source{})
		var got string
		for _, s := range services {
			got += fmt.Sprintln(s.Protocol, s.Addr, s.Mark, s.Scheduler, len(s.Servers), s.Servers[0].Addr, s.Servers[0].Weight, s.Servers[0].Masquerade)
		}
		if got != "tcp [fd00::1]:80 0 rr 1 [fd01::2]:8080 0 true\n0 invalid AddrPort 7 sh 1 10.1.0.2:0 2 false\n" || len(problems) != 1 {
			t.Errorf("got %s%v", got, problems)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(saved)
	f.Add(listed)
	f.Fuzz(func(t *testing.T, text string) {
		services, _ := Parse(text, packet.Source{})
		for _, s := range services {
			if s.Protocol != 0 && !s.Addr.IsValid() {
				t.Errorf("%q has no address", s.Text)
			}
		}
	})
}
