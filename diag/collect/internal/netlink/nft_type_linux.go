package netlink

import (
	"bytes"
	"net"
	"net/netip"
)

// datatype says how bytes are spelled.
type datatype struct {
	name  string
	size  int
	spell func([]byte) any
	// flags says that a value is a set of bits, each with its name.
	flags bool
}

func spellAddress(data []byte) any {
	addr, _ := netip.AddrFromSlice(data)
	return addr.String()
}
func spellNumber(data []byte) any { return bigEndian(data) }
func spellHost(data []byte) any   { return hostOrder(data) }

// spellName takes a name without its closing zero as a prefix.
func spellName(data []byte) any {
	name, _, whole := bytes.Cut(data, []byte{0})
	if !whole {
		return string(name) + "*"
	}
	return string(name)
}

func enumeration(name string, size int, names ...string) *datatype {
	return &datatype{name: name, size: size, spell: func(data []byte) any { return nameOf(names, hostOrder(data)) }}
}

func flagSet(name string, size int, names ...string) *datatype {
	return &datatype{name: name, size: size, flags: true, spell: func(data []byte) any {
		set := flagNames(names, hostOrder(data))
		switch len(set) {
		case 0:
			return 0
		case 1:
			return set[0]
		default:
			return set
		}
	}}
}

func flagNames(names []string, value uint64) (set []string) {
	for bit := range uint64(32) {
		if value&(1<<bit) != 0 {
			set = append(set, nameOf(names, bit))
		}
	}
	return set
}

var (
	ipv4Address = &datatype{name: "ipv4_addr", size: 4, spell: spellAddress}
	ipv6Address = &datatype{name: "ipv6_addr", size: 16, spell: spellAddress}
	protocol    = &datatype{name: "inet_proto", size: 1, spell: spellNumber}
	port        = &datatype{name: "inet_service", size: 2, spell: spellNumber}
	icmpType    = &datatype{name: "icmp_type", size: 1, spell: spellNumber}
	icmpv6Type  = &datatype{name: "icmpv6_type", size: 1, spell: spellNumber}
	mark        = &datatype{name: "mark", size: 4, spell: spellHost}
	integer     = &datatype{name: "integer", size: 4, spell: spellHost}
	linkName    = &datatype{name: "ifname", size: 16, spell: spellName}
	linkIndex   = &datatype{name: "iface_index", size: 4, spell: func(data []byte) any {
		if link, err := net.InterfaceByIndex(int(hostOrder(data))); err == nil {
			return link.Name
		}
		return hostOrder(data)
	}}
	boolean     = &datatype{name: "boolean", size: 4, spell: func(data []byte) any { return bigEndian(data) != 0 }}
	ipVersion   = enumeration("nf_proto", 1, []string{2: "ipv4", 10: "ipv6"}...)
	packetType  = enumeration("pkt_type", 1, "host", "broadcast", "multicast", "other")
	direction   = enumeration("ct_dir", 1, "original", "reply")
	addressType = enumeration("fib_addrtype", 4,
		"unspec", "unicast", "local", "broadcast", "anycast", "multicast", "blackhole", "unreachable", "prohibit")
	connState  = flagSet("ct_state", 4, "invalid", "established", "related", "new", "", "", "untracked")
	connStatus = flagSet("ct_status", 4, "expected", "seen-reply", "assured", "confirmed", "snat", "dnat", "", "", "", "dying")
	tcpFlags   = flagSet("tcp_flag", 1, "fin", "syn", "rst", "psh", "ack", "urg", "ecn", "cwr")
)

// numberedTypes are the types of sets, by nft's numbers for them.
var numberedTypes = map[uint64]*datatype{
	2: ipVersion, 7: ipv4Address, 8: ipv6Address, 12: protocol, 13: port, 14: icmpType, 19: mark,
	20: linkIndex, 26: connState, 29: icmpv6Type, 41: linkName,
}

// tuple is the types of a concatenation, or the one type of a plain value.
type tuple []*datatype

// tupleOf reads a set's type, which has six bits for each part. It returns nil
// if one is not known.
func tupleOf(number uint64) (t tuple) {
	for ; number != 0; number >>= 6 {
		if numberedTypes[number&63] == nil {
			return nil
		}
		t = append(tuple{numberedTypes[number&63]}, t...)
	}
	return t
}

func (t tuple) names() (names []string) {
	for _, part := range t {
		names = append(names, part.name)
	}
	return names
}

// padded is the room that a part takes in a concatenation.
func padded(size int) int { return (size + 3) &^ 3 }

// spell returns the value from first to last, or nil if the bytes do not fit.
func (t tuple) spell(first, last []byte) any {
	var parts []any
	at := 0
	for _, part := range t {
		if at+part.size > min(len(first), len(last)) {
			return nil
		}
		low, high := first[at:at+part.size], last[at:at+part.size]
		switch {
		case bytes.Equal(low, high):
			parts = append(parts, part.spell(low))
		case part == ipv4Address || part == ipv6Address || part == port || part == protocol:
			parts = append(parts, object{"range": []any{part.spell(low), part.spell(high)}})
		default: // in a range, other types change their byte order
			return nil
		}
		at += padded(part.size)
	}
	if at != padded(len(first)) {
		return nil
	}
	return concatenation(parts)
}

func concatenation(parts []any) any {
	if len(parts) == 1 {
		return parts[0]
	}
	return object{"concat": parts}
}
