package nft

import (
	"errors"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	errNoConstant = errors.New("a value in it is not understood")
	// errAbsent is of a header that no simulated packet has. Reading it ends a rule.
	errAbsent = errors.New("the packet has no such header")
)

// operand is an expression and the type of its values.
type operand struct {
	expr ruleset.Expr
	typ  *datatype
}

// selectors are the properties of a packet that are modelled.
var selectors = map[string]operand{
	"ip saddr": {ruleset.SrcAddr, ipv4Type}, "ip daddr": {ruleset.DstAddr, ipv4Type},
	"ip6 saddr": {ruleset.SrcAddr, ipv6Type}, "ip6 daddr": {ruleset.DstAddr, ipv6Type},
	"ip protocol": {ruleset.Protocol, protocolType}, "ip6 nexthdr": {ruleset.Protocol, protocolType},
	"ip version": {ruleset.IPVersion, integerType}, "ip6 version": {ruleset.IPVersion, integerType},

	"th sport": {ruleset.SrcPort, portType}, "th dport": {ruleset.DstPort, portType},
	"tcp sport": {ruleset.SrcPort, portType}, "tcp dport": {ruleset.DstPort, portType},
	"udp sport": {ruleset.SrcPort, portType}, "udp dport": {ruleset.DstPort, portType},
	"sctp sport": {ruleset.SrcPort, portType}, "sctp dport": {ruleset.DstPort, portType},
	"dccp sport": {ruleset.SrcPort, portType}, "dccp dport": {ruleset.DstPort, portType},
	"udplite sport": {ruleset.SrcPort, portType}, "udplite dport": {ruleset.DstPort, portType},
	"tcp flags": {ruleset.TCPFlags, tcpFlagType},
	"icmp type": {ruleset.ICMPType, icmpType}, "icmp code": {ruleset.ICMPCode, icmpCodeType},
	"icmpv6 type": {ruleset.ICMPType, icmpv6Type}, "icmpv6 code": {ruleset.ICMPCode, icmpv6CodeType},

	"meta mark": {ruleset.Mark, integerType}, "meta l4proto": {ruleset.Protocol, protocolType},
	"meta nfproto": {ruleset.IPVersion, familyType}, "meta protocol": {ruleset.IPVersion, etherType},
	"meta iif": {ruleset.InLink, linkType}, "meta iifname": {ruleset.InLink, linkNameType},
	"meta oif": {ruleset.OutLink, linkType}, "meta oifname": {ruleset.OutLink, linkNameType},
	"meta pkttype": {ruleset.Constant{Lo: packetHost}, packetType},
	"ether type":   {ruleset.IPVersion, etherType},
	"exthdr frag":  {ruleset.Constant{}, booleanType}, "exthdr rt": {ruleset.Constant{}, booleanType},
	"exthdr hbh": {ruleset.Constant{}, booleanType}, "exthdr dst": {ruleset.Constant{}, booleanType},
	"exthdr mh": {ruleset.Constant{}, booleanType},

	"ct state": {ruleset.ConnState, stateType}, "ct status": {ruleset.ConnStatus, statusType},
	"ct mark": {ruleset.ConnMark, integerType}, "ct direction": {ruleset.ConnDirection, directionType},
	"ct original ip saddr": {ruleset.OriginalSrcAddr, ipv4Type}, "ct original ip daddr": {ruleset.OriginalDstAddr, ipv4Type},
	"ct original ip6 saddr": {ruleset.OriginalSrcAddr, ipv6Type}, "ct original ip6 daddr": {ruleset.OriginalDstAddr, ipv6Type},
	"ct reply ip saddr": {ruleset.ReplySrcAddr, ipv4Type}, "ct reply ip daddr": {ruleset.ReplyDstAddr, ipv4Type},
	"ct reply ip6 saddr": {ruleset.ReplySrcAddr, ipv6Type}, "ct reply ip6 daddr": {ruleset.ReplyDstAddr, ipv6Type},
	"ct original proto-src": {ruleset.OriginalSrcPort, portType}, "ct original proto-dst": {ruleset.OriginalDstPort, portType},
	"ct reply proto-src": {ruleset.ReplySrcPort, portType}, "ct reply proto-dst": {ruleset.ReplyDstPort, portType},
}

