package iproute

import (
	"net/netip"
	"strings"
	"testing"
)

const (
	newIfconfig = `eth0: flags=4163<UP,BROADCAST,RUNNING,MULTICAST>  mtu 1450
        inet 10.0.0.2  netmask 255.255.255.0  broadcast 10.0.0.255
        inet6 fe80::1  prefixlen 64  scopeid 0x20<link>
        ether 02:00:00:00:00:0a  txqueuelen 1000  (Ethernet)
        RX packets 1  bytes 60 (60.0 B)

eth0:1: flags=4163<UP,BROADCAST,RUNNING,MULTICAST>  mtu 1450
        inet 10.0.1.2  netmask 255.255.255.255  broadcast 0.0.0.0

docker0: flags=4099<UP,BROADCAST,MULTICAST>  mtu 1500
`
	oldIfconfig = `eth0      Link encap:Ethernet  HWaddr 02:00:00:00:00:0A
          inet addr:10.0.0.2  Bcast:10.0.0.255  Mask:255.255.255.0
          inet6 addr: fe80::1/64 Scope:Link
          UP BROADCAST RUNNING MULTICAST  MTU:1450  Metric:1
          RX packets:1 errors:0 dropped:0 overruns:0 frame:0

eth0:1    Link encap:Ethernet  HWaddr 02:00:00:00:00:0A
          inet addr:10.0.1.2  Bcast:0.0.0.0  Mask:255.255.255.255
          UP BROADCAST RUNNING MULTICAST  MTU:1450  Metric:1

docker0   Link encap:Ethernet
          UP BROADCAST MULTICAST  MTU:1500  Metric:1
`
	routeTable = `Kernel IP routing table
Destination     Gateway         Genmask         Flags Metric Ref    Use Iface
0.0.0.0         10.0.0.1        0.0.0.0         UG    100    0        0 eth0
10.1.0.0        0.0.0.0         255.255.255.192 U     0      0        0 *
10.1.0.9        0.0.0.0         255.255.255.255 UH    0      0        0 cali1
10.2.0.0        -               255.255.0.0     !     0      -        0 -
`
	netstatWithNames = `Kernel IP routing table
Destination     Gateway         Genmask         Flags   MSS Window  irtt Iface
default         worker.lan      0.0.0.0         UG     1400 0          0 eth0
link-local      *               255.255.0.0     U         0 0          0 eth0
Kernel IPv6 routing table
::1/128         ::              U    256 1     0 lo
`
)

func TestNetToolsReadLikeIP(t *testing.T) {
	const links = "2: eth0: <UP> mtu 1450\nlink/ether 02:00:00:00:00:0a\ninet 10.0.0.2/24\ninet6 fe80::1/64\ninet 10.0.1.2/32\n" +
		"3: docker0: <NO-CARRIER,UP> mtu 1500"
	for _, c := range []struct {
		read, readIP parser
		text, ipText string
	}{
		{ParseIfconfig, ParseLinks, newIfconfig, links},
		{ParseIfconfig, ParseLinks, oldIfconfig, links},
		{ParseRouteTable, ParseRoutes, routeTable,
			"default via 10.0.0.1 dev eth0 metric 100\nblackhole 10.1.0.0/26\n10.1.0.9 dev cali1\nunreachable 10.2.0.0/16"},
		{ParseRouteTable, ParseRoutes, netstatWithNames, "default via 10.0.0.3 dev eth0\n169.254.0.0/16 dev eth0"},
	} {
		got, problems := c.read(Input{Text: c.text, HostAddrs: map[string]netip.Addr{"worker": netip.MustParseAddr("10.0.0.3")}})
		want, _ := c.readIP(Input{Text: c.ipText})
		if spell(got) != spell(want) || len(problems) > 0 {
			t.Errorf("%s\ngot  %s\nwant %s\n%v", c.text, spell(got), spell(want), problems)
		}
	}
}

func TestUnknownNamesInRoutes(t *testing.T) {
	n, problems := ParseRouteTable(Input{Text: "default _gateway 0.0.0.0 UG 0 0 0 eth0\nsome-pod 0.0.0.0 255.255.255.255 UH 0 0 0 cali1"})
	if len(n.Routes) != 1 || n.Routes[0].Unsupported == "" {
		t.Errorf("got %+v, want one route that cannot be followed", n.Routes)
	}
	if len(problems) != 1 || problems[0].Line != 2 || !strings.Contains(problems[0].Cause, "-n") {
		t.Errorf("got %v, want advice for line 2", problems)
	}
}
