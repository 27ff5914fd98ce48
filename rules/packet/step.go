package packet

import (
	"net/netip"
	"strconv"
)

// Source is a place in the input. The zero Source marks a fact that was
// assumed or added by a command; Line is 0 where a file has no useful lines.
type Source struct {
	File string
	Line int
}

func (s Source) String() string {
	if s.Line == 0 {
		return s.File
	}
	return s.File + ":" + strconv.Itoa(s.Line)
}

// Problem is a part of the input that could not be read.
type Problem struct {
	Source
	Cause string
}

func (p Problem) Error() string { return p.String() + ": " + p.Cause }

// Backend is the kernel interface that holds a table, named by its tool.
type Backend string

// The backends. All that a host has run side by side.
const (
	IPTables       Backend = "iptables" // one of the next two; the dump does not say which
	IPTablesLegacy Backend = "iptables-legacy"
	IPTablesNFT    Backend = "iptables-nft"
	NFTables       Backend = "nftables"
)

// Family is a table's address family, as nft spells it.
type Family string

// The families.
const (
	IPv4   Family = "ip"
	IPv6   Family = "ip6"
	Inet   Family = "inet"
	Bridge Family = "bridge"
	Netdev Family = "netdev"
	ARP    Family = "arp"
)

// Hook is a point at which the kernel hands a packet to netfilter.
type Hook uint8

// The hooks.
const (
	Prerouting Hook = iota
	Input
	Forward
	Output
	Postrouting
	Ingress
	Egress
)

func (h Hook) String() string {
	return [...]string{"prerouting", "input", "forward", "output", "postrouting", "ingress", "egress"}[h]
}

// Action is what a step did to the packet.
type Action string

// What rules do.
const (
	Jumped    Action = "jump"
	Returned  Action = "return"
	Marked    Action = "mark"
	Untracked Action = "notrack"
	Accepted  Action = "accept"
	Dropped   Action = "drop"
	Rejected  Action = "reject"
	DNAT      Action = "dnat" // also by IPVS
	SNAT      Action = "snat"
	Undecided Action = "unknown"
)

// How the rest of the kernel stops a packet.
const (
	NoRoute       Action = "no-route"
	ForwardingOff Action = "forwarding-off"
	Looped        Action = "looped" // passed back and forth until its TTL ran out
	ReversePath   Action = "reverse-path"
	Martian       Action = "martian" // a loopback or own address where none may be
	HairpinOff    Action = "hairpin-off"
	LinkDown      Action = "link-down"
	NoRealServer  Action = "no-real-server" // an IPVS service with nothing behind it
	PortClosed    Action = "port-closed"
	NoNeighbour   Action = "no-neighbour"
)

// Place locates a rule among a host's tables.
type Place struct {
	Backend Backend
	Family  Family
	Table   string
	Chain   string
	// Position counts from 1. It is 0 for the chain's policy.
	Position int
	// Assumed says that the table stands in for rules that are not in the input.
	Assumed bool
	// Handle is nft's number for the rule, or 0 if the dump has none.
	Handle int
}

// Step is one thing that happened to a packet on a host.
type Step struct {
	Action Action
	Hook   Hook
	// Place is zero unless a rule or a policy acted.
	Place Place
	// Entered is the rule of the base chain that led here, or Place itself.
	Entered Place
	// CatchAll says that this rule, and each jump on the way, has no condition.
	CatchAll bool
	Source   Source
	// Text is the rule, route or setting as the input has it.
	Text string
	// Packet is the packet after the step; In and Out are its links.
	Packet  Packet
	In, Out string
}

// DoubtKind says why something could not be decided.
type DoubtKind uint8

// The kinds of doubt.
const (
	OpaqueRule   DoubtKind = iota // a match or target that is not modelled
	MissingRules                  // a chain, set or run of rules that is not shown
	ChainOrder                    // two NAT chains of one priority
	LinkName                      // a link whose name is not in the input
	Sockets                       // whether anything listens
	Unmodelled                    // a tunnel, route or data plane that is not modelled
	Outside                       // what a machine outside the cluster does
	TooComplex                    // past a limit on depth or branches
)

// Doubt is a question that the input leaves open.
type Doubt struct {
	Kind DoubtKind
	Why  string
	Step Step
	// MayStop says that, beside the ways of a guess, the packet may be stopped right
	// there. So only a failure that all the ways share is certain.
	MayStop bool
}

// Guide settles what a host's state does not, and hears what happens. A host
// is deterministic given its guide's answers, so a caller sees every branch by
// sending the same packets again and answering differently.
type Guide interface {
	// Chance reports whether an event of this probability happens.
	Chance(probability float64) bool
	// Guess picks one of n possibilities whose odds are unknown.
	Guess(n int, doubt Doubt) int
	// Assume notes what was taken for granted.
	Assume(assumption string)
	// Lifted reports whether to pass an obstacle as if it were not there.
	Lifted(obstacle Step) bool
	// Queue gives the verdict of the program that a rule hands the packet to:
	// Accepted, Dropped or Undecided.
	Queue(rule Step) Action
	// Recording reports whether Record wants steps; they cost time to make.
	Recording() bool
	Record(Step)
}

// Shortcut is a Guide that may know how a connection goes on after its DNAT.
type Shortcut interface {
	// Knows is offered a first packet, its links, and the ways in which it is
	// about to be translated. If it reports true, the host goes no further.
	// Otherwise it asks a Chance for each branch but the last, until one is taken.
	Knows(p *Packet, in, out string, branches []Branch) bool
}

// Branch is one way to translate a destination, and the marks that it leaves.
type Branch struct {
	Share float64
	Addr  netip.Addr
	// Port is 0 if it stays as it is.
	Port           uint16
	Mark, ConnMark uint32
	// ByIPVS says that IPVS translates, and not a NAT rule.
	ByIPVS bool
}
