package ruleset

import (
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Expr computes a value from the packet in hand.
type Expr interface {
	// eval answers no if the packet has no such value, which ends the rule
	// however it is negated, and maybe if the value is not known.
	eval(*Run) (Value, truth)
}

type truth uint8

const (
	no truth = iota
	yes
	maybe
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// Field is a property of the packet, its links or its conntrack entry. A field
// implies no protocol or family: a parser puts a Compare for those before it.
type Field uint8

// The fields.
const (
	IPVersion Field = iota // 4 or 6
	SrcAddr
	DstAddr
	Protocol
	SrcPort
	DstPort
	TCPFlags // FIN 1, SYN 2, RST 4, PSH 8, ACK 16, URG 32
	ICMPType // in the numbering of the packet's own family
	ICMPCode
	InLink // the empty name at a hook that has none
	OutLink
	InBridgePort // the empty name unless bridge netfilter knows it
	OutBridgePort
	Mark
	ConnState      // a conntrack.State
	ConnStateOrNAT // iptables' --ctstate: ConnState with StateSNAT and StateDNAT

	// Without a conntrack entry there is none of these.
	ConnMark
	ConnStatus    // a conntrack.Status
	ConnDirection // 0 for the original direction, 1 for a reply
	OriginalSrcAddr
	OriginalDstAddr
	OriginalSrcPort
	OriginalDstPort
	ReplySrcAddr
	ReplyDstAddr
	ReplySrcPort
	ReplyDstPort
)

// The two states that only iptables has.
const (
	StateSNAT conntrack.State = 1 << 7
	StateDNAT conntrack.State = 1 << 8
)

func (f Field) eval(r *Run) (Value, truth) {
	p := &r.Packet
	r.UsedMark = r.UsedMark || f == Mark || f == ConnMark
	switch f {
	case IPVersion:
		if p.Dst.Addr().Is4() {
			return Number(4), yes
		}
		return Number(6), yes
	case SrcAddr:
		r.readSource()
		return Address(p.Src.Addr()), yes
	case DstAddr:
		return Address(p.Dst.Addr()), yes
	case Protocol:
		return Number(p.Protocol), yes
	case SrcPort:
		return Number(p.Src.Port()), truthOf(p.Protocol.HasPorts())
	case DstPort:
		return Number(p.Dst.Port()), truthOf(p.Protocol.HasPorts())
	case TCPFlags:
		if p.Kind == packet.Reset && p.Code == packet.BareReset {
			return Number(0x04), truthOf(p.Protocol == packet.TCP)
		}
		return Number(tcpFlags[p.Kind]), truthOf(p.Protocol == packet.TCP)
	case ICMPType:
		types := [2]uint8{3, 1} // "destination unreachable" in each family
		if p.Code == packet.TimeExceeded {
			types = [2]uint8{11, 3}
		}
		return Number(types[truthOf(p.Protocol == packet.ICMPv6)]), truthOf(p.Kind.IsICMP())
	case ICMPCode:
		if p.Code == packet.TimeExceeded {
			return Value{}, yes
		}
		return Number(p.Code), truthOf(p.Kind.IsICMP())
	case InLink:
		return Name(r.Host.LinkName(r.In)), yes
	case OutLink:
		return Name(r.Host.LinkName(r.Out)), yes
	case InBridgePort:
		return Name(r.InPort), yes
	case OutBridgePort:
		return Name(r.OutPort), yes
	case Mark:
		return Number(p.Mark), yes
	}
	if r.table.Family == packet.Bridge {
		return Value{}, r.unsure(packet.OpaqueRule, "conntrack in a bridge table is not modelled")
	}
	if r.Tracking.Templated {
		return Value{}, r.unsure(packet.OpaqueRule, "kernels differ in what they show of a connection between a CT target and conntrack")
	}
	if f == OriginalSrcAddr || f == ReplyDstAddr {
		r.readSource()
	}
	return f.ofConnection(r.Tracking)
}

var tcpFlags = [packet.Unreachable + 1]uint8{packet.Request: 0x02, packet.Reply: 0x12, packet.Data: 0x18, packet.Reset: 0x14}

func (f Field) ofConnection(t conntrack.Tracking) (Value, truth) {
	e := t.Entry
	if f == ConnState || f == ConnStateOrNAT {
		state := max(t.State, conntrack.Invalid)
		if f == ConnStateOrNAT && e != nil && e.Status&conntrack.SrcNAT != 0 {
			state |= StateSNAT
		}
		if f == ConnStateOrNAT && e != nil && e.Status&conntrack.DstNAT != 0 {
			state |= StateDNAT
		}
		return Number(state), yes
	}
	if e == nil {
		return Value{}, no
	}
	flow := e.Original
	if f >= ReplySrcAddr {
		flow = e.Reply
	}
	switch f {
	case ConnMark:
		return Number(e.Mark), yes
	case ConnStatus:
		return Number(e.Status), yes
	case ConnDirection:
		return Number(truthOf(t.IsReply)), yes
	case OriginalSrcAddr, ReplySrcAddr:
		return Address(flow.Src.Addr()), yes
	case OriginalDstAddr, ReplyDstAddr:
		return Address(flow.Dst.Addr()), yes
	case OriginalSrcPort, ReplySrcPort:
		return Number(flow.Src.Port()), yes
	default:
		return Number(flow.Dst.Port()), yes
	}
}

// Constant is a fixed value.
type Constant Value

func (c Constant) eval(*Run) (Value, truth) { return Value(c), yes }

// Operator combines two values.
type Operator uint8

// The operators. Shifts are of 32-bit values, such as marks.
const (
	And Operator = iota
	Or
	Xor
	ShiftLeft
	ShiftRight
)

// Binary is bitwise arithmetic.
type Binary struct {
	Left  Expr
	Op    Operator
	Right Expr
}

func (b *Binary) eval(r *Run) (Value, truth) {
	x, known := b.Left.eval(r)
	if known != yes {
		return x, known
	}
	y, known := b.Right.eval(r)
	switch b.Op {
	case And:
		return Value{x.Hi & y.Hi, x.Lo & y.Lo}, known
	case Or:
		return Value{x.Hi | y.Hi, x.Lo | y.Lo}, known
	case Xor:
		return Value{x.Hi ^ y.Hi, x.Lo ^ y.Lo}, known
	case ShiftLeft:
		return Number(uint32(x.Lo) << y.Lo), known
	default:
		return Number(uint32(x.Lo) >> y.Lo), known
	}
}

// Random is nft's numgen: one of Modulus numbers from Offset up, all as likely.
// Counting ("inc") spreads connections in the same shares.
type Random struct{ Modulus, Offset uint32 }

const maxModulus = 10000

func (n Random) eval(r *Run) (Value, truth) {
	if n.Modulus > maxModulus {
		return Value{}, r.unsure(packet.TooComplex, "numgen has too many values to follow each")
	}
	return Number(n.Offset + uint32(r.pick(int(n.Modulus)))), yes
}

func (r *Run) pick(n int) int {
	for i := range n - 1 {
		if r.Guide.Chance(1 / float64(n-i)) {
			return i
		}
	}
	return max(n-1, 0)
}

// Mapped is what a map gives for a key: the first part of its data.
type Mapped struct{ Lookup }

func (m *Mapped) eval(r *Run) (Value, truth) {
	e, found := m.find(r)
	if found != yes || e == nil || len(e.Data) == 0 {
		return Value{}, found &^ yes
	}
	return e.Data[0].From, yes
}

// Fib asks the routing table about one of the packet's addresses. It serves
// nft's fib and iptables' addrtype and rpfilter.
type Fib struct {
	Result FibResult
	// OfSource asks about the source address instead of the destination.
	OfSource bool
	// ViaIn and ViaOut confine the question to that link of the packet.
	ViaIn, ViaOut bool
	WithMark      bool
	// AcceptLocal lets FibLink count a route to one of the host's own
	// addresses, which it otherwise does not: rpfilter's --accept-local.
	AcceptLocal bool
	// OfIPTables is set for addrtype and rpfilter, whose IPv6 code differs from nft's.
	OfIPTables bool
	// AnyUnicast has FibType call a local IPv6 address unicast, as addrtype does
	// when that is what it is asked.
	AnyUnicast bool
}

// FibResult is what a Fib gives.
type FibResult uint8

// The results.
const (
	FibType FibResult = iota // an iproute.RouteType
	FibLink                  // the Name of the route's link; zero if there is no such route
)

func (f Fib) eval(r *Run) (Value, truth) {
	r.UsedMark = r.UsedMark || f.WithMark
	v, known := r.Host.Fib(f)
	if !known {
		return v, r.unsure(packet.Unmodelled, "it depends on a routing rule that is not modelled")
	}
	return v, yes
}
