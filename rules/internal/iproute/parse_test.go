package iproute

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

type parser func(Input) (Network, []packet.Problem)

// spell lists what a network holds, without sources and texts.
func spell(n Network) string {
	var parts []string
	for _, l := range n.Links {
		l.Source = packet.Source{}
		var secondary []bool
		for _, a := range l.Addresses {
			secondary = append(secondary, a.Global, a.Secondary)
		}
		parts = append(parts, fmt.Sprint(l, secondary))
	}
	for _, r := range n.Routes {
		parts = append(parts, fmt.Sprintln(r.Dst, r.Type, r.Table, r.Metric, r.Hops, r.Src, r.MTU, r.Unsupported))
	}
	for _, r := range n.Rules {
		r.Source, r.Text = packet.Source{}, ""
		parts = append(parts, fmt.Sprintf("%+v", r))
	}
	for _, e := range n.Neighbours {
		parts = append(parts, fmt.Sprint(e))
	}
	for _, e := range n.FDB {
		parts = append(parts, fmt.Sprintln(e.MAC, e.Link, e.Master, e.Remote))
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

var listings = []struct {
	readText, readJSON parser
	text, json, want   string
}{
	{ParseRoutes, ParseRoutesJSON, "default via 10.0.0.1 dev eth0 proto dhcp src 10.0.0.2 metric 100 mtu lock 1400",
		`{"dst":"default","gateway":"10.0.0.1","dev":"eth0","protocol":"dhcp","prefsrc":"10.0.0.2","metric":100,"flags":[],"metrics":[{"mtu":1400}]}`,
		"0.0.0.0/0 1 main 100 [{10.0.0.1 eth0 1}] 10.0.0.2 1400"},
	{ParseRoutes, ParseRoutesJSON, "default dev wg0 table 7 pref medium", `{"dst":"default","dev":"wg0","table":"7","pref":"medium"}`, "::/0 1 7"},
	{ParseRoutes, ParseRoutesJSON, "blackhole 10.1.0.0/26 proto bird", `{"type":"blackhole","dst":"10.1.0.0/26"}`, "10.1.0.0/26 6 main 0 []"},
	{ParseRoutes, ParseRoutesJSON, "10.1.0.1 proto bird\n\tnexthop via 10.0.0.1 dev a weight 2\n\tnexthop via inet6 fe80::1 dev b weight 1\n\tnexthop dev c dead",
		`{"dst":"10.1.0.1","nexthops":[{"gateway":"10.0.0.1","dev":"a","weight":2},{"via":{"family":"inet6","host":"fe80::1"},"dev":"b"},{"dev":"c","flags":["dead"]}]}`,
		"10.1.0.1/32 1 main 0 [{10.0.0.1 a 2} {fe80::1 b 1}]"},
	{ParseRoutes, ParseRoutesJSON, "10.1.0.0/16 encap ip id 1 src 0.0.0.0 dst 10.0.0.9 dev t", `{"dst":"10.1.0.0/16","encap":"ip","dev":"t"}`, "0 encap"},
	{ParseRules, ParseRulesJSON, "9:\tnot from 10.0.0.0/8 fwmark 0x80/0xf0 ipproto tcp dport 1-2 lookup 2 suppress_prefixlength 0",
		`{"priority":9,"not":null,"src":"10.0.0.0","srclen":8,"fwmark":"0x80","fwmask":"0xf0","ipproto":"tcp","dport_start":1,"dport_end":2,"table":"2","suppress_prefixlen":0}`,
		"Not:true Src:10.0.0.0/8 Dst:invalid Prefix Mark:128 Mask:240 In: Out: Protocol:tcp SrcPort:[0 0] DstPort:[1 2] Unsupported: Table:2 Goto:0 Fail:0 MinPrefix:1"},
	{ParseRules, ParseRulesJSON, "5: from all to fd00::1 uidrange 0-9 prohibit", `{"priority":5,"src":"all","dst":"fd00::1","uid_start":0,"uid_end":9,"action":"prohibit"}`,
		"Unsupported:uidrange Table: Goto:0 Fail:8"},
	{ParseLinks, ParseLinksJSON, "4: v.1@eth0: <NO-CARRIER,UP> mtu 1450 master br0 state DOWN\n link/ether 02:00:00:00:00:01 promiscuity 0\n" +
		" vxlan id 1 local 10.0.0.2 dev eth0 srcport 0 0 dstport 8472 udpcsum\n bridge_slave hairpin off\n inet 10.1.0.0/32 scope global secondary v.1",
		`{"ifname":"v.1","flags":["NO-CARRIER","UP"],"mtu":1450,"master":"br0","address":"02:00:00:00:00:01","linkinfo":{"info_kind":"vxlan",
		"info_data":{"id":1,"local":"10.0.0.2","link":"eth0","port":8472,"udp_csum":true},"info_slave_data":{"hairpin":false}},
		"addr_info":[{"local":"10.1.0.0","prefixlen":32,"scope":"global","secondary":true}]}`,
		"v.1 vxlan true false false 1450 02:00:00:00:00:01 br0 true [10.1.0.0/32] {1 8472 10.0.0.2 invalid IP eth0 false true}"},
	{ParseLinks, ParseLinksJSON, "eth0@if3  UP  10.0.0.2/24 metric 100 fe80::1/64",
		`{"ifname":"eth0","addr_info":[{"local":"10.0.0.2","prefixlen":24},{"local":"fe80::1","prefixlen":64,"scope":"link"}]}`, "[true false false false]"},
	{ParseLinks, ParseLinksJSON, `1: lo    inet 127.0.0.1/8 scope host lo\  valid_lft forever`,
		`{"ifname":"lo","addr_info":[{"local":"127.0.0.1","prefixlen":8,"scope":"host"}]}`, "lo loopback"},
	{ParseNeighbours, ParseNeighboursJSON, "10.0.0.1 dev eth0 FAILED", `{"dst":"10.0.0.1","dev":"eth0","state":["FAILED"]}`, "{10.0.0.1 eth0 }"},
	{ParseFDB, ParseFDBJSON, "02:00:00:00:00:01 dev v.1 dst 10.0.0.3 self permanent", `{"mac":"02:00:00:00:00:01","ifname":"v.1","dst":"10.0.0.3"}`, "v.1 10.0.0.3"},
}

func TestTextAndJSONAgree(t *testing.T) {
	for _, c := range listings {
		text, problems := c.readText(Input{Text: c.text})
		json, more := c.readJSON(Input{Text: "[" + c.json + "]"})
		if got := spell(text); got != spell(json) || !strings.Contains(got, c.want) || len(problems)+len(more) > 0 {
			t.Errorf("%s:\ntext %s\nJSON %s\nwant %s\n%v %v", c.text, got, spell(json), c.want, problems, more)
		}
	}
}

func TestBrokenJSONKeepsWhatCameBefore(t *testing.T) {
	n, problems := ParseRoutesJSON(Input{Text: "[{\"dst\":\"default\",\"dev\":\"a\"},\n{\"dst\":\"x\"},\n{\"dst\":"})
	if len(n.Routes) != 1 || n.Routes[0].Text != "default dev a" || len(problems) != 2 || problems[0].Line != 3 || problems[1].Line != 2 {
		t.Errorf("got %v, %v", n.Routes, problems)
	}
}

func smallNetwork() Network {
	n, _ := ParseRoutes(Input{Text: "10.0.0.0/24 dev eth0\ndefault via 10.0.0.1 dev eth0"})
	n.Links = []Link{{Name: "eth0"}}
	return n
}

func TestApply(t *testing.T) {
	original := smallNetwork()
	for command, want := range map[string]string{
		"ip route add 10.1.0.0/24 via 10.0.0.9":                      "10.1.0.0/24 1 main 0 [{10.0.0.9 eth0 1}]",
		"ip r replace default via 10.0.0.7 onlink":                   "invalid IP 0 0.0.0.0/0 1 main 0 [{10.0.0.7 eth0 1}]",
		"ip -6 route add default dev eth0":                           "::/0 1 main 1024",
		"ip route del 10.0.0.0/24":                                   "[] 0.0.0.0/0",
		"ip rule add from 10.1.0.1 table 2":                          "Priority:32765 IPv6:false Not:false Src:10.1.0.1/32",
		"ip link set dev eth0 mtu 1400 down":                         "eth0 true false false 1400",
		"bridge link set dev eth0 hairpin off":                       "0 true []",
		"bridge fdb replace 02:00:00:00:00:01 dev eth0 dst 10.0.0.3": "02:00:00:00:00:01 eth0 10.0.0.3",
		"ip route add default via 10.0.0.7":                          "already",
		"ip route add 10.1.0.0/24 via 10.9.9.9":                      "none of the host's networks",
		"ip route add 10.1.0.0/24 dev eth0 quickack 1":               "cannot be simulated",
		"ip route del default via 10.0.0.7":                          "no route",
		"ip rule del table 2":                                        "no rule",
		"ip link set eth9 up":                                        "no link",
		"ip link set eth0 name x":                                    "not supported",
		"ip addr add 10.0.0.3/24 dev eth0":                           "not supported",
	} {
		n, err := original.Apply(strings.Fields(command))
		if got := fmt.Sprint(spell(n), err); !strings.Contains(got, want) || spell(original) != spell(smallNetwork()) {
			t.Errorf("%s: got %s, want %s", command, got, want)
		}
	}
	if n, err := original.Apply(strings.Fields("ip rule del priority 32767")); err != nil || len(n.Rules) != 2 {
		t.Errorf("got %v, %v", n.Rules, err)
	}
}

func FuzzListings(f *testing.F) {
	for _, c := range listings {
		f.Add(c.text)
		f.Add("[" + c.json + "]")
	}
	f.Add("ip route replace default via 10.0.0.7")
	for _, text := range []string{newIfconfig, oldIfconfig, routeTable, netstatWithNames} {
		f.Add(text)
	}
	f.Add("ip link set eth0 mtu 100")
	f.Fuzz(func(t *testing.T, text string) {
		for _, read := range []parser{ParseRoutes, ParseRoutesJSON, ParseRules, ParseRulesJSON, ParseLinks, ParseLinksJSON,
			ParseNeighbours, ParseNeighboursJSON, ParseFDB, ParseFDBJSON, ParseIfconfig, ParseRouteTable} {
			n, _ := read(Input{Text: text})
			for _, r := range n.Routes {
				if !r.Dst.IsValid() {
					t.Errorf("route %q has no destination", r.Text)
				}
			}
		}
		_, _ = smallNetwork().Apply(strings.Fields(text))
	})
}
