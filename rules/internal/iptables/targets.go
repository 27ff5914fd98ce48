package iptables

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const (
	markOptions = "--set-xmark= --set-mark= --and-mark= --or-mark= --xor-mark= "
	natOptions  = " --random --random-fully --persistent"
)

// targets are the names that -j does not take for a chain's. Any other name
// that comes with options is a ruleset.UnknownAction too.
var targets = map[string]*extension{
	"ACCEPT": {nil, always(ruleset.Verdict{Kind: ruleset.Accept})},
	"DROP":   {nil, always(ruleset.Verdict{Kind: ruleset.Drop})},
	"RETURN": {nil, always(ruleset.Verdict{Kind: ruleset.Return})},
	"REJECT": {takes("--reject-with="), targetReject},

	"QUEUE":   {nil, always(ruleset.Queue{})},
	"NFQUEUE": {takes("--queue-num= --queue-balance= --queue-bypass --queue-cpu-fanout"), always(ruleset.Queue{})},

	"MARK":     {takes(markOptions), targetMark},
	"CONNMARK": {takes(markOptions + "--save-mark --restore-mark --nfmask= --ctmask= --mask="), targetConnMark},
	"NOTRACK":  {nil, func(b *builder, _ options) { targetCT(b, options{{name: "--notrack"}}) }},
	"CT":       {takes("--notrack --helper= --ctevents= --expevents= --timeout="), targetCT},

	"DNAT":       {takes("--to-destination|--to=" + natOptions), targetNAT(ruleset.DNAT, "--to-destination")},
	"SNAT":       {takes("--to-source|--to=" + natOptions), targetNAT(ruleset.SNAT, "--to-source")},
	"MASQUERADE": {takes("--to-ports|--to-port=" + natOptions), targetPortNAT(ruleset.Masquerade)},
	"REDIRECT":   {takes("--to-ports|--to-port|--to=" + natOptions), targetPortNAT(ruleset.Redirect)},

	// These change nothing that a simulated packet has.
	"AUDIT": {}, "CHECKSUM": {}, "CLASSIFY": {}, "CONNSECMARK": {}, "DSCP": {}, "ECN": {}, "HL": {}, "IDLETIMER": {},
	"LED": {}, "LOG": {}, "NFLOG": {}, "RATEEST": {}, "SECMARK": {}, "TCPMSS": {}, "TCPOPTSTRIP": {}, "TEE": {},
	"TOS": {}, "TRACE": {}, "TTL": {}, "ULOG": {},

	// These are not modelled, and need no option that would tell them from a chain.
	"CHAOS": unmodelled, "DELUDE": unmodelled, "FLOWOFFLOAD": unmodelled, "FULLCONENAT": unmodelled,
	"MIRROR": unmodelled, "SYNPROXY": unmodelled, "TARPIT": unmodelled,
}

var unmodelled = &extension{nil, func(b *builder, _ options) {
	b.add(ruleset.UnknownAction{Why: "the " + b.spec.target.name + " target is not modelled"})
}}

func always(s ruleset.Statement) func(*builder, options) {
	return func(b *builder, _ options) { b.add(s) }
}

func unreachable(code4, code6 uint8) ruleset.Reject {
	return ruleset.Reject{With: packet.Unreachable, Code4: code4, Code6: code6}
}

// rejections lists each answer by its name in iptables-save, then its others.
var rejections = func() map[string]ruleset.Reject {
	all := map[string]ruleset.Reject{}
	for names, reject := range map[string]ruleset.Reject{
		"tcp-reset tcp-rst": {With: packet.Reset},
		"icmp-port-unreachable icmp6-port-unreachable port-unreach":              {With: packet.PortUnreachable},
		"icmp-net-unreachable net-unreach icmp6-no-route no-route":               unreachable(0, 0),
		"icmp-host-unreachable host-unreach icmp6-addr-unreachable addr-unreach": unreachable(1, 3),
		"icmp-admin-prohibited admin-prohib icmp6-adm-prohibited adm-prohibited": unreachable(13, 1),
		"icmp-proto-unreachable proto-unreach":                                   unreachable(2, 0),
		"icmp-net-prohibited net-prohib":                                         unreachable(9, 0),
		"icmp-host-prohibited host-prohib":                                       unreachable(10, 0),
		"icmp6-policy-fail policy-fail":                                          unreachable(0, 5),
		"icmp6-reject-route reject-route":                                        unreachable(0, 6),
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = reject
		}
	}
	return all
}()

