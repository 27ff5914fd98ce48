package nft

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// datatype says how to read the constants that an expression is compared with.
type datatype struct {
	bits  int
	names map[string]uint64
	// flags may be listed with commas, and by default any one of them matches.
	flags bool
	// renumbered maps the kernel's numbers to the model's, where they differ.
	// Such values have no order and no bits.
	renumbered map[uint64]uint64
}

const (
	packetHost = iota
	packetBroadcast
	packetMulticast
	packetOther
)

var (
	integerType  = &datatype{bits: 32}
	ipv4Type     = &datatype{bits: 32}
	ipv6Type     = &datatype{bits: 128}
	linkNameType = &datatype{bits: 128}
	// linkType is an interface index, which nft prints as the link's name.
	linkType     = &datatype{bits: 128}
	protocolType = &datatype{bits: 8}
	booleanType  = &datatype{bits: 1, names: map[string]uint64{"missing": 0, "exists": 1}}
	// Before version 0.9, nft printed the names in /etc/services.
	portType = &datatype{bits: 16, names: map[string]uint64{
		"ftp": 21, "ssh": 22, "telnet": 23, "smtp": 25, "domain": 53, "bootps": 67, "bootpc": 68, "http": 80,
		"ntp": 123, "netbios-ns": 137, "netbios-dgm": 138, "netbios-ssn": 139, "snmp": 161, "bgp": 179, "https": 443,
		"microsoft-ds": 445, "dhcpv6-client": 546, "dhcpv6-server": 547, "mdns": 5353, "http-alt": 8080}}
	familyType = &datatype{bits: 8, names: map[string]uint64{"ipv4": 2, "ipv6": 10},
		renumbered: map[uint64]uint64{2: 4, 10: 6, 4: 2, 6: 10}}
	etherType = &datatype{bits: 16, renumbered: map[uint64]uint64{0x800: 4, 0x86dd: 6, 4: 0x800, 6: 0x86dd},
		names: map[string]uint64{"ip": 0x800, "ip6": 0x86dd, "arp": 0x806, "vlan": 0x8100, "8021q": 0x8100, "8021ad": 0x88a8}}
	packetType = &datatype{bits: 8, names: map[string]uint64{
		"host": packetHost, "unicast": packetHost, "broadcast": packetBroadcast, "multicast": packetMulticast, "other": packetOther}}
	tcpFlagType = &datatype{bits: 8, flags: true, names: map[string]uint64{
		"fin": 1, "syn": 2, "rst": 4, "psh": 8, "ack": 16, "urg": 32, "ecn": 64, "cwr": 128}}
	stateType = &datatype{bits: 32, flags: true, names: map[string]uint64{
		"invalid": uint64(conntrack.Invalid), "established": uint64(conntrack.Established),
		"related": uint64(conntrack.Related), "new": uint64(conntrack.New), "untracked": uint64(conntrack.Untracked)}}
	statusType = &datatype{bits: 32, flags: true, names: map[string]uint64{
		"expected": uint64(conntrack.Expected), "seen-reply": uint64(conntrack.SeenReply),
		"assured": uint64(conntrack.Assured), "confirmed": uint64(conntrack.Confirmed),
		"snat": uint64(conntrack.SrcNAT), "dnat": uint64(conntrack.DstNAT), "dying": uint64(conntrack.Dying)}}
	directionType = &datatype{bits: 8, names: map[string]uint64{"original": 0, "reply": 1}}
	routeType     = &datatype{bits: 32, names: map[string]uint64{
		"unspec": uint64(iproute.Unspecified), "unicast": uint64(iproute.Unicast), "local": uint64(iproute.Local),
		"broadcast": uint64(iproute.Broadcast), "anycast": uint64(iproute.Anycast), "multicast": uint64(iproute.Multicast),
		"blackhole": uint64(iproute.Blackhole), "unreachable": uint64(iproute.Unreachable), "prohibit": uint64(iproute.Prohibit)}}
	icmpType = &datatype{bits: 8, names: map[string]uint64{
		"echo-reply": 0, "destination-unreachable": 3, "source-quench": 4, "redirect": 5, "echo-request": 8,
		"router-advertisement": 9, "router-solicitation": 10, "time-exceeded": 11, "parameter-problem": 12,
		"timestamp-request": 13, "timestamp-reply": 14, "info-request": 15, "info-reply": 16,
		"address-mask-request": 17, "address-mask-reply": 18}}
	icmpv6Type = &datatype{bits: 8, names: map[string]uint64{
		"destination-unreachable": 1, "packet-too-big": 2, "time-exceeded": 3, "parameter-problem": 4,
		"echo-request": 128, "echo-reply": 129, "mld-listener-query": 130, "mld-listener-report": 131,
		"mld-listener-done": 132, "mld-listener-reduction": 132, "nd-router-solicit": 133, "nd-router-advert": 134,
		"nd-neighbor-solicit": 135, "nd-neighbor-advert": 136, "nd-redirect": 137, "router-renumbering": 138,
		"ind-neighbor-solicit": 141, "ind-neighbor-advert": 142, "mld2-listener-report": 143}}
	icmpCodeType = &datatype{bits: 8, names: map[string]uint64{
		"net-unreachable": 0, "host-unreachable": 1, "prot-unreachable": 2, "port-unreachable": 3, "frag-needed": 4,
		"net-prohibited": 9, "host-prohibited": 10, "admin-prohibited": 13}}
	icmpv6CodeType = &datatype{bits: 8, names: map[string]uint64{
		"no-route": 0, "admin-prohibited": 1, "addr-unreachable": 3, "port-unreachable": 4, "policy-fail": 5, "reject-route": 6}}
	icmpxCodeType = &datatype{bits: 2, names: map[string]uint64{
		"no-route": 0, "port-unreachable": 1, "host-unreachable": 2, "admin-prohibited": 3}}
)

