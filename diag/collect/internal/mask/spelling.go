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

// This file finds addresses in text, and writes their replacements in the same spelling.

// spelledAddress masks the address that starts at text[at], and returns its length, or 0 if there is none.
func (m *Masker) spelledAddress(text string, at int) (masked string, length int) {
	rest := text[at:]
	if found := scanIPv4(rest); found.length > 0 {
		return m.ipv4(found, rest), found.length
	}
	colons := 0
	for length < min(len(rest), maxIPv6Text) && isAddressByte(rest[length]) {
		if rest[length] == ':' {
			colons++
		}
		length++
	}
	if colons < 2 {
		return "", 0
	}
	if macAddress.MatchString(rest[:length]) {
		return rest[:macLength], macLength
	}
	return m.ipv6(rest, length)
}

const (
	macLength = len("00:00:00:00:00:00")
	// expandedLength is that of an IPv6 address with all its zeros, by which /proc/net/ip_vs is known.
	expandedLength = len("2001:0db8:0000:0000:0000:0000:0000:0001")
	maxIPv6Text    = len("0000:0000:0000:0000:0000:ffff:255.255.255.255:65535:")
)

var macAddress = regexp.MustCompile(`^[[:xdigit:]]{2}(?::[[:xdigit:]]{2}){5}(?:$|[:.])`)

// ipv6 masks the address in the first bytes of a text, which may end in a port or in punctuation.
func (m *Masker) ipv6(text string, length int) (string, int) {
	run := text[:length]
	trimmed := strings.TrimRight(run, ":.")
	withoutPort := trimmed[:max(strings.LastIndexAny(trimmed, ":."), 0)]
	for _, candidate := range []string{run, strings.TrimSuffix(run, "."), trimmed, withoutPort} {
		addr, err := netip.ParseAddr(candidate)
		rest := text[len(candidate):]
		if err != nil || (rest != "" && isWordByte(rest[0])) {
			continue
		}
		masked := m.network(addr, prefixLength(rest))
		switch {
		case masked == addr:
			return candidate, len(candidate)
		case len(candidate) == expandedLength:
			return masked.StringExpanded(), len(candidate)
		}
		return masked.String(), len(candidate)
	}
	return "", 0
}

// prefixLength reads the "/24" that may follow an address.
func prefixLength(rest string) int {
	digits, found := strings.CutPrefix(rest, "/")
	if !found {
		return noLength
	}
	bits, length := scanByte(digits)
	if length == 0 || strings.HasPrefix(digits[length:], ".") {
		return noLength
	}
	return bits
}

// spelledIPv4 is an IPv4 address in text. Host names have it with dashes, as in ec2-192-0-2-1.
type spelledIPv4 struct {
	bytes     [4]byte
	separator byte
	// shown counts the bytes before those that the author has replaced by x or *.
	shown int
	// length is that of the shown part. It is 0 if there is no address.
	length int
}

func scanIPv4(text string) (found spelledIPv4) {
	for at := 0; ; at++ {
		value, length := scanByte(text[at:])
		if length == 0 {
			isHidden := found.shown >= 2 && found.separator == '.' && at < len(text) && strings.IndexByte("xX*", text[at]) >= 0
			if isHidden {
				return found
			}
			return spelledIPv4{}
		}
		at += length
		found.bytes[found.shown] = byte(value)
		found.shown++
		found.length = at
		if found.shown == len(found.bytes) {
			return found
		}
		if at == len(text) || strings.IndexByte(".-_", text[at]) < 0 || (found.shown > 1 && text[at] != found.separator) {
			return spelledIPv4{}
		}
		found.separator = text[at]
	}
}

// scanByte reads the number from 0 to 255 that starts a text. The length is 0 if there is none.
func scanByte(text string) (value, length int) {
	for length < len(text) && length <= 3 && isDigit(text[length]) {
		value = 10*value + int(text[length]-'0')
		length++
	}
	if length > 3 || value > 255 {
		return 0, 0
	}
	return value, length
}

