package nft

import (
	"errors"
	"strings"
)

// node is an expression as it is spelled.
type node struct {
	kind nodeKind
	token
	args []node
}

type nodeKind uint8

const (
	literalNode  nodeKind = iota
	selectorNode          // text is its words, such as "tcp dport"; numgen and fib have args
	binaryNode            // text is the operator
	concatNode
	rangeNode // only where the lexer did not see one word
	listNode  // flags with commas between them
	setNode   // text is what the braces hold
	namedSetNode
	mapNode // the key and the set
)

// parts gives the parts of a concatenation, or else the node alone.
func (n node) parts() []node {
	if n.kind == concatNode {
		return n.args
	}
	return []node{n}
}

func (n node) isSet() bool { return n.kind == setNode || n.kind == namedSetNode }

// side says how to read a word such as "tcp": on the left of a comparison it
// starts a selector, and on the right it is a protocol.
type side bool

const (
	left  side = true
	right side = false
)

// expr reads an expression about the packet, which may be looked up in a map.
func (l *lexer) expr() node {
	n := l.concat(left)
	if l.accept("map") {
		return node{kind: mapNode, args: []node{n, l.set()}}
	}
	return n
}

func (l *lexer) atSet() bool { return l.at("{") || strings.HasPrefix(l.keyword(), "@") }

func (l *lexer) set() node {
	if !l.atSet() {
		l.unexpected()
	}
	if l.at("{") {
		return node{kind: setNode, token: token{text: l.braces()}}
	}
	return node{kind: namedSetNode, token: token{text: strings.TrimPrefix(l.word(), "@")}}
}

// value reads the right side of a comparison.
func (l *lexer) value() node {
	if l.atSet() {
		return l.set()
	}
	return l.joined(listNode, ",", func() node { return l.concat(right) })
}

func (l *lexer) concat(s side) node {
	return l.joined(concatNode, ".", func() node { return l.binary(s, 1) })
}

func (l *lexer) joined(kind nodeKind, separator string, part func() node) node {
	first := part()
	if !l.at(separator) {
		return first
	}
	n := node{kind: kind, args: append(make([]node, 0, 3), first)}
	for l.accept(separator) {
		n.args = append(n.args, part())
	}
	return n
}

// operator gives an operator's usual spelling and how tightly it binds, or 0.
func operator(word string) (string, int) {
	switch word {
	case "|", "or":
		return "|", 1
	case "^", "xor":
		return "^", 2
	case "&", "and":
		return "&", 3
	case "<<", "lshift":
		return "<<", 4
	case ">>", "rshift":
		return ">>", 4
	}
	return "", 0
}

var errTooDeep = errors.New("it nests too deeply")

func (l *lexer) binary(s side, loosest int) node {
	defer func(depth int) { l.depth = depth }(l.depth)
	if l.depth++; l.depth > maxDepth {
		l.fail(errTooDeep)
		return node{}
	}
	n := l.primary(s)
	for {
		op, binds := operator(l.keyword())
		if binds < loosest {
			return n
		}
		l.next()
		l.depth++ // each operator makes the tree one deeper
		n = node{kind: binaryNode, token: token{text: op}, args: []node{n, l.binary(s, binds+1)}}
	}
}

func (l *lexer) primary(s side) node {
	if l.accept("(") {
		n := l.binary(s, 1)
		l.expect(")")
		return n
	}
	if s == left && l.atSelector() {
		return l.selector()
	}
	n := l.literal()
	if l.accept("-") {
		return node{kind: rangeNode, args: []node{n, l.literal()}}
	}
	return n
}

func (l *lexer) literal() node {
	n := node{token: l.token}
	l.word()
	return n
}

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var (
	// bareMetaKeys may be written without "meta".
	bareMetaKeys = wordSet(`mark iif iifname iiftype iifgroup oif oifname oiftype oifgroup skuid skgid nftrace
		rtclassid ibrname obrname ibriport obriport pkttype cpu cgroup time day hour`)
	selectorHeads = wordSet(`meta ct fib numgen jhash symhash ip ip6 tcp udp udplite sctp dccp th icmp icmpv6 igmp
		ah esp comp ether vlan arp frag rt rt0 rt2 srh hbh dst mh exthdr socket osf ipsec gre gretap vxlan geneve
		@ll @nh @th @ih`)
	// optionFields may follow the name of a TCP or IP option or an SCTP chunk.
	optionFields = wordSet(`kind type length size count left right tsval tsecr subtype value ptr addr flags tsn stream
		ssn ppid init-tag a-rwnd num-outbound-streams num-inbound-streams initial-tsn cum-tsn-ack
		num-gap-ack-blocks num-dup-tsns lowest-tsn seqno new-cum-tsn`)
)

func (l *lexer) atSelector() bool { return selectorHeads[l.keyword()] || bareMetaKeys[l.keyword()] }

// selector reads the words that name a property of the packet. It knows the
// length of many that are not modelled, so that the rest of a rule can be read.
func (l *lexer) selector() node {
	n, start := node{kind: selectorNode}, l.start
	first := l.next().text
	switch {
	case bareMetaKeys[first]:
		n.text = "meta " + first
	case first == "fib":
		n.text, n.args = first, append(l.joined(concatNode, ".", l.literal).parts(), l.literal())
	case first == "numgen", first == "jhash", first == "symhash":
		n.text, n.args = first, l.modulus(first)
	case first[0] == '@': // @th,16,8
		for range 2 {
			l.expect(",")
			l.word()
		}
		n.text = first
	default:
		l.selectorWords(first)
		n.text = strings.TrimSpace(l.src[start:l.start])
		if strings.Contains(n.text, "  ") || strings.Contains(n.text, "\t") {
			n.text = strings.Join(strings.Fields(n.text), " ")
		}
	}
	return n
}

// modulus reads the rest of a numgen or a hash, and gives its modulus and offset.
func (l *lexer) modulus(kind string) []node {
	switch kind {
	case "numgen":
		l.word()
	case "jhash":
		l.concat(left)
	}
	l.expect("mod")
	args := []node{l.literal(), {token: token{text: "0"}}}
	if l.accept("seed") {
		l.word()
	}
	if l.accept("offset") {
		args[1] = l.literal()
	}
	return args
}

func (l *lexer) selectorWords(first string) {
	second := l.word()
	switch {
	case second == "option" || second == "chunk":
		if l.word(); optionFields[l.keyword()] {
			l.next()
		}
	case first == "ct" && (second == "original" || second == "reply"), first == "ipsec":
		if l.accept("spnum") {
			l.word()
		}
		l.accept("ip", "ip6")
		l.word()
	case first == "arp":
		l.accept("ip", "ether")
	case first == "osf" && second == "ttl", first == "socket" && second == "cgroupv2":
		l.word()
		l.word()
	case first == "rt" && (second == "ip" || second == "ip6"),
		selectorHeads[second] && (first == "vxlan" || first == "geneve" || first == "gre" || first == "gretap"):
		l.word()
	}
}