// datatypes has the names by which sets declare their types.
var datatypes = map[string]*datatype{
	"integer": integerType, "mark": integerType, "ipv4_addr": ipv4Type, "ipv6_addr": ipv6Type, "ifname": linkNameType,
	"iface_index": linkType, "inet_proto": protocolType, "inet_service": portType, "nf_proto": familyType,
	"ether_type": etherType, "pkt_type": packetType, "tcp_flag": tcpFlagType, "ct_state": stateType,
	"ct_status": statusType, "ct_dir": directionType, "fib_addrtype": routeType, "icmp_type": icmpType,
	"icmpv6_type": icmpv6Type, "icmp_code": icmpCodeType, "icmpv6_code": icmpv6CodeType,
}

const (
	maxLinkName = 15
	// maxLiteral is longer than a range of two IPv6 addresses.
	maxLiteral = 100
)

// single reads one name, number or address.
func (t *datatype) single(word token) (ruleset.Value, bool) {
	text := word.text
	switch t {
	case ipv4Type, ipv6Type:
		a, err := netip.ParseAddr(strings.Trim(text, "[]"))
		return ruleset.Address(a), err == nil && a.BitLen() == t.bits
	case linkType:
		// An index with no name is of a link that nft could not see.
		if index, err := strconv.ParseUint(text, 10, 32); err == nil && !word.quoted {
			return ruleset.Value{}, index == 0
		}
		fallthrough
	case linkNameType:
		return ruleset.Name(text), len(text) <= maxLinkName && (word.quoted || isPlainWord(text))
	case protocolType:
		p, ok := packet.ParseProtocol(text)
		return ruleset.Number(p), ok
	}
	n, ok := t.names[text]
	if !ok {
		var err error
		n, err = strconv.ParseUint(text, 0, t.bits)
		ok = err == nil
	}
	if ours, differs := t.renumbered[n]; differs {
		n = ours
	}
	return ruleset.Number(n), ok
}

var inPlainWord = byteSet("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:")

// isPlainWord reports whether the text is one token, and no punctuation.
func isPlainWord(text string) bool {
	for _, b := range []byte(text) {
		if !inPlainWord[b] {
			return false
		}
	}
	return strings.Trim(text, "-./:") != "" || text == "::"
}

