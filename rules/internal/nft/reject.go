package nft

import (
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// icmpxRejects are those of "reject with icmpx", in the order of icmpxCodeType.
var icmpxRejects = [...]ruleset.Reject{
	{With: packet.Unreachable, Code4: 0, Code6: 0},
	portUnreachable,
	{With: packet.Unreachable, Code4: 1, Code6: 3},
	{With: packet.Unreachable, Code4: 13, Code6: 1},
}

var portUnreachable = ruleset.Reject{With: packet.PortUnreachable, Code4: 3, Code6: 4}

func (c *compiler) reject() (ruleset.Reject, error) {
	if !c.accept("with") {
		return portUnreachable, nil
	}
	kind := c.word()
	if kind == "tcp" {
		c.expect("reset")
		c.requireProtocol(packet.TCP)
		return ruleset.Reject{With: packet.Reset}, nil
	}
	c.accept("type")
	code, r := c.literal(), ruleset.Reject{With: packet.Unreachable}
	switch kind {
	case "icmp":
		c.requireVersion(4)
		v, err := icmpCodeType.constant(code)
		r.Code4 = uint8(v.Lo)
		if r.Code4 == portUnreachable.Code4 {
			r = portUnreachable
		}
		return r, err
	case "icmpv6":
		c.requireVersion(6)
		v, err := icmpv6CodeType.constant(code)
		r.Code6 = uint8(v.Lo)
		if r.Code6 == portUnreachable.Code6 {
			r = portUnreachable
		}
		return r, err
	case "icmpx":
		v, err := icmpxCodeType.constant(code)
		return icmpxRejects[v.Lo], err
	}
	return r, notUnderstood(kind)
}
