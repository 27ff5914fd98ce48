package rules_test

import (
	"fmt"
	"log"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const ipAddr = `2: eth0: <BROADCAST,UP,LOWER_UP> mtu 1500 state UP
    inet 192.168.0.1/24 scope global eth0
3: eth1: <BROADCAST,UP,LOWER_UP> mtu 1500 state UP
    inet 10.0.0.1/24 scope global eth1
`

const iptablesSave = `*nat
:PREROUTING ACCEPT [0:0]
:INPUT ACCEPT [0:0]
:OUTPUT ACCEPT [0:0]
:POSTROUTING ACCEPT [0:0]
-A PREROUTING -p tcp -m tcp --dport 30080 -j DNAT --to-destination 10.0.0.2:80
COMMIT
*filter
:INPUT ACCEPT [0:0]
:FORWARD ACCEPT [0:0]
:OUTPUT ACCEPT [0:0]
-A FORWARD -s 192.168.0.66/32 -j DROP
COMMIT
`

// firstBranch is a guide that takes the first way at every fork, and records nothing.
type firstBranch struct{}

func (firstBranch) Chance(float64) bool             { return true }
func (firstBranch) Guess(int, packet.Doubt) int     { return 0 }
func (firstBranch) Assume(string)                   {}
func (firstBranch) Lifted(packet.Step) bool         { return false }
func (firstBranch) Queue(packet.Step) packet.Action { return packet.Undecided }
func (firstBranch) Recording() bool                 { return false }
func (firstBranch) Record(packet.Step)              {}

// Build a host from two listings, and send it the first packet of two connections.
func Example() {
	var reader rules.Reader
	var dumps []*rules.Dump
	for _, listing := range []rules.Listing{
		{Source: packet.Source{File: "ip-addr.txt", Line: 1}, Text: ipAddr},
		{Source: packet.Source{File: "iptables-save.txt", Line: 1}, Text: iptablesSave},
	} {
		dump, err := reader.Read(listing)
		if err != nil {
			log.Fatal(err)
		}
		dumps = append(dumps, dump)
	}
	host, _ := rules.NewHost(dumps, true)

	for _, client := range []string{"192.168.0.9:50000", "192.168.0.66:50000"} {
		flow := packet.Flow{
			Protocol: packet.TCP,
			Src:      netip.MustParseAddrPort(client),
			Dst:      netip.MustParseAddrPort("192.168.0.1:30080"),
		}
		var session rules.Session
		session.Start(host, firstBranch{})
		fate := session.Receive(packet.Packet{Flow: flow, Kind: packet.Request}, "eth0")
		if fate.End == rules.Left {
			fmt.Println(fate.Packet, "leaves by", fate.Link.Name)
		} else {
			fmt.Printf("%s stops at %s:%d\n", fate.Packet, fate.Stop.Source.File, fate.Stop.Source.Line)
		}
	}
	// Output:
	// 192.168.0.9:50000 → 10.0.0.2:80 leaves by eth1
	// 192.168.0.66:50000 → 10.0.0.2:80 stops at iptables-save.txt:12
}
