package iptables

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const portOptions = "--sport|--source-port= --dport|--destination-port= "

// matches are the modelled matches. Any other match, or one with an option
// that is not listed here, becomes a ruleset.UnknownMatch.
var matches = map[string]*extension{
	"addrtype": {takes("--src-type= --dst-type= --limit-iface-in --limit-iface-out"), matchAddrType},
	"comment":  {takes("--comment="), matchComment},
	"connmark": {takes("--mark="), matchMark(ruleset.ConnMark)},
	"conntrack": {takes("--ctstate= --ctproto= --ctstatus= --ctdir= --ctorigsrc= --ctorigdst= --ctreplsrc= --ctrepldst= " +
		"--ctorigsrcport= --ctorigdstport= --ctreplsrcport= --ctrepldstport="), matchConntrack},
	"frag":      {takes("--fragid= --fraglen= --fragres --fragfirst --fragmore --fraglast"), matchExtensionHeader},
	"icmp":      {takes("--icmp-type="), matchICMP(packet.IPv4, icmpTypes)},
	"icmp6":     {takes("--icmpv6-type="), matchICMP(packet.IPv6, icmp6Types)},
	"iprange":   {takes("--src-range= --dst-range="), matchIPRange},
	"mark":      {takes("--mark="), matchMark(ruleset.Mark)},
	"multiport": {takes("--sports|--source-ports= --dports|--destination-ports|--dport= --ports="), matchMultiport},
	"nfacct":    {takes("--nfacct-name="), nil},
	"owner":     {takes("--socket-exists --uid-owner= --gid-owner= --suppl-groups"), matchOwner},
	"physdev":   {takes("--physdev-in= --physdev-out= --physdev-is-in --physdev-is-out --physdev-is-bridged"), matchPhysdev},
	"pkttype":   {takes("--pkt-type="), matchPacketType},
	"recent": {takes("--set --rcheck --update --name= --mask= --rsource --rdest --seconds= --hitcount= --reap --rttl"),
		matchRecent},
	"rpfilter":  {takes("--loose --validmark --accept-local --invert"), matchReversePath},
	"rt":        {takes("--rt-type= --rt-segsleft= --rt-len= --rt-0-res --rt-0-addrs= --rt-0-not-strict"), matchExtensionHeader},
	"sctp":      {takes(portOptions), matchTransport},
	"set":       {takes("--match-set|--set== --update-counters --update-subcounters"), matchSet},
	"state":     {takes("--state="), matchConntrack},
	"statistic": {takes("--mode= --probability= --every= --packet="), matchStatistic},
	"tcp":       {takes(portOptions + "--tcp-flags== --syn"), matchTransport},
	"udp":       {takes(portOptions), matchTransport},
}

// matchOwner holds for a packet without a socket only if every option is negated.
// The kernel counts --suppl-groups, which cannot be, as one of them.
func matchOwner(b *builder, list options) {
	if len(list) == 0 {
		b.add(ruleset.UnknownMatch{Why: "the options of the match owner are not shown"})
		return
	}
	allNegated := !slices.ContainsFunc(list, func(o option) bool { return !o.not })
	b.add(ruleset.SocketMatch{WithoutSocket: allNegated, OnlyExistence: len(list) == 1 && list.has("--socket-exists")})
}

func matchComment(b *builder, list options) {
	if b.comment != "" {
		b.comment += " "
	}
	b.comment += list.arg("--comment", "")
}

// No simulated packet has an IPv6 extension header, and without one the kernel
// says no before it looks at any negation.
func matchExtensionHeader(b *builder, _ options) {
	b.family = packet.IPv6
	b.constant(false)
}

var tcpFlags = map[string]uint32{"FIN": 1, "SYN": 2, "RST": 4, "PSH": 8, "ACK": 16, "URG": 32, "ALL": 63, "NONE": 0}

func (b *builder) tcpFlags(text string) uint32 {
	if strings.HasPrefix(text, "0x") { // as "iptables -L -n" has them
		return b.number(text, 8)
	}
	return b.flags(text, "a TCP flag", tcpFlags)
}

func matchTransport(b *builder, list options) {
	for _, o := range list {
		switch o.name {
		case "--sport":
			b.compare(ruleset.SrcPort, b.portRange(o.arg, ":"), o.not)
		case "--dport":
			b.compare(ruleset.DstPort, b.portRange(o.arg, ":"), o.not)
		case "--syn":
			o.arg, o.second = "FIN,SYN,RST,ACK", "SYN"
			fallthrough
		default:
			b.compare(and(ruleset.TCPFlags, b.tcpFlags(o.arg)), exactly(b.tcpFlags(o.second)), o.not)
		}
	}
}

