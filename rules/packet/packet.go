// Package packet holds the words that every layer shares: a packet, the steps
// it takes through a host, and the place in the input that each fact came from.
package packet

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Protocol is an IP protocol number.
type Protocol uint8

// The protocols that a simulated connection, its errors and its tunnels use.
const (
	ICMP   Protocol = 1
	IPIP   Protocol = 4
	TCP    Protocol = 6
	UDP    Protocol = 17
	ICMPv6 Protocol = 58
	SCTP   Protocol = 132
)

var protocolNumbers = map[string]Protocol{
	"ip": 0, "all": 0, "hopopt": 0, "icmp": ICMP, "igmp": 2, "ggp": 3, "ipencap": IPIP, "ipv4": IPIP, "tcp": TCP,
	"egp": 8, "igp": 9, "udp": UDP, "dccp": 33, "ipv6": 41, "ipv6-route": 43, "ipv6-frag": 44, "rsvp": 46, "gre": 47,
	"esp": 50, "ah": 51, "ipv6-icmp": ICMPv6, "icmpv6": ICMPv6, "ipv6-nonxt": 59, "ipv6-opts": 60, "eigrp": 88,
	"ospf": 89, "ipip": 94, "etherip": 97, "pim": 103, "comp": 108, "ipcomp": 108, "vrrp": 112, "l2tp": 115,
	"sctp": SCTP, "mh": 135, "mobility-header": 135, "udplite": 136,
}

// ParseProtocol reads a number, or a name as /etc/protocols has it. Note that
// IP-in-IP is "ipencap" there; "ipip" is protocol 94.
func ParseProtocol(text string) (Protocol, bool) {
	if p, ok := protocolNumbers[strings.ToLower(text)]; ok {
		return p, true
	}
	n, err := strconv.ParseUint(text, 0, 8)
	return Protocol(n), err == nil
}

// String gives the name that iptables and nft accept.
func (p Protocol) String() string {
	switch p {
	case ICMP:
		return "icmp"
	case TCP:
		return "tcp"
	case UDP:
		return "udp"
	case ICMPv6:
		return "icmpv6"
	case SCTP:
		return "sctp"
	}
	return strconv.Itoa(int(p))
}

// HasPorts reports whether the protocol's header starts with two ports.
func (p Protocol) HasPorts() bool { return p == TCP || p == UDP || p == SCTP }

// Flow is the tuple by which conntrack and sockets know a packet.
type Flow struct {
	Protocol Protocol
	Src, Dst netip.AddrPort
}

// Reverse gives the flow of an answer.
func (f Flow) Reverse() Flow { return Flow{f.Protocol, f.Dst, f.Src} }

func (f Flow) String() string {
	if !f.Protocol.HasPorts() {
		return fmt.Sprintf("%s → %s", f.Src.Addr(), f.Dst.Addr())
	}
	return fmt.Sprintf("%s → %s", f.Src, f.Dst)
}

// Kind is a packet's role in its connection.
type Kind uint8

// The kinds of packet. The last three are refusals.
const (
	Request         Kind = iota // SYN, INIT or the first datagram
	Reply                       // SYN-ACK, INIT-ACK or the first answer
	Data                        // any later packet, in either direction
	Reset                       // TCP RST or SCTP ABORT
	PortUnreachable             // ICMP; a client reports "connection refused"
	Unreachable                 // any other ICMP error; "no route to host"
)

func (k Kind) String() string {
	return [...]string{"request", "reply", "data", "reset", "ICMP port-unreachable", "ICMP unreachable"}[k]
}

// IsICMP reports whether packets of this kind are ICMP errors.
func (k Kind) IsICMP() bool { return k >= PortUnreachable }

// IsRefusal reports whether packets of this kind end a connection.
func (k Kind) IsRefusal() bool { return k >= Reset }

// Packet is one packet, as far as rules can tell packets apart.
type Packet struct {
	Flow
	Kind Kind
	Code uint8  // of an ICMP error
	Mark uint32 // never leaves the host
	// Routers counts the hosts that have forwarded it.
	Routers uint8
	// About is the flow that an ICMP error quotes.
	About Flow
}

const (
	// MaxRouters is how often a packet with Linux's usual TTL can be forwarded.
	MaxRouters = 63
	// TimeExceeded is the Code of the one ICMP error that is not of the type
	// "destination unreachable". Its real code is 0.
	TimeExceeded = 0xff
	// BareReset is the Code of a reset without ACK, which answers a packet that has one.
	BareReset = 1
)

// ErrorAbout returns the ICMP error that the destination of a flow sends back.
func ErrorAbout(flow Flow, kind Kind, code uint8) Packet {
	protocol := ICMP
	if flow.Dst.Addr().Is6() {
		protocol = ICMPv6
	}
	if kind == PortUnreachable {
		code = map[Protocol]uint8{ICMP: 3, ICMPv6: 4}[protocol]
	}
	return Packet{Flow: Flow{protocol, netip.AddrPortFrom(flow.Dst.Addr(), 0), netip.AddrPortFrom(flow.Src.Addr(), 0)},
		Kind: kind, Code: code, About: flow}
}