func targetReject(b *builder, list options) {
	with := list.arg("--reject-with", "port-unreach")
	reject, known := rejections[with]
	switch {
	case !known:
		b.invalid("a kind of rejection", with)
	case strings.HasPrefix(with, "icmp6-"):
		b.family = packet.IPv6
	case strings.HasPrefix(with, "icmp-"):
		b.family = packet.IPv4
	}
	b.table = "filter"
	b.add(reject)
}

func targetCT(b *builder, list options) {
	b.table = "raw"
	if list.has("--notrack") {
		b.add(ruleset.NoTrack{IPTables: true})
	} else {
		b.add(ruleset.Template{})
	}
}

func targetMark(b *builder, list options) { b.setMark(ruleset.Mark, list) }

func (b *builder) setMark(field ruleset.Field, list options) {
	if len(list) != 1 {
		b.fail("%s takes one way to set the mark", b.spec.target.name)
		return
	}
	value, mask := b.valueAndMask(list[0].arg)
	switch list[0].name {
	case "--set-mark":
		mask |= value
	case "--and-mark":
		value, mask = 0, ^value
	case "--or-mark":
		mask = value
	case "--xor-mark":
		mask = 0
	}
	b.changeMark(field, mask, constant(value))
}

// changeMark clears the bits of mask, then flips those of value.
func (b *builder) changeMark(field ruleset.Field, mask uint32, value ruleset.Expr) {
	b.add(&ruleset.SetMark{Field: field, Value: &ruleset.Binary{Left: and(field, ^mask), Op: ruleset.Xor, Right: value}})
}

func targetConnMark(b *builder, list options) {
	both := list.arg("--mask", "0xffffffff")
	packetMask, connMask := b.number(list.arg("--nfmask", both), 32), b.number(list.arg("--ctmask", both), 32)
	switch {
	case list.has("--save-mark"):
		b.changeMark(ruleset.ConnMark, connMask, and(ruleset.Mark, packetMask))
	case list.has("--restore-mark"):
		b.changeMark(ruleset.Mark, packetMask, and(ruleset.ConnMark, connMask))
	default:
		b.setMark(ruleset.ConnMark, list)
	}
}

func targetNAT(kind ruleset.NATKind, name string) func(*builder, options) {
	return func(b *builder, list options) {
		b.table = "nat"
		addrs, ports := splitNATTarget(list.arg(name, ""))
		if addrs == "" && ports == "" {
			b.fail("%s lacks %s", b.spec.target.name, name)
		}
		if strings.Contains(ports, "/") {
			b.add(ruleset.UnknownAction{Why: "shifted port ranges are not modelled"})
			return
		}
		nat := &ruleset.NAT{Kind: kind, Random: isRandom(list)}
		if addrs != "" {
			nat.Addr = new(b.addrRange(addrs))
		}
		if ports != "" {
			nat.Port = new(b.portRange(ports, "-"))
		}
		b.add(nat)
	}
}

func isRandom(list options) bool { return list.has("--random") || list.has("--random-fully") }

// splitNATTarget splits ADDRESSES[:PORTS], where IPv6 needs brackets for a port.
func splitNATTarget(text string) (addrs, ports string) {
	if end := strings.LastIndexByte(text, ']'); end >= 0 {
		addrs = strings.Replace(strings.TrimPrefix(text[:end], "["), "]-[", "-", 1)
		return addrs, strings.TrimPrefix(text[end+1:], ":")
	}
	if strings.Count(text, ":") > 1 {
		return text, ""
	}
	addrs, ports, _ = strings.Cut(text, ":")
	return addrs, ports
}

func targetPortNAT(kind ruleset.NATKind) func(*builder, options) {
	return func(b *builder, list options) {
		b.table = "nat"
		nat := &ruleset.NAT{Kind: kind, Random: isRandom(list)}
		if o, given := list.find("--to-ports"); given {
			nat.Port = new(b.portRange(o.arg, "-"))
		}
		b.add(nat)
	}
}