// ordered reports whether ranges and arithmetic mean the same in the model.
func (t *datatype) ordered() bool { return t.renumbered == nil && t != linkType }

// constant reads one value, which may be spelled as flags or as arithmetic.
func (t *datatype) constant(n node) (v ruleset.Value, err error) {
	switch {
	case n.kind == literalNode:
		v, ok := t.single(n.token)
		if !ok {
			return v, notUnderstood(n.text)
		}
		return v, nil
	case n.kind == listNode && t.flags, n.kind == binaryNode && n.text == "|" && t.ordered():
		for _, arg := range n.args {
			part, err := t.constant(arg)
			if err != nil {
				return v, err
			}
			v = ruleset.Value{Hi: v.Hi | part.Hi, Lo: v.Lo | part.Lo}
		}
		return v, nil
	}
	return v, errNoConstant
}

// span reads a value, a range, a prefix or a wildcard.
func (t *datatype) span(n node) (ruleset.Range, error) {
	if n.kind == rangeNode {
		if r, ok := t.between(n.args[0].token, n.args[1].token); ok {
			return r, nil
		}
		return ruleset.Range{}, notUnderstood(n.args[0].text + "-" + n.args[1].text)
	}
	if n.kind != literalNode {
		v, err := t.constant(n)
		return ruleset.Exactly(v), err
	}
	if r, ok := t.spanOfWord(n.token); ok {
		return r, nil
	}
	return ruleset.Range{}, notUnderstood(n.text)
}

func (t *datatype) spanOfWord(word token) (ruleset.Range, bool) {
	if stem, wild := strings.CutSuffix(word.text, "*"); wild && t == linkNameType {
		if stem, escaped := strings.CutSuffix(stem, `\`); escaped {
			return ruleset.Exactly(ruleset.Name(stem + "*")), len(stem) < maxLinkName
		}
		return ruleset.NamePrefix(stem), len(stem) <= maxLinkName
	}
	if v, ok := t.single(word); ok || len(word.text) > maxLiteral || t == linkNameType {
		return ruleset.Exactly(v), ok
	}
	if base, length, ok := strings.Cut(word.text, "/"); ok {
		return t.prefix(base, length)
	}
	for i, b := range []byte(word.text) { // names have hyphens too
		if b != '-' {
			continue
		}
		if r, ok := t.between(token{text: word.text[:i]}, token{text: word.text[i+1:]}); ok {
			return r, true
		}
	}
	return ruleset.Range{}, false
}

func (t *datatype) between(first, last token) (ruleset.Range, bool) {
	from, fromOK := t.single(first)
	to, toOK := t.single(last)
	return ruleset.Range{From: from, To: to}, fromOK && toOK && t.ordered() && from.Compare(to) <= 0
}

func (t *datatype) prefix(base, length string) (ruleset.Range, bool) {
	v, ok := t.single(token{text: base})
	bits, err := strconv.Atoi(length)
	if !ok || err != nil || bits < 0 || bits > t.bits || !t.ordered() {
		return ruleset.Range{}, false
	}
	if t == ipv6Type {
		return ruleset.Prefix(netip.PrefixFrom(v.Addr(true), bits)), true
	}
	free := uint64(1)<<(t.bits-bits) - 1
	return ruleset.Range{From: ruleset.Number(v.Lo &^ free), To: ruleset.Number(v.Lo | free)}, true
}

// all is the range of a type's values.
func (t *datatype) all() ruleset.Range {
	if t.bits > 64 {
		return ruleset.Everything()
	}
	return ruleset.Range{To: ruleset.Number(uint64(1)<<t.bits - 1)}
}

// guessType finds the type of a constant that stands in a key, as in
// "ip saddr . 22 @allowed".
func guessType(word token) *datatype {
	for _, t := range []*datatype{integerType, ipv4Type, ipv6Type, protocolType} {
		if _, ok := t.single(word); ok && !word.quoted {
			return t
		}
	}
	return linkNameType
}