// routingKeys follow "rt" when it means the route, not IPv6's routing header.
var routingKeys = wordSet("classid nexthop mtu ipsec ip ip6")

// imply adds the conditions that nft puts before a header's fields and leaves
// out of its listing. They hold however the comparison is negated.
func (c *compiler) imply(selector string) error {
	header, field, _ := strings.Cut(selector, " ")
	switch header {
	case "ip":
		c.requireVersion(4)
	case "ip6", "exthdr":
		c.requireVersion(6)
	case "tcp", "udp", "udplite", "sctp", "dccp", "icmp", "icmpv6", "igmp", "ah", "esp", "comp", "gre":
		// "tcp option sack missing" holds for other protocols too.
		if strings.Count(field, " ") != 1 {
			p, _ := packet.ParseProtocol(header)
			c.requireProtocol(p)
		}
	case "ct":
		if strings.Contains(field, " ip ") {
			c.requireVersion(4)
		} else if strings.Contains(field, " ip6 ") {
			c.requireVersion(6)
		}
	case "rt":
		if key, _, _ := strings.Cut(field, " "); !routingKeys[key] {
			return errAbsent
		}
	case "frag", "rt0", "rt2", "srh", "hbh", "dst", "mh", "arp":
		return errAbsent
	}
	return nil
}

func (c *compiler) requireVersion(version int) {
	if c.version != version {
		c.add(&ruleset.Compare{Expr: ruleset.IPVersion, Range: ruleset.Exactly(ruleset.Number(version))})
	}
}

func (c *compiler) requireProtocol(p packet.Protocol) {
	if c.protocol != p {
		c.add(&ruleset.Compare{Expr: ruleset.Protocol, Range: ruleset.Exactly(ruleset.Number(p))})
	}
}

func (c *compiler) belowIP() bool { return c.family == packet.Bridge || c.family == packet.Netdev }

func (c *compiler) selected(n node) (operand, error) {
	if err := c.imply(n.text); err != nil {
		return operand{}, err
	}
	switch n.text {
	case "fib":
		return fib(n.args)
	case "numgen":
		modulus, err1 := integerType.constant(n.args[0])
		offset, err2 := integerType.constant(n.args[1])
		if err1 != nil || err2 != nil || modulus.Lo == 0 {
			return operand{}, errNoConstant
		}
		return operand{ruleset.Random{Modulus: uint32(modulus.Lo), Offset: uint32(offset.Lo)}, integerType}, nil
	case "ether type": // outside a bridge, it depends on the kind of link
		if c.family != packet.Bridge {
			return operand{}, notModelled(n.text)
		}
	case "meta pkttype": // below IP, a frame may be for another host
		if c.belowIP() {
			return operand{}, notModelled(n.text)
		}
	case "ct original saddr", "ct original daddr", "ct reply saddr", "ct reply daddr":
		if family, known := map[int]string{4: " ip", 6: " ip6"}[c.version]; known {
			last := strings.LastIndexByte(n.text, ' ')
			n.text = n.text[:last] + family + n.text[last:]
		}
	}
	if o, ok := selectors[n.text]; ok {
		return o, nil
	}
	return operand{}, notModelled(n.text)
}

