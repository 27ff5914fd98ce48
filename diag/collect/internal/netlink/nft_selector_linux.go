package netlink

import (
	"bytes"
	"net"
	"slices"

	"golang.org/x/sys/unix"
)

// span is some bytes of one of a packet's headers.
type span struct{ base, offset, size uint64 }

type field struct {
	header, name string
	typ          *datatype
}

// fieldAt returns the field that starts there, given what the rule has matched.
func (t *translation) fieldAt(base, offset uint64) field {
	var fields map[uint64]field
	network := base == unix.NFT_PAYLOAD_NETWORK_HEADER
	switch {
	case network && t.ipVersion == unix.NFPROTO_IPV4:
		fields = map[uint64]field{9: {"ip", "protocol", protocol}, 12: {"ip", "saddr", ipv4Address}, 16: {"ip", "daddr", ipv4Address}}
	case network && t.ipVersion == unix.NFPROTO_IPV6:
		fields = map[uint64]field{6: {"ip6", "nexthdr", protocol}, 8: {"ip6", "saddr", ipv6Address}, 24: {"ip6", "daddr", ipv6Address}}
	case base != unix.NFT_PAYLOAD_TRANSPORT_HEADER:
	case t.protocol == unix.IPPROTO_ICMP:
		fields = map[uint64]field{0: {"icmp", "type", icmpType}}
	case t.protocol == unix.IPPROTO_ICMPV6:
		fields = map[uint64]field{0: {"icmpv6", "type", icmpv6Type}}
	case t.protocol == unix.IPPROTO_TCP && offset == 13:
		return field{"tcp", "flags", tcpFlags}
	default:
		fields = map[uint64]field{0: {"th", "sport", port}, 2: {"th", "dport", port}}
	}
	return fields[offset]
}

func (f field) selector() object {
	return object{"payload": object{"protocol": f.header, "field": f.name}}
}

func (t *translation) payload(a attributes) bool {
	s := span{a.number(unix.NFTA_PAYLOAD_BASE), a.number(unix.NFTA_PAYLOAD_OFFSET), a.number(unix.NFTA_PAYLOAD_LEN)}
	f := t.fieldAt(s.base, s.offset)
	if f.typ != nil && uint64(f.typ.size) != s.size {
		t.registers[index(a.number(unix.NFTA_PAYLOAD_DREG))] = register{header: &s}
		return true
	}
	return t.load(a.number(unix.NFTA_PAYLOAD_DREG), f.selector(), f.typ)
}

// compareHeader undoes two savings of nft's: it compares neighbouring fields at
// once, and of a network only the bytes that count.
func (t *translation) compareHeader(s span, op string, data []byte) bool {
	for len(data) > 0 {
		f := t.fieldAt(s.base, s.offset)
		switch {
		case f.typ == nil || !slices.Contains([]string{"==", "!="}, op):
			return false
		case op == "!=" && len(data) > f.typ.size: // it cannot be split into a match for each field
			return false
		case len(data) < f.typ.size:
			rest := make([]byte, f.typ.size-len(data))
			value := append(bytes.Clone(data), rest...)
			mask := append(bytes.Repeat([]byte{0xff}, len(data)), rest...)
			return f.typ != port && t.match(f.selector(), op, prefix(value, mask))
		}
		t.match(f.selector(), op, f.typ.spell(data[:f.typ.size]))
		data, s.offset = data[f.typ.size:], s.offset+uint64(f.typ.size)
	}
	return true
}

// prefix returns nil if the mask is not a network's.
func prefix(address, mask []byte) any {
	ones, size := net.IPMask(mask).Size()
	if size == 0 || !bytes.Equal(net.IP(address).Mask(mask), address) {
		return nil
	}
	return object{"prefix": object{"addr": spellAddress(address), "len": ones}}
}

type key struct {
	name string
	typ  *datatype
}

var metaKeys = map[uint64]key{
	unix.NFT_META_MARK: {"mark", mark}, unix.NFT_META_NFPROTO: {"nfproto", ipVersion}, unix.NFT_META_L4PROTO: {"l4proto", protocol},
	unix.NFT_META_IIFNAME: {"iifname", linkName}, unix.NFT_META_OIFNAME: {"oifname", linkName},
	unix.NFT_META_IIF: {"iif", linkIndex}, unix.NFT_META_OIF: {"oif", linkIndex}, unix.NFT_META_PKTTYPE: {"pkttype", packetType},
}

var conntrackKeys = map[uint64]key{
	unix.NFT_CT_STATE: {"state", connState}, unix.NFT_CT_STATUS: {"status", connStatus}, unix.NFT_CT_MARK: {"mark", mark},
	unix.NFT_CT_DIRECTION: {"direction", direction}, unix.NFT_CT_PROTO_SRC: {"proto-src", port}, unix.NFT_CT_PROTO_DST: {"proto-dst", port},
	unix.NFT_CT_SRC_IP: {"ip saddr", ipv4Address}, unix.NFT_CT_DST_IP: {"ip daddr", ipv4Address},
	unix.NFT_CT_SRC_IP6: {"ip6 saddr", ipv6Address}, unix.NFT_CT_DST_IP6: {"ip6 daddr", ipv6Address},
}

func (t *translation) meta(a attributes) bool {
	k := metaKeys[a.number(unix.NFTA_META_KEY)]
	return t.loadOrSet(a, unix.NFTA_META_DREG, unix.NFTA_META_SREG, object{"meta": object{"key": k.name}}, k.typ)
}

func (t *translation) conntrack(a attributes) bool {
	k := conntrackKeys[a.number(unix.NFTA_CT_KEY)]
	selector := object{"key": k.name}
	if a.has(unix.NFTA_CT_DIRECTION) {
		selector["dir"] = direction.spell(a[unix.NFTA_CT_DIRECTION])
	}
	return t.loadOrSet(a, unix.NFTA_CT_DREG, unix.NFTA_CT_SREG, object{"ct": selector}, k.typ)
}

func (t *translation) loadOrSet(a attributes, destination, source uint16, selector object, typ *datatype) bool {
	if a.has(destination) || typ == nil {
		return t.load(a.number(destination), selector, typ)
	}
	value := t.registers[index(a.number(source))].spell(typ)
	return value != nil && t.add("mangle", object{"key": selector, "value": value})
}

func (t *translation) fib(a attributes) bool {
	flags := a.number(unix.NFTA_FIB_FLAGS)
	k := map[uint64]key{
		unix.NFT_FIB_RESULT_OIF:      {"oif", linkIndex},
		unix.NFT_FIB_RESULT_OIFNAME:  {"oifname", linkName},
		unix.NFT_FIB_RESULT_ADDRTYPE: {"type", addressType},
	}[a.number(unix.NFTA_FIB_RESULT)]
	if flags&unix.NFTA_FIB_F_PRESENT != 0 {
		k.typ = boolean
	}
	names := flagNames([]string{"saddr", "daddr", "mark", "iif", "oif"}, flags&^unix.NFTA_FIB_F_PRESENT)
	return t.load(a.number(unix.NFTA_FIB_DREG), object{"fib": object{"result": k.name, "flags": names}}, k.typ)
}

func (t *translation) numgen(a attributes) bool {
	return t.load(a.number(unix.NFTA_NG_DREG), object{"numgen": object{
		"mode": nameOf([]string{"inc", "random"}, a.number(unix.NFTA_NG_TYPE)),
		"mod":  a.number(unix.NFTA_NG_MODULUS), "offset": a.number(unix.NFTA_NG_OFFSET),
	}}, integer)
}