func matchMultiport(b *builder, list options) {
	for _, o := range list {
		key := []ruleset.Expr{ruleset.SrcPort, ruleset.DstPort}
		switch o.name {
		case "--sports":
			key = key[:1]
		case "--dports":
			key = key[1:]
		}
		var rows [][]ruleset.Range
		for ports := range strings.SplitSeq(o.arg, ",") {
			if r := b.portRange(ports, ":"); len(key) == 1 {
				rows = append(rows, []ruleset.Range{r})
			} else {
				rows = append(rows, []ruleset.Range{r, ruleset.Everything()}, []ruleset.Range{ruleset.Everything(), r})
			}
		}
		b.anyOf(key, rows, o.not)
	}
}

func matchICMP(family packet.Family, names map[string]string) func(*builder, options) {
	return func(b *builder, list options) {
		b.family = family
		for _, o := range list {
			if numbers, named := names[strings.ToLower(o.arg)]; named {
				o.arg = numbers
			}
			switch kind, code, hasCode := strings.Cut(o.arg, "/"); {
			case kind == "255" && family == packet.IPv4:
				b.constant(!o.not)
			case hasCode:
				row := []ruleset.Range{exactly(b.number(kind, 8)), exactly(b.number(code, 8))}
				b.anyOf([]ruleset.Expr{ruleset.ICMPType, ruleset.ICMPCode}, [][]ruleset.Range{row}, o.not)
			default:
				b.compare(ruleset.ICMPType, exactly(b.number(kind, 8)), o.not)
			}
		}
	}
}

func matchIPRange(b *builder, list options) {
	for _, o := range list {
		field := ruleset.DstAddr
		if o.name == "--src-range" {
			field = ruleset.SrcAddr
		}
		b.compare(field, b.addrRange(o.arg), o.not)
	}
}

func matchMark(field ruleset.Field) func(*builder, options) {
	return func(b *builder, list options) {
		for _, o := range list {
			value, mask := b.valueAndMask(o.arg)
			b.compare(and(field, mask), exactly(value), o.not)
		}
	}
}

var (
	connStates = map[string]uint32{
		"INVALID": uint32(conntrack.Invalid), "ESTABLISHED": uint32(conntrack.Established),
		"RELATED": uint32(conntrack.Related), "NEW": uint32(conntrack.New), "UNTRACKED": uint32(conntrack.Untracked),
		"SNAT": uint32(ruleset.StateSNAT), "DNAT": uint32(ruleset.StateDNAT),
	}
	connStatuses = map[string]uint32{
		"NONE": 0, "EXPECTED": uint32(conntrack.Expected), "SEEN_REPLY": uint32(conntrack.SeenReply),
		"ASSURED": uint32(conntrack.Assured), "CONFIRMED": uint32(conntrack.Confirmed),
	}
	connDirections = map[string]uint32{"ORIGINAL": 0, "REPLY": 1}
	connFields     = map[string]ruleset.Field{
		"--ctorigsrc": ruleset.OriginalSrcAddr, "--ctorigdst": ruleset.OriginalDstAddr,
		"--ctreplsrc": ruleset.ReplySrcAddr, "--ctrepldst": ruleset.ReplyDstAddr,
		"--ctorigsrcport": ruleset.OriginalSrcPort, "--ctorigdstport": ruleset.OriginalDstPort,
		"--ctreplsrcport": ruleset.ReplySrcPort, "--ctrepldstport": ruleset.ReplyDstPort,
	}
)

func matchConntrack(b *builder, list options) {
	isState := func(o option) bool { return o.name == "--ctstate" || o.name == "--state" }
	passesUntracked := false
	if i := slices.IndexFunc(list, isState); i >= 0 {
		states, not := b.flags(list[i].arg, "a conntrack state", connStates), list[i].not
		b.anyBit(ruleset.ConnStateOrNAT, states, not)
		if not {
			states = ^states
		}
		passesUntracked = states&uint32(conntrack.Invalid|conntrack.Untracked) != 0
	}
	start := len(b.statements)
	for _, o := range list {
		switch {
		case isState(o):
		case o.name == "--ctproto":
			b.compare(ruleset.ConnProtocol{}, exactly(b.protocol(o.arg)), o.not)
		case o.name == "--ctstatus":
			b.anyBit(ruleset.ConnStatus, b.flags(o.arg, "a conntrack status", connStatuses), o.not)
		case o.name == "--ctdir":
			b.compare(ruleset.ConnDirection, exactly(b.flags(o.arg, "a direction", connDirections)), o.not)
		case strings.HasSuffix(o.name, "port"):
			b.compare(connFields[o.name], b.portRange(o.arg, ":"), o.not)
		default:
			b.network(connFields[o.name], o)
		}
	}
	if passesUntracked && len(b.statements) > start {
		rest := ruleset.WhenTracked(slices.Clone(b.statements[start:]))
		b.statements = append(b.statements[:start], rest)
	}
}

// addrTypes are in the order of the kernel's RTN_ numbers.
var addrTypes = []string{"UNSPEC", "UNICAST", "LOCAL", "BROADCAST", "ANYCAST", "MULTICAST",
	"BLACKHOLE", "UNREACHABLE", "PROHIBIT", "THROW", "NAT", "XRESOLVE"}