func fib(words []node) (operand, error) {
	var f ruleset.Fib
	for _, flag := range words[:len(words)-1] {
		switch flag.text {
		case "saddr", "daddr":
			f.OfSource = flag.text == "saddr"
		case "iif":
			f.ViaIn = true
		case "oif":
			f.ViaOut = true
		case "mark":
			f.WithMark = true
		default:
			return operand{}, notUnderstood(flag.text)
		}
	}
	switch result := words[len(words)-1].text; result {
	case "type":
		return operand{f, routeType}, nil
	case "oif", "check":
		f.Result = ruleset.FibLink
		return operand{f, linkType}, nil
	case "oifname":
		f.Result = ruleset.FibLink
		return operand{f, linkNameType}, nil
	default:
		return operand{}, notUnderstood(result)
	}
}

var operators = map[string]ruleset.Operator{
	"&": ruleset.And, "|": ruleset.Or, "^": ruleset.Xor, "<<": ruleset.ShiftLeft, ">>": ruleset.ShiftRight,
}

// fragmentBits are those of "ip frag-off" that only a fragment has set.
const fragmentBits = 0x3fff

// operand compiles an expression. want is the type of a constant, if known.
func (c *compiler) operand(n node, want *datatype) (operand, error) {
	switch n.kind {
	case selectorNode:
		return c.selected(n)
	case literalNode:
		if want == nil {
			want = guessType(n.token)
		}
		v, err := want.constant(n)
		return operand{ruleset.Constant(v), want}, err
	case mapNode:
		if want == nil {
			return operand{}, notModelled("map")
		}
		lookup, err := c.lookup(n.args[0], n.args[1], shape{data: []*datatype{want}})
		return operand{&ruleset.Mapped{Lookup: lookup}, want}, err
	case binaryNode:
		return c.arithmetic(n, want)
	}
	return operand{}, errNoConstant
}

func (c *compiler) arithmetic(n node, want *datatype) (operand, error) {
	if want != nil {
		if v, err := want.constant(n); err == nil {
			return operand{ruleset.Constant(v), want}, nil
		}
	}
	if mask, ok := masked(n, "ip frag-off"); ok && mask&^fragmentBits == 0 {
		c.requireVersion(4)
		return operand{ruleset.Constant{}, integerType}, nil
	}
	x, err := c.operand(n.args[0], want)
	if err != nil {
		return x, err
	}
	op, other := operators[n.text], x.typ
	shift := op == ruleset.ShiftLeft || op == ruleset.ShiftRight
	wideShift := shift && x.typ.bits > 32
	if !x.typ.ordered() || wideShift {
		return x, notModelled(n.text)
	}
	if shift {
		other = integerType
	}
	y, err := c.operand(n.args[1], other)
	return operand{&ruleset.Binary{Left: x.expr, Op: op, Right: y.expr}, x.typ}, err
}

// masked gives the mask of "selector & mask".
func masked(n node, selector string) (uint64, bool) {
	if n.kind != binaryNode || n.text != "&" || n.args[0].kind != selectorNode || n.args[0].text != selector {
		return 0, false
	}
	mask, err := integerType.constant(n.args[1])
	return mask.Lo, err == nil
}

// key compiles the parts of a concatenation. It goes on after an error, since
// what the other parts imply still holds.
func (c *compiler) key(n node) (exprs []ruleset.Expr, types []*datatype, err error) {
	for _, part := range n.parts() {
		o, partErr := c.operand(part, nil)
		if err == nil || errors.Is(partErr, errAbsent) {
			err = partErr
		}
		exprs, types = append(exprs, o.expr), append(types, o.typ)
	}
	if err == nil && len(exprs) > ruleset.MaxKeyParts {
		err = errLongKey
	}
	return exprs, types, err
}

// lookup compiles a search of a set or map, whose data is as s says.
func (c *compiler) lookup(key, set node, s shape) (l ruleset.Lookup, err error) {
	if l.Key, s.key, err = c.key(key); err != nil {
		return l, err
	}
	if set.kind == namedSetNode {
		l.Name = set.text
		return l, nil
	}
	l.Set = &ruleset.Set{}
	l.Set.Elements, err = s.elements(set.text)
	return l, err
}
