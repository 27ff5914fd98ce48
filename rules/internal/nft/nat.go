package nft

import (
	"errors"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

var natKinds = map[string]ruleset.NATKind{
	"dnat": ruleset.DNAT, "snat": ruleset.SNAT, "masquerade": ruleset.Masquerade, "redirect": ruleset.Redirect,
}

var natFlags = []string{"random", "fully-random", "persistent", ","}

// nat reads the rest of a dnat, snat, masquerade or redirect.
func (c *compiler) nat(kind string) (*ruleset.NAT, error) {
	n := &ruleset.NAT{Kind: natKinds[kind]}
	if c.accept("ip") {
		c.requireVersion(4)
	} else if c.accept("ip6") {
		c.requireVersion(6)
	}
	if c.accept("addr") {
		c.expect(".")
		c.expect("port")
	}
	c.accept("interval")
	netmap := c.accept("prefix")

	var addr, port *node
	if c.accept("to") {
		addr, port = c.natTarget()
	}
	for c.at(natFlags...) || c.at("netmap") {
		flag := c.next().text
		netmap, n.Random = netmap || flag == "netmap", n.Random || strings.HasSuffix(flag, "random")
	}
	hasAddress := n.Kind == ruleset.DNAT || n.Kind == ruleset.SNAT
	if !hasAddress && port == nil { // "redirect to 80"
		addr, port = nil, addr
	}
	switch {
	case c.err != nil:
		return nil, c.err
	case netmap:
		return nil, errors.New("translating a whole prefix is not modelled")
	case hasAddress && addr == nil && port == nil, !hasAddress && addr != nil:
		return nil, notUnderstood(kind)
	case hasAddress && port != nil && port.kind == mapNode:
		return nil, errors.New("a map that gives only the port is not modelled")
	}
	var err error
	if addr != nil {
		if n.Addr, err = c.natPart(n, *addr, c.addressType(*addr), portType); err != nil {
			return nil, err
		}
	}
	if port != nil {
		n.Port, err = c.natPart(n, *port, portType)
	}
	return n, err
}

// natTarget reads "address:port", of which either may be missing or a map.
func (c *compiler) natTarget() (addr, port *node) {
	if c.atSelector() {
		n := c.concat(left)
		if c.accept("map") {
			c.splitAtPort()
			n = node{kind: mapNode, args: []node{n, c.set()}}
		}
		addr = &n
	} else if c.splitAtPort(); !c.atPort() {
		n := c.literal()
		addr = &n
	}
	if c.atPort() {
		c.seek(c.start + 1)
		n := c.expr()
		port = &n
	}
	return addr, port
}

func (l *lexer) atPort() bool {
	return strings.HasPrefix(l.keyword(), ":") && !strings.HasPrefix(l.keyword(), "::")
}

// splitAtPort shortens the word in hand, if it ends in ":port".
func (l *lexer) splitAtPort() {
	word := l.keyword()
	i := strings.LastIndexByte(word, ':')
	if i > 0 && (word[i-1] == ']' || strings.IndexByte(word, ':') == i) {
		l.token.text, l.end = word[:i], l.start+i
	}
}

// addressType is that of the rule's family. Where that is still open, a
// constant address settles it.
func (c *compiler) addressType(addr node) *datatype {
	if c.version == 0 && addr.kind == literalNode {
		if strings.Contains(addr.text, ":") {
			c.requireVersion(6)
		} else {
			c.requireVersion(4)
		}
	}
	if c.version == 6 {
		return ipv6Type
	}
	return ipv4Type
}

// natPart gives a constant address or port, or else sets the NAT's map.
func (c *compiler) natPart(nat *ruleset.NAT, n node, types ...*datatype) (*ruleset.Range, error) {
	switch n.kind {
	case mapNode:
		lookup, err := c.lookup(n.args[0], n.args[1], shape{data: types})
		nat.Map = &lookup
		return nil, err
	case literalNode, rangeNode:
		r, err := types[0].span(n)
		return &r, err
	}
	return nil, errors.New("translating to a computed value is not modelled")
}
