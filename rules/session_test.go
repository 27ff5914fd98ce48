package rules

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// scripted is a guide that gives the listed answers to chances, then "yes".
type scripted struct {
	answers []bool
	asked   []float64
}

func (g *scripted) Chance(p float64) bool {
	g.asked = append(g.asked, p)
	return len(g.asked) > len(g.answers) || g.answers[len(g.asked)-1]
}
func (*scripted) Guess(int, packet.Doubt) int     { return 0 }
func (*scripted) Assume(string)                   {}
func (*scripted) Lifted(packet.Step) bool         { return false }
func (*scripted) Queue(packet.Step) packet.Action { return packet.Undecided }
func (*scripted) Recording() bool                 { return false }
func (*scripted) Record(packet.Step)              {}

const routerLinks = `2: eth0: <BROADCAST,UP,LOWER_UP> mtu 1500 state UP
    inet 192.168.0.1/24 scope global eth0
3: eth1: <BROADCAST,UP,LOWER_UP> mtu 1500 state UP
    inet 10.0.0.1/24 scope global eth1
`

func routerWith(t *testing.T, guide packet.Guide, listings ...string) *Session {
	t.Helper()
	var reader Reader
	var dumps []*Dump
	for _, text := range append(listings, routerLinks) {
		d, err := reader.Read(Listing{Source: packet.Source{File: "test", Line: 1}, Text: text})
		if err != nil || len(d.Problems) > 0 {
			t.Fatal(err, d)
		}
		dumps = append(dumps, d)
	}
	host, _ := NewHost(dumps, true)
	s := &Session{}
	s.Start(host, guide)
	return s
}

func packetOf(protocol packet.Protocol, src, dst string, kind packet.Kind) packet.Packet {
	return packet.Packet{Flow: packet.Flow{Protocol: protocol, Src: netip.MustParseAddrPort(src), Dst: netip.MustParseAddrPort(dst)}, Kind: kind}
}

func requireLeaves(t *testing.T, fate *Fate, link, flow string) {
	t.Helper()
	if fate.End != Left || fate.Link.Name != link || fate.Packet.String() != flow {
		t.Fatalf("got end %d with %s (%+v), want %s by %s", fate.End, fate.Packet.Flow, fate.Stop, flow, link)
	}
}

const virtualServers = `-A -t 192.168.0.1:80 -s wrr
-a -t 192.168.0.1:80 -r 10.0.0.2:8080 -m -w 3
-a -t 192.168.0.1:80 -r 10.0.0.3:8080 -m -w 1
-a -t 192.168.0.1:80 -r 10.0.0.4:8080 -m -w 0
-A -t 192.168.0.1:81 -s rr
`

func TestIPVSSpreadsByWeightAndSkipsFORWARD(t *testing.T) {
	guide := &scripted{answers: []bool{false}}
	s := routerWith(t, guide, virtualServers, "*filter\n:INPUT ACCEPT [0:0]\n:FORWARD ACCEPT [0:0]\n:OUTPUT ACCEPT [0:0]\n-A FORWARD -i eth0 -j DROP\nCOMMIT\n")
	requireLeaves(t, s.Receive(packetOf(packet.TCP, "192.168.0.9:50000", "192.168.0.1:80", packet.Request), "eth0"), "eth1", "192.168.0.9:50000 → 10.0.0.3:8080")
	requireLeaves(t, s.Receive(packetOf(packet.TCP, "10.0.0.3:8080", "192.168.0.9:50000", packet.Reply), "eth1"), "eth0", "192.168.0.1:80 → 192.168.0.9:50000")
	requireLeaves(t, s.Receive(packetOf(packet.TCP, "192.168.0.9:50000", "192.168.0.1:80", packet.Data), "eth0"), "eth1", "192.168.0.9:50000 → 10.0.0.3:8080")
	if len(guide.asked) != 1 || guide.asked[0] != 0.75 {
		t.Errorf("chances %v, want only 0.75: the server of weight 0 is draining", guide.asked)
	}
}

func TestIPVSWithoutServersRefuses(t *testing.T) {
	s := routerWith(t, &scripted{}, virtualServers)
	if fate := s.Receive(packetOf(packet.TCP, "192.168.0.9:50000", "192.168.0.1:81", packet.Request), "eth0"); fate.Stop.Action != packet.NoRealServer || !fate.Refuses {
		t.Fatalf("got %+v", fate)
	}
	if fate := s.Refuse(); fate.Packet.Kind != packet.PortUnreachable || fate.Packet.Dst.Addr().String() != "192.168.0.9" {
		t.Errorf("got %+v", fate.Packet)
	}
}

func TestSCTPIsTranslatedBothWays(t *testing.T) {
	s := routerWith(t, &scripted{}, strings.Join([]string{"*nat", ":PREROUTING ACCEPT [0:0]", ":POSTROUTING ACCEPT [0:0]",
		"-A PREROUTING -p tcp -j DNAT --to-destination 10.0.0.9", "-A PREROUTING -p sctp -m sctp --dport 30000 -j DNAT --to-destination 10.0.0.2:9",
		"-A POSTROUTING -o eth1 -j MASQUERADE", "COMMIT\n"}, "\n"))
	requireLeaves(t, s.Receive(packetOf(packet.SCTP, "192.168.0.9:50000", "192.168.0.1:30000", packet.Request), "eth0"), "eth1", "10.0.0.1:50000 → 10.0.0.2:9")
	requireLeaves(t, s.Receive(packetOf(packet.SCTP, "10.0.0.2:9", "10.0.0.1:50000", packet.Reply), "eth1"), "eth0", "192.168.0.1:30000 → 192.168.0.9:50000")
}

func TestARefusalGetsTheDialledAddressBack(t *testing.T) {
	s := routerWith(t, &scripted{}, "*nat\n:PREROUTING ACCEPT [0:0]\n-A PREROUTING -j DNAT --to-destination 10.0.0.2\nCOMMIT\n"+
		"*filter\n:FORWARD ACCEPT [0:0]\n-A FORWARD -j REJECT --reject-with icmp-host-prohibited\nCOMMIT\n")
	request := packetOf(packet.UDP, "192.168.0.9:50000", "192.168.0.1:53", packet.Request)
	if fate := s.Receive(request, "eth0"); fate.Stop.Action != packet.Rejected || !fate.Stop.CatchAll || fate.Stop.Source.Line != 7 {
		t.Fatalf("got %+v", fate.Stop)
	}
	if fate := s.Refuse(); fate.End != Left || fate.Packet.About != request.Flow || fate.Packet.Kind != packet.Unreachable {
		t.Errorf("got %+v, want an ICMP error about %s", fate.Packet, request.Flow)
	}
}
