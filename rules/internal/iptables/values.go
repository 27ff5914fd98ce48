package iptables

import (
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	// placeholder is what people put in place of a value before they post it.
	placeholder = regexp.MustCompile(`(?i)[<*?{$]|redacted|xx|(^|[.:\d])[xyz]+($|[.:/])`)
	// symbolic is a host's or a service's name, which only that machine can resolve.
	symbolic = regexp.MustCompile(`^[\w.-]*[A-Za-z_][\w.-]*(/\d+)?$`)
)

// invalid notes a value that cannot be read.
func (b *builder) invalid(what, text string) {
	if placeholder.MatchString(text) {
		b.masked = text
		return
	}
	b.fail("%.60q is not %s", text, what)
}

// unresolved is invalid for the kinds of value that may go by a name.
func (b *builder) unresolved(what, text string) {
	if symbolic.MatchString(text) {
		b.masked = text
		return
	}
	b.invalid(what, text)
}

func (b *builder) number(text string, bits int) uint32 {
	n, err := strconv.ParseUint(text, 0, bits)
	if err != nil {
		b.invalid("a number of "+strconv.Itoa(bits)+" bits", text)
	}
	return uint32(n)
}

// valueAndMask reads VALUE[/MASK].
func (b *builder) valueAndMask(text string) (value, mask uint32) {
	v, m, masked := strings.Cut(text, "/")
	if !masked {
		return b.number(v, 32), allBits
	}
	return b.number(v, 32), b.number(m, 32)
}

// flags reads a list of names with commas between.
func (b *builder) flags(text, what string, names map[string]uint32) (bits uint32) {
	for name := range strings.SplitSeq(text, ",") {
		bit, known := names[strings.ToUpper(name)]
		if !known {
			b.invalid(what, name)
		}
		bits |= bit
	}
	return bits
}

func (b *builder) protocol(text string) packet.Protocol {
	p, known := packet.ParseProtocol(text)
	if !known {
		b.unresolved("a protocol", text)
	}
	return p
}

// protocolMatch names the match that -p loads.
func protocolMatch(protocol string) string {
	p, _ := packet.ParseProtocol(protocol)
	if p == packet.ICMPv6 {
		return "icmp6"
	}
	return p.String()
}

func (b *builder) link(name string) ruleset.Range {
	if name == "" || strings.ContainsAny(name, "<>") {
		b.invalid("an interface", name)
	} else if len(name) > 15 {
		b.fail("%.60q is too long for an interface", name)
	}
	if prefix, wild := strings.CutSuffix(name, "+"); wild {
		return ruleset.NamePrefix(prefix)
	}
	return ruleset.Exactly(ruleset.Name(name))
}

func parseAddr(text string) (netip.Addr, bool) {
	a, err := netip.ParseAddr(text)
	return a, err == nil && a.Zone() == ""
}

func familyOf(a netip.Addr) packet.Family {
	if a.Is4() {
		return packet.IPv4
	}
	return packet.IPv6
}

func (b *builder) addr(text string) netip.Addr {
	a, ok := parseAddr(text)
	switch {
	case !ok:
		b.unresolved("an address", text)
		return netip.IPv4Unspecified()
	case b.family != "" && b.family != familyOf(a):
		b.fail("the rule mixes IPv4 and IPv6")
	}
	b.family = familyOf(a)
	return a
}

// addrRange reads ADDRESS[-ADDRESS].
func (b *builder) addrRange(text string) ruleset.Range {
	from, to, isRange := strings.Cut(text, "-")
	r := ruleset.Exactly(ruleset.Address(b.addr(from)))
	if isRange {
		r.To = ruleset.Address(b.addr(to))
	}
	return r
}

// network adds the condition ADDRESS[/BITS] or ADDRESS/MASK.
func (b *builder) network(field ruleset.Expr, o option) {
	host, length, hasLength := strings.Cut(o.arg, "/")
	a := b.addr(host)
	bits, err := a.BitLen(), error(nil)
	if hasLength {
		bits, err = strconv.Atoi(length)
	}
	switch {
	case b.masked != "":
	case err != nil:
		mask, v := ruleset.Address(b.addr(length)), ruleset.Address(a)
		masked := &ruleset.Binary{Left: field, Op: ruleset.And, Right: ruleset.Constant(mask)}
		b.compare(masked, ruleset.Exactly(ruleset.Value{Hi: v.Hi & mask.Hi, Lo: v.Lo & mask.Lo}), o.not)
	case bits < 0 || bits > a.BitLen():
		b.invalid("a network", o.arg)
	case bits == 0 && (field == ruleset.SrcAddr || field == ruleset.DstAddr):
		b.constant(!o.not)
	default:
		b.compare(field, ruleset.Prefix(netip.PrefixFrom(a, bits)), o.not)
	}
}

func (b *builder) port(text string) ruleset.Value {
	if n, err := strconv.ParseUint(text, 10, 16); err == nil {
		return ruleset.Number(n)
	}
	n, known := kernel.ServicePort(text)
	if !known {
		b.unresolved("a port", text)
	}
	return ruleset.Number(n)
}

// portRange reads PORT, or two with a separator, of which either may be left out.
func (b *builder) portRange(text, separator string) ruleset.Range {
	from, to, isRange := strings.Cut(text, separator)
	if !isRange {
		return ruleset.Exactly(b.port(text))
	}
	r := ruleset.Range{To: ruleset.Number(65535)}
	if from != "" {
		r.From = b.port(from)
	}
	if to != "" {
		r.To = b.port(to)
	}
	return r
}
