package ruleset

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
)

// Value is anything a rule compares: a number, an address or a link's name.
// As in the kernel, each is a big-endian string of at most 16 bytes, so a
// prefix, a port range and the wildcard "cali+" are all just a Range.
type Value struct{ Hi, Lo uint64 }

// Number returns the value of a port, protocol, mark or set of flags.
func Number[N ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int](n N) Value { return Value{Lo: uint64(n)} }

// Address returns the value of an address. Rules see one family at a time, so
// the two need not be told apart.
func Address(a netip.Addr) Value {
	if a.Is4() {
		b := a.As4()
		return Number(binary.BigEndian.Uint32(b[:]))
	}
	return fromBytes(a.As16())
}

// Name returns the value of a link's name.
func Name(name string) Value {
	var b [16]byte
	copy(b[:], name)
	return fromBytes(b)
}

func fromBytes(b [16]byte) Value {
	return Value{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

func (v Value) bytes() (b [16]byte) {
	binary.BigEndian.PutUint64(b[:8], v.Hi)
	binary.BigEndian.PutUint64(b[8:], v.Lo)
	return b
}

// Addr is the inverse of Address.
func (v Value) Addr(ipv6 bool) netip.Addr {
	b := v.bytes()
	if ipv6 {
		return netip.AddrFrom16(b)
	}
	return netip.AddrFrom4([4]byte(b[12:]))
}

// Name is the inverse of the function Name.
func (v Value) Name() string {
	b := v.bytes()
	return string(bytes.TrimRight(b[:], "\x00"))
}

// Compare orders values as numbers.
func (v Value) Compare(w Value) int {
	if v.Hi != w.Hi {
		return cmp.Compare(v.Hi, w.Hi)
	}
	return cmp.Compare(v.Lo, w.Lo)
}

func (v Value) below(w Value) bool { return v.Hi < w.Hi || v.Hi == w.Hi && v.Lo < w.Lo }

// Range is the values from From to To, both included.
type Range struct{ From, To Value }

// Exactly returns the range of one value.
func Exactly(v Value) Range { return Range{v, v} }

// Everything returns the range of all values.
func Everything() Range { return lowBitsFree(Value{}, 128) }

// Prefix returns the range of a network's addresses.
func Prefix(p netip.Prefix) Range {
	return lowBitsFree(Address(p.Masked().Addr()), p.Addr().BitLen()-p.Bits())
}

// NamePrefix returns the range of the names that start with prefix.
func NamePrefix(prefix string) Range { return lowBitsFree(Name(prefix), 8*max(16-len(prefix), 0)) }

func lowBitsFree(v Value, free int) Range {
	last := Value{v.Hi, v.Lo | (1<<free - 1)}
	if free > 64 {
		last.Hi |= 1<<(free-64) - 1
	}
	return Range{v, last}
}

// Prefix is the inverse of the function Prefix. Values that fit 32 bits are IPv4.
func (r Range) Prefix() (netip.Prefix, bool) {
	addr := r.From.Addr(r.To.Hi != 0 || r.To.Lo > math.MaxUint32)
	p := netip.PrefixFrom(addr, addr.BitLen()-bits.OnesCount64(r.From.Hi^r.To.Hi)-bits.OnesCount64(r.From.Lo^r.To.Lo))
	return p, Prefix(p) == r
}

// Contains reports whether v is in the range.
func (r Range) Contains(v Value) bool { return !v.below(r.From) && !r.To.below(v) }

// Single reports whether the range has one value.
func (r Range) Single() bool { return r.From == r.To }
