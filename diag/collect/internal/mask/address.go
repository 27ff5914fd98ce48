package mask

import (
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// reserved are the networks whose addresses say nothing of their user, and
// something to the analysis. In IPv6, that is all but global unicast.
var reserved = prefixes(`0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/22 192.168.0.0/16
	198.18.0.0/15 198.51.100.0/24 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001:db8:ffff::/48`)

func prefixes(list string) (all []netip.Prefix) {
	for text := range strings.FieldsSeq(list) {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// address maps a public address to another. Each bit is flipped or not by a
// secret function of the bits before it, so two addresses share as long a
// prefix as before, and networks stay nested. No bit on the way to a reserved
// network is flipped, so none is entered or left. The last byte is kept, and
// with it the neighbours and the broadcast address.
func (m *Masker) address(addr netip.Addr) netip.Addr {
	if addr.Is4In6() {
		return netip.AddrFrom16(m.address(addr.Unmap()).As16())
	}
	if masked, seen := m.addresses[addr]; seen {
		return masked
	}
	data := addr.AsSlice()
	for bit := range addr.BitLen() - 8 {
		before := netip.PrefixFrom(addr, bit).Masked()
		if !slices.ContainsFunc(reserved, before.Overlaps) && m.secret(before.String())[0]&1 == 1 {
			data[bit/8] ^= 0x80 >> (bit % 8)
		}
	}
	m.addresses[addr], _ = netip.AddrFromSlice(data)
	return m.addresses[addr]
}

// network masks an address with a length, which is -1 if there is none. The
// first address of a network stays the first.
func (m *Masker) network(addr netip.Addr, bits int) netip.Addr {
	if p := netip.PrefixFrom(addr, bits); p.IsValid() && p.Masked() == p {
		return netip.PrefixFrom(m.address(addr), bits).Masked().Addr()
	}
	return m.address(addr)
}

var (
	spelledAddress = regexp.MustCompile(`(?:\b[23][0-9a-fA-F]{3}:[0-9a-fA-F:]+|\d{1,3}(?:\.\d{1,3}){3})(?:/\d{1,3}\b)?`)
	// kernelTable matches the lines that have their addresses in hexadecimal.
	kernelTable = regexp.MustCompile(`^(?:/proc/(?:\d+/)?net/(route|ipv6_route|tcp|udp)6?:|\s*(?:TCP|UDP|SCTP|->)\s+[0-9A-F]{8}:)`)
	hexAddress  = regexp.MustCompile(`\b(?:[0-9A-F]{32}|[0-9A-F]{8}):[0-9A-F]{4}\b`)
)

func (m *Masker) addressesIn(line string) string {
	if table := kernelTable.FindStringSubmatch(line); table != nil {
		return m.kernelLine(table[1], line)
	}
	return spelledAddress.ReplaceAllStringFunc(line, func(text string) string {
		host, length, hasLength := strings.Cut(text, "/")
		addr, err := netip.ParseAddr(host)
		if colon := strings.LastIndexByte(host, ':'); err != nil && colon > 0 { // a port or a mere colon follows
			host = host[:colon]
			addr, err = netip.ParseAddr(host)
		}
		bits, _ := strconv.Atoi(length)
		if !hasLength {
			bits = -1
		}
		if err != nil || m.network(addr, bits) == addr {
			return text
		}
		masked := m.network(addr, bits)
		if len(host) == len("2001:0db8:0000:0000:0000:0000:0000:0001") { // /proc/net/ip_vs is known by this form
			return masked.StringExpanded() + text[len(host):]
		}
		return masked.String() + text[len(host):]
	})
}

func (m *Masker) kernelLine(table, line string) string {
	// Sockets and IPv4 routes have each four bytes reversed.
	swap := func(data []byte) []byte {
		for word := range slices.Chunk(data, 4) {
			if table != "" && table != "ipv6_route" {
				slices.Reverse(word)
			}
		}
		return data
	}
	decode := func(text string) []byte {
		data, _ := hex.DecodeString(text) // what is left of a bad one is no address
		return swap(data)
	}
	mask := func(text string, bits int) string {
		addr, ok := netip.AddrFromSlice(decode(text))
		if !ok {
			return text
		}
		return fmt.Sprintf("%X", swap(m.network(addr, bits).AsSlice()))
	}
	file, rest, _ := strings.Cut(line, ":")
	switch f := strings.Fields(rest); {
	case table == "route" && len(f) >= 8:
		bits, _ := net.IPMask(decode(f[7])).Size()
		f[1], f[2] = mask(f[1], bits), mask(f[2], -1)
		return file + ":" + strings.Join(f, "\t") + "\n"
	case table == "ipv6_route" && len(f) >= 5:
		bits, _ := strconv.ParseUint(f[1], 16, 8)
		f[0], f[2], f[4] = mask(f[0], int(bits)), mask(f[2], -1), mask(f[4], -1)
		return file + ":" + strings.Join(f, " ") + "\n"
	}
	return hexAddress.ReplaceAllStringFunc(line, func(text string) string {
		host, port, _ := strings.Cut(text, ":")
		return mask(host, -1) + ":" + port
	})
}