func (m *Masker) ipv4(found spelledIPv4, text string) string {
	addr := netip.AddrFrom4(found.bytes)
	masked := m.network(addr, prefixLength(text[found.length:]))
	if masked == addr {
		return text[:found.length]
	}
	return strings.Join(strings.Split(masked.String(), ".")[:found.shown], string(found.separator))
}

var (
	procTable = regexp.MustCompile(`^/proc/(?:\d+/)?net/(route|ipv6_route|tcp|udp)6?:`)
	// ipvsTable matches the lines of /proc/net/ip_vs.
	ipvsTable  = regexp.MustCompile(`^\s*(?:(?:TCP|UDP|SCTP|->)\s+(?:[0-9A-F]{8}|\[[0-9a-f:]{39}]):[0-9A-F]{4}|FWM\s+[0-9A-F]{8})\b`)
	hexAddress = regexp.MustCompile(`\b(?:[0-9A-F]{32}|[0-9A-F]{8}):[0-9A-F]{4}\b`)
)

// kernelLine masks the addresses in a line of those tables under /proc that have them in hexadecimal.
func (m *Masker) kernelLine(line string) (masked string, isTable bool) {
	if !strings.HasPrefix(line, "/proc/") {
		start := strings.TrimLeft(line, " ")
		mayBeIPVS := start != "" && (strings.IndexByte("TUSF", start[0]) >= 0 || strings.HasPrefix(start, "->"))
		if !mayBeIPVS || !ipvsTable.MatchString(line) {
			return "", false
		}
		return m.hexSockets(line, networkOrder), true
	}
	table := procTable.FindStringSubmatch(line)
	if table == nil {
		return "", false
	}
	fields := strings.Fields(line[len(table[0]):])
	switch {
	case table[1] == "route" && len(fields) >= 8:
		const destination, gateway, netmask = 1, 2, 7
		bits, _ := net.IPMask(hostOrder.decode(fields[netmask])).Size()
		fields[destination] = m.hexAddress(fields[destination], bits, hostOrder)
		fields[gateway] = m.hexAddress(fields[gateway], noLength, hostOrder)
		return table[0] + strings.Join(fields, "\t") + "\n", true
	case table[1] == "ipv6_route" && len(fields) >= 5:
		const destination, length, source, gateway = 0, 1, 2, 4
		bits, _ := strconv.ParseUint(fields[length], 16, 8) // a bad length leaves nothing of the address
		fields[destination] = m.hexAddress(fields[destination], int(bits), networkOrder)
		fields[source] = m.hexAddress(fields[source], noLength, networkOrder)
		fields[gateway] = m.hexAddress(fields[gateway], noLength, networkOrder)
		return table[0] + strings.Join(fields, " ") + "\n", true
	}
	return m.hexSockets(line, hostOrder), true
}

// byteOrder says how a table writes an address. In hostOrder, each four bytes are reversed.
type byteOrder bool

const (
	networkOrder byteOrder = false
	hostOrder    byteOrder = true
)

func (order byteOrder) swap(data []byte) []byte {
	if order == hostOrder {
		for word := range slices.Chunk(data, 4) {
			slices.Reverse(word)
		}
	}
	return data
}

func (order byteOrder) decode(text string) []byte {
	data, _ := hex.DecodeString(text) // what is left of a bad one is no address
	return order.swap(data)
}

func (m *Masker) hexAddress(text string, bits int, order byteOrder) string {
	addr, ok := netip.AddrFromSlice(order.decode(text))
	if !ok {
		return text
	}
	return fmt.Sprintf("%X", order.swap(m.network(addr, bits).AsSlice()))
}

func (m *Masker) hexSockets(line string, order byteOrder) string {
	return hexAddress.ReplaceAllStringFunc(line, func(socket string) string {
		host, port, _ := strings.Cut(socket, ":")
		return m.hexAddress(host, noLength, order) + ":" + port
	})
}
