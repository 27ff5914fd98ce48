package mask

import (
	"net/netip"
	"slices"
	"strings"
)

// reserved are the networks whose addresses say nothing of their user, and something to the analysis.
// 128.0.0.0 is among them as it is also a netmask.
var reserved = prefixes(`0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 128.0.0.0/24 169.254.0.0/16 172.16.0.0/12 192.0.0.0/22
	192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001:db8:ffff::/48`)

// embedding are the reserved IPv6 networks whose addresses end in an IPv4 address: mapped, NAT64 and ISATAP.
var embedding = prefixes(`::/96 ::ffff:0:0/96 64:ff9b::/32 fe80::5efe:0:0/96 fe80::200:5efe:0:0/96`)

func prefixes(list string) (all []netip.Prefix) {
	for text := range strings.FieldsSeq(list) {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func within(networks []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(addr) })
}

// address maps a public address to another. Each bit is flipped or not by a
// secret function of the bits before it, so two addresses share as long a
// prefix as before, and networks stay nested. No bit on the way to a reserved
// network is flipped, so none is entered or left. The last group is kept, and
// with it the neighbours and the broadcast address.
func (m *Masker) address(addr netip.Addr) netip.Addr {
	if within(embedding, addr) {
		data := addr.As16()
		copy(data[12:], m.address(netip.AddrFrom4([4]byte(data[12:]))).AsSlice())
		return netip.AddrFrom16(data)
	}
	if within(reserved, addr) {
		return addr
	}
	if masked, seen := m.addresses[addr]; seen {
		return masked
	}
	lastGroup := 8
	if addr.Is6() {
		lastGroup = 16
	}
	data := addr.AsSlice()
	for bit := range addr.BitLen() - lastGroup {
		before := netip.PrefixFrom(addr, bit).Masked()
		if m.ordered[before] || slices.ContainsFunc(reserved, before.Overlaps) {
			continue
		}
		if m.secret(before.String())[0]&1 == 1 {
			data[bit/8] ^= 0x80 >> (bit % 8)
		}
	}
	masked, _ := netip.AddrFromSlice(data) // it has the length that it had
	return remember(m.addresses, addr, masked)
}

// noLength stands for the prefix length of an address that is written without one.
const noLength = -1

// network masks an address with a prefix length. The first address of a network stays the first.
func (m *Masker) network(addr netip.Addr, bits int) netip.Addr {
	if p := netip.PrefixFrom(addr, bits); p.IsValid() && p.Masked() == p {
		return netip.PrefixFrom(m.address(addr), bits).Masked().Addr()
	}
	return m.address(addr)
}

// orderedBits is how many bits of a range's ends keep their values, from the first in which they differ.
// More would keep wider ranges exact, and give away more of the addresses near their ends.
const orderedBits = 8

// learnRange is given the text before a dash or comma, and the text from there on.
// A range is written FIRST-LAST, or "range": ["FIRST", "LAST"] in JSON.
func (m *Masker) learnRange(before, after string) {
	inJSON := after[0] == ','
	if inJSON {
		before = strings.TrimSuffix(before, `"`)
	}
	start := len(before)
	for start > 0 && isAddressByte(before[start-1]) {
		start--
	}
	if len(before)-start < len("2000::") {
		return
	}
	if inJSON && !strings.HasSuffix(before[:start], `"range": ["`) && !strings.HasSuffix(before[:start], `"range":["`) {
		return
	}
	after = strings.TrimLeft(after[1:], ` "`)
	end := 0
	for end < len(after) && isAddressByte(after[end]) {
		end++
	}
	first, firstErr := netip.ParseAddr(before[start:])
	last, lastErr := netip.ParseAddr(after[:end])
	if firstErr == nil && lastErr == nil && first.BitLen() == last.BitLen() && first.Less(last) {
		m.keepOrder(first, last)
	}
}

func isAddressByte(c byte) bool { return isHexDigit(c) || c == '.' || c == ':' }

func (m *Masker) keepOrder(first, last netip.Addr) {
	shared := 0
	for netip.PrefixFrom(first, shared+1).Contains(last) {
		shared++
	}
	for bit := shared; bit < first.BitLen(); bit++ {
		start, end := netip.PrefixFrom(first, bit).Masked(), netip.PrefixFrom(last, bit).Masked()
		// A range that starts or ends with a network must still do so.
		if bit < shared+orderedBits || start.Addr() == first {
			m.ordered[start] = true
		}
		if bit < shared+orderedBits || !end.Contains(last.Next()) {
			m.ordered[end] = true
		}
	}
}