func matchAddrType(b *builder, list options) {
	fib := ruleset.Fib{
		Result: ruleset.FibType, OfIPTables: true,
		ViaIn: list.has("--limit-iface-in"), ViaOut: list.has("--limit-iface-out"),
	}
	for _, o := range list {
		if !strings.HasSuffix(o.name, "-type") {
			continue
		}
		var rows [][]ruleset.Range
		for name := range strings.SplitSeq(o.arg, ",") {
			i := slices.Index(addrTypes, strings.ToUpper(name))
			if i < 0 {
				b.invalid("an address type", name)
			}
			rows = append(rows, []ruleset.Range{exactly(iproute.RouteType(i))})
		}
		fib.OfSource, fib.AnyUnicast = o.name == "--src-type", strings.EqualFold(o.arg, "UNICAST")
		b.anyOf([]ruleset.Expr{fib}, rows, o.not)
	}
}

func matchReversePath(b *builder, list options) {
	fib := ruleset.Fib{Result: ruleset.FibLink, OfIPTables: true, OfSource: true, ViaIn: !list.has("--loose"),
		WithMark: list.has("--validmark"), AcceptLocal: list.has("--accept-local")}
	b.compare(fib, ruleset.Range{}, !list.has("--invert"))
}

// matchPhysdev follows xt_physdev.c: a packet that crossed no bridge matches
// if every option is negated.
func matchPhysdev(b *builder, list options) {
	none, some := ruleset.Range{}, ruleset.Range{From: ruleset.Number(1), To: ruleset.Everything().To}
	for _, o := range list {
		port := some
		if o.arg != "" && o.arg != "+" {
			port = b.link(o.arg)
		}
		switch {
		case o.name == "--physdev-in" || o.name == "--physdev-is-in":
			b.compare(ruleset.InBridgePort, port, o.not)
		case o.name == "--physdev-out" && o.not: // also fails if it came by a bridge but leaves by none
			b.anyOf([]ruleset.Expr{ruleset.InBridgePort, ruleset.OutBridgePort},
				[][]ruleset.Range{{ruleset.Everything(), port}, {some, none}}, true)
		default:
			b.compare(ruleset.OutBridgePort, port, o.not)
		}
	}
}

var isUnicast = map[string]uint32{"UNICAST": 1, "HOST": 1, "BROADCAST": 0, "BCAST": 0, "MULTICAST": 0, "MCAST": 0, "OTHERHOST": 0}

func matchPacketType(b *builder, list options) {
	for _, o := range list {
		b.constant((b.flags(o.arg, "a packet type", isUnicast) == 1) != o.not)
	}
}

func matchSet(b *builder, list options) {
	o, found := list.find("--match-set")
	if !found {
		b.fail("the set match lacks --match-set")
		return
	}
	b.usesIPSet = true
	m := &ruleset.InIPSet{Name: o.arg, Not: o.not}
	for side := range strings.SplitSeq(o.second, ",") {
		if side != "src" && side != "dst" {
			b.invalid("src or dst", side)
		}
		m.OfSource = append(m.OfSource, side == "src")
	}
	b.add(m)
}

// Counting ("nth") spreads connections in the same shares as chance does.
func matchStatistic(b *builder, list options) {
	o, random := list.find("--probability")
	if !random {
		o, _ = list.find("--every")
	}
	p, err := strconv.ParseFloat(o.arg, 64)
	if !random {
		p = 1 / p
	}
	if err != nil || !(p >= 0 && p <= 1) {
		b.invalid("a probability or a count", o.arg)
	}
	if o.not {
		p = 1 - p
	}
	b.add(ruleset.Chance(p))
}

// matchRecent remembers at its own place in the rule, as the kernel does,
// whatever the later matches say.
func matchRecent(b *builder, list options) {
	var key ruleset.Expr = ruleset.SrcAddr
	if list.has("--rdest") {
		key = ruleset.DstAddr
	}
	if o, masked := list.find("--mask"); masked {
		if mask := b.addr(o.arg); mask.Next().IsValid() {
			key = &ruleset.Binary{Left: key, Op: ruleset.And, Right: ruleset.Constant(ruleset.Address(mask))}
		}
	}
	remember := &ruleset.Remember{List: list.arg("--name", "DEFAULT"), Key: []ruleset.Expr{key}}
	for _, o := range list {
		switch o.name {
		case "--set":
			b.add(remember)
			b.constant(!o.not)
			return
		case "--rcheck", "--update":
			hits := int(b.number(list.arg("--hitcount", "1"), 31))
			b.add(&ruleset.Recall{List: remember.List, Key: remember.Key, Hits: hits, Not: o.not})
			if o.name == "--update" && !o.not {
				b.add(remember)
			}
			return
		}
	}
	b.fail("the recent match lacks --set, --rcheck or --update")
}
