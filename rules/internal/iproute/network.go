// Package iproute holds what iproute2 shows of a host: links, addresses,
// routes, policy rules, neighbours and the FDB. It reads them, and looks up
// routes as the kernel does.
package iproute

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Network is what one or more listings show. A list is nil if none showed it.
type Network struct {
	Links      []Link
	Routes     []Listed
	Rules      []Rule
	Neighbours []Neighbour
	FDB        []FDBEntry
}

// Link is a network interface.
type Link struct {
	Name string
	// Kind is as "ip -d" has it: bridge, veth, vxlan, ipip, wireguard, dummy…
	// It is "loopback" for lo, and empty for hardware or if not shown.
	Kind string
	// Down says that the link is switched off or has no carrier.
	Down        bool
	Promiscuous bool
	// FiltersFrames is a bridge's own nf_call_iptables option.
	FiltersFrames bool
	MTU           int
	MAC           string
	// Master is the bridge, bond or VRF that the link belongs to.
	Master string
	// HairpinOff is true only if the listing shows a bridge port so.
	HairpinOff bool
	Addresses  []Address
	// Tunnel is the zero value if the listing has no details.
	Tunnel Tunnel
	// Aliases are the names that the link may really have, if Name is a guess.
	Aliases []string
	Source  packet.Source
}

// Address is one address of a link, with the length of its network.
type Address struct {
	netip.Prefix
	// Global is false for the scopes host and link.
	Global    bool
	Secondary bool
}

// Tunnel is the setup of a VXLAN or IP-in-IP link.
type Tunnel struct {
	VNI  uint32
	Port uint16
	// Local and Remote are the outer addresses, where they are fixed.
	Local, Remote netip.Addr
	// Link is the device that outer packets must leave by, if any.
	Link string
	// External says that eBPF or Open vSwitch supplies all this for each packet.
	External bool
	// Checksummed says that outer packets are shown to carry a UDP checksum.
	Checksummed bool
}

// RouteType is the kernel's RTN_ number, which addrtype and fib compare.
type RouteType uint8

// The route types.
const (
	Unspecified RouteType = iota
	Unicast
	Local
	Broadcast
	Anycast
	Multicast
	Blackhole
	Unreachable
	Prohibit
	Throw
)

// The tables that every host has. Others go by the name or number listed.
const (
	LocalTable   = "local"
	MainTable    = "main"
	DefaultTable = "default"
)

// Route is one route of one table.
type Route struct {
	// Dst is 0.0.0.0/0 or ::/0 for a default route.
	Dst    netip.Prefix
	Type   RouteType
	Table  string
	Metric int
	// Hops has one entry, several for a multipath route, or none for a route
	// that delivers nothing.
	Hops []Hop
	// Src is the preferred source address, if any.
	Src netip.Addr
	MTU int
	// Unsupported names a part that is not modelled, such as "encap" or "nhid".
	Unsupported string
	// Partial says that it is from a listing that lacks other routes of its table.
	Partial bool
	Source  packet.Source
	// Text is the route's line or, for JSON and /proc, what "ip route" would print.
	Text string
}

// Hop is where a route sends packets.
type Hop struct {
	// Gateway is the zero address if the destination is on the link.
	Gateway netip.Addr
	Link    string
	// Weight is at least 1.
	Weight int
}

// Rule is a policy routing rule. A selector's zero value matches everything.
type Rule struct {
	Priority int
	IPv6     bool
	Not      bool
	Src, Dst netip.Prefix
	// The rule matches if the packet's mark & Mask == Mark.
	Mark, Mask       uint32
	In, Out          string
	Protocol         packet.Protocol
	SrcPort, DstPort [2]uint16 // first and last
	// Unsupported names a selector that is not modelled, such as "uidrange".
	Unsupported string

	// The rule looks in Table, or goes to the priority Goto, or fails with
	// Fail: Blackhole, Unreachable or Prohibit. With none of them it is a nop.
	Table string
	Goto  int
	Fail  RouteType
	// MinPrefix is suppress_prefixlength plus one: shorter routes are ignored.
	MinPrefix int

	Source packet.Source
	Text   string
}

// Neighbour is an entry of the ARP or NDP table.
type Neighbour struct {
	Addr netip.Addr
	Link string
	// MAC is empty if resolution failed or is under way.
	MAC string
}

// FDBEntry says which bridge port, or which VXLAN peer, has a MAC address.
type FDBEntry struct {
	MAC    string
	Link   string
	Master string
	// Remote is the outer destination of a VXLAN entry.
	Remote netip.Addr
	Source packet.Source
}
