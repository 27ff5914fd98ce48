package nft

import (
	"errors"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

// relation reads a relational operator. None at all is "", which for flags
// does not mean "==".
func (l *lexer) relation() string {
	op := l.keyword()
	switch op {
	case "==", "!=", "<", "<=", ">", ">=", "!":
	case "eq", "ne", "lt", "le", "gt", "ge":
		op = map[string]string{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}[op]
	default:
		return ""
	}
	l.next()
	return op
}

// match reads the rest of a comparison.
func (c *compiler) match(subject node) {
	op, value := c.relation(), c.value()
	if c.accept("/") { // tcp flags syn / syn,ack
		subject = node{kind: binaryNode, token: token{text: "&"}, args: []node{subject, c.flagMask()}}
	}
	if c.done() && isStump(value) {
		c.fail(errors.New("a part of it is left out"))
	}
	if c.err != nil {
		return
	}
	switch err := c.compare(subject, op, value); {
	case errors.Is(err, errAbsent):
		c.add(ruleset.Never{})
	case err != nil:
		c.add(ruleset.UnknownMatch{Why: err.Error()})
	}
}

// isStump reports whether a rule's last word, which should be a value, shows
// that someone shortened the rule.
func isStump(value node) bool {
	if value.kind != literalNode || value.quoted {
		return false
	}
	_, isVerdict := verdictKinds[value.text]
	return isVerdict || strings.Contains(value.text, "..") || strings.Contains(value.text, "…")
}

// flagMask reads "syn,ack" as "syn | ack".
func (l *lexer) flagMask() node {
	n := l.value()
	if n.kind == listNode {
		n.kind, n.text = binaryNode, "|"
	}
	return n
}

// randomBits is the mask with which nft shows iptables' statistic match.
const randomBits = 1<<31 - 1

// labelNumber reads a conntrack label that is given by its number.
func labelNumber(value node) (uint8, bool) {
	number, err := strconv.ParseUint(value.text, 10, 8)
	return uint8(number), err == nil && value.kind == literalNode && number <= ruleset.MaxLabel
}

func (c *compiler) compare(subject node, op string, value node) error {
	if subject.text == "meta skuid" || subject.text == "meta skgid" {
		c.add(ruleset.SocketMatch{}) // without a socket the rule ends, however it is negated
		return nil
	}
	if label, ok := labelNumber(value); ok && subject.text == "ct label" && op == "" {
		c.add(ruleset.HasLabel(label))
		return nil
	}
	if mask, ok := masked(subject, "meta random"); ok && mask == randomBits && op == "<" {
		limit, err := integerType.constant(value)
		if err == nil {
			c.add(ruleset.Chance(min(float64(limit.Lo)/(randomBits+1), 1)))
		}
		return err
	}
	if subject.text == "meta pkttype" && c.belowIP() && onlyGroupFrames(value) {
		c.test(selectors[subject.text].expr, ruleset.Exactly(ruleset.Number(packetBroadcast)), op == "!=")
		return nil
	}
	if subject.kind == concatNode && value.kind == concatNode {
		return c.compareParts(subject, op, value)
	}
	if value.isSet() {
		lookup, err := c.lookup(subject, value, shape{})
		if err == nil && op != "" && op != "==" && op != "!=" {
			err = notUnderstood(op)
		}
		if err == nil {
			c.add(&ruleset.Member{Lookup: lookup, Not: op == "!="})
		}
		return err
	}
	o, err := c.operand(subject, nil)
	if err != nil {
		return err
	}
	if f, ok := o.expr.(ruleset.Fib); ok && f.Result == ruleset.FibLink && !value.quoted {
		if exists, isBoolean := booleanType.names[value.text]; isBoolean {
			c.test(f, ruleset.Range{}, (exists == 1) != (op == "!="))
			return nil
		}
	}
	r, err := o.typ.span(value)
	if err != nil {
		return err
	}
	// nft takes "new | related" for any of the two, but lists an equality so.
	listedEquality := value.kind == binaryNode && !c.typed
	anyOf := op == "" && subject.kind != binaryNode && !listedEquality
	testsBits := anyOf || op == "!"
	if o.typ.flags && r.Single() && testsBits {
		c.test(&ruleset.Binary{Left: o.expr, Op: ruleset.And, Right: ruleset.Constant(r.From)}, ruleset.Range{}, op == "")
		return nil
	}
	return c.relate(o, op, r)
}

func (c *compiler) relate(o operand, op string, r ruleset.Range) error {
	switch {
	case op == "" || op == "==" || op == "!=":
		c.test(o.expr, r, op == "!=")
	case op == "!" || !r.Single() || !o.typ.ordered():
		return notUnderstood(op)
	case op == "<=" || op == ">":
		c.test(o.expr, ruleset.Range{To: r.To}, op == ">")
	default:
		c.test(o.expr, ruleset.Range{From: r.From, To: o.typ.all().To}, op == "<")
	}
	return nil
}

// compareParts reads "a . b == 1 . 2" as a search of a set of one element.
func (c *compiler) compareParts(subject node, op string, value node) error {
	key, types, err := c.key(subject)
	if err != nil {
		return err
	}
	spans, err := spans(types, value)
	testsEquality := op == "" || op == "==" || op == "!="
	if err != nil || len(spans) != len(types) || !testsEquality {
		return errNoConstant
	}
	set := &ruleset.Set{Elements: []ruleset.Element{{Key: spans}}}
	c.add(&ruleset.Member{Lookup: ruleset.Lookup{Key: key, Set: set}, Not: op == "!="})
	return nil
}

// test adds a comparison, or settles it if every simulated packet is alike in it.
func (c *compiler) test(e ruleset.Expr, r ruleset.Range, not bool) {
	fixed, isFixed := e.(ruleset.Constant)
	switch {
	case !isFixed:
		c.add(&ruleset.Compare{Expr: e, Range: r, Not: not})
	case r.Contains(ruleset.Value(fixed)) == not:
		c.add(ruleset.Never{})
	}
}

// onlyGroupFrames reports whether the packet types are broadcast or multicast.
func onlyGroupFrames(value node) bool {
	if value.kind != literalNode && value.kind != setNode {
		return false
	}
	for l := newLexer(value.text); !l.done(); {
		if !l.accept("broadcast", "multicast", ",") {
			return false
		}
	}
	return true
}
