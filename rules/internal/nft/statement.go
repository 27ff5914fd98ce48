package nft

import (
	"errors"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// compiler turns the text of one rule into statements.
type compiler struct {
	lexer
	ruleKey
	rule *ruleset.Rule
	// version and protocol are what the statements so far have made sure of.
	version  int
	protocol packet.Protocol
	// doubt is of a statement that changes nothing but may end the rule. It
	// only matters if another follows.
	doubt error
}

// maxFailures bounds how often the rest of a bad rule is read again.
const maxFailures = 8

// compileRule never fails: what it cannot read becomes an unknown statement.
func compileRule(key ruleKey) *ruleset.Rule {
	c := compiler{lexer: newLexer(key.text), ruleKey: key, rule: &ruleset.Rule{Text: key.text}}
	switch key.family {
	case packet.IPv4:
		c.version = 4
	case packet.IPv6:
		c.version = 6
	}
	for failures := 0; !c.done() && failures < maxFailures; {
		start := c.start
		if c.statement(); c.err == nil {
			continue
		}
		failures++
		c.unknownAction(c.err)
		c.seek(start)
		c.next()
		c.skipTo("comment", "accept", "drop", "return", "jump", "goto")
		c.err = nil
	}
	if key.blankTarget {
		c.add(ruleset.UnknownAction{Why: "nft does not show its iptables target", Hidden: true})
	}
	return c.rule
}

func (c *compiler) add(s ruleset.Statement) {
	if c.err != nil {
		return
	}
	if c.doubt != nil {
		c.rule.Statements = append(c.rule.Statements, ruleset.UnknownMatch{Why: c.doubt.Error()})
		c.doubt = nil
	}
	c.rule.Statements = append(c.rule.Statements, s)
	if test, ok := s.(*ruleset.Compare); ok && !test.Not && test.Range.Single() {
		switch test.Expr {
		case ruleset.IPVersion:
			c.version = int(test.Range.From.Lo)
		case ruleset.Protocol:
			c.protocol = packet.Protocol(test.Range.From.Lo)
		}
	}
}

func (c *compiler) unknownAction(err error) {
	c.rule.Statements = append(c.rule.Statements, ruleset.UnknownAction{Why: err.Error()})
}

// act adds an action, unless compiling it gave an error.
func (c *compiler) act(action ruleset.Statement, err error) {
	switch {
	case c.err != nil:
	case errors.Is(err, errAbsent):
		c.add(ruleset.Never{})
	case err != nil:
		c.unknownAction(err)
	default:
		c.add(action)
	}
}

func (c *compiler) statement() {
	if c.atSelector() {
		c.expressionStatement()
		return
	}
	if c.at("jump", "goto") && c.inner != "" && strings.TrimSpace(c.src[c.end:]) == "{" {
		c.add(ruleset.Verdict{Kind: verdictKinds[c.next().text], Chain: c.inner})
		c.next()
		return
	}
	if _, ok := verdictKinds[c.keyword()]; ok {
		c.add(c.verdict())
		return
	}
	switch word := c.keyword(); word {
	case "(":
		c.expressionStatement()
	case "comment":
		c.next()
		c.comment()
	case "counter", "log", "last", "flow", "limit", "quota", "meter":
		c.next()
		c.bookkeeping(word)
	case "dnat", "snat", "masquerade", "redirect":
		c.next()
		c.act(c.nat(word))
	case "reject":
		c.next()
		c.act(c.reject())
	case "notrack":
		c.next()
		c.add(ruleset.NoTrack{})
	case "queue":
		c.skipTo("comment")
		c.add(ruleset.Queue{})
	case "add", "update":
		c.next()
		c.remember()
	case "xt":
		c.next()
		c.extension()
	case "tproxy", "synproxy", "dup", "fwd", "delete":
		c.fail(notModelled(word))
	default:
		if !strings.HasPrefix(word, "#") {
			c.unexpected()
			return
		}
		c.untranslated()
	}
}

var verdictKinds = map[string]ruleset.VerdictKind{
	"accept": ruleset.Accept, "drop": ruleset.Drop, "continue": ruleset.Continue,
	"return": ruleset.Return, "jump": ruleset.Jump, "goto": ruleset.Goto,
}

func (l *lexer) verdict() ruleset.Verdict {
	kind, ok := verdictKinds[l.keyword()]
	if !ok {
		l.unexpected()
	}
	l.next()
	if kind == ruleset.Jump || kind == ruleset.Goto {
		return ruleset.Verdict{Kind: kind, Chain: l.name()}
	}
	return ruleset.Verdict{Kind: kind}
}

func (c *compiler) comment() {
	// nft does not escape the quotes in a comment.
	if c.token.quoted && c.end < len(c.src) && !isSpace[c.src[c.end]] {
		last := strings.LastIndexByte(c.src, '"')
		c.rule.Comment = c.src[c.start+1 : last]
		c.seek(last + 1)
		return
	}
	c.rule.Comment = c.word()
}

// expressionStatement reads a match, a verdict map or an assignment.
func (c *compiler) expressionStatement() {
	subject := c.expr()
	switch {
	case c.err != nil:
	case subject.text == "ct count":
		c.accept("over")
		c.word()
		c.add(ruleset.UnknownMatch{Why: "it depends on how many connections there are"})
	case c.accept("vmap"):
		lookup, err := c.lookup(subject, c.set(), shape{verdicts: true})
		c.act(&ruleset.VerdictMap{Lookup: lookup}, err)
	case subject.kind == selectorNode && c.accept("set"):
		c.assign(subject.text, c.joined(listNode, ",", c.expr))
	default:
		c.match(subject)
	}
}

// harmless are the things that a rule can set without changing a packet's fate.
var harmless = map[string]bool{
	"meta nftrace": true, "meta priority": true, "tcp option maxseg size": true,
	"ip dscp": true, "ip6 dscp": true, "ip ecn": true, "ip6 ecn": true, "ip6 flowlabel": true,
	"ct helper": true, "ct timeout": true, "ct expectation": true, "ct event": true, "ct label": true,
}

func (c *compiler) assign(target string, value node) {
	if err := c.imply(target); err != nil {
		c.act(nil, err)
		return
	}
	label, isLabel := labelNumber(value)
	switch {
	case target == "ct label" && isLabel:
		c.act(ruleset.SetLabel(label), nil)
	case target == "meta mark" || target == "ct mark":
		o, err := c.operand(value, integerType)
		if err == nil && (!o.typ.ordered() || o.typ.bits > 32) {
			err = errNoConstant
		}
		c.act(&ruleset.SetMark{Field: selectors[target].expr.(ruleset.Field), Value: o.expr}, err)
	case !harmless[target]:
		c.act(nil, notModelled(target+" set"))
	case value.kind == mapNode:
		c.doubt = notModelled(target + " set … map")
	}
}

// bookkeeping reads the rest of a statement that counts, logs or limits.
func (c *compiler) bookkeeping(kind string) {
	if c.accept("name") && c.expr().kind == mapNode {
		c.doubt = notModelled(kind + " name … map")
	}
	switch kind {
	case "counter":
		for c.accept("packets", "bytes") {
			c.word()
		}
	case "last":
		if c.accept("used") {
			c.word()
		}
	case "log":
		c.logOptions()
	case "flow":
		c.accept("add", "offload")
		c.set()
		c.doubt = errors.New("it goes on only if the flow can be offloaded")
	case "meter":
		c.skipTo("{")
		c.braces()
		fallthrough
	default:
		c.amounts()
		c.doubt = nil
		c.add(ruleset.UnknownMatch{Why: "its " + kind + " depends on earlier traffic"})
	}
}

// amounts reads what follows "limit" or "quota": rate over 1 mbytes/second burst 5 kbytes.
func (l *lexer) amounts() {
	for {
		word, _, _ := strings.Cut(l.keyword(), "/")
		isNumber := word != "" && word[0] >= '0' && word[0] <= '9'
		if !isNumber && !amountWords[word] {
			return
		}
		l.next()
	}
}

var amountWords = wordSet("rate over until burst used packets bytes kbytes mbytes")

func (l *lexer) logOptions() {
	for {
		switch {
		case l.accept("prefix", "level", "group", "snaplen", "queue-threshold"):
			l.word()
		case l.accept("flags"):
			l.accept("tcp", "ip")
			l.value()
		default:
			return
		}
	}
}

// remember reads the rest of "add @set { key timeout 3h }".
func (c *compiler) remember() {
	set := c.set()
	c.expect("{")
	key := c.concat(left)
	_, conditional := c.elementOptions()
	if c.at(":") {
		c.fail(errors.New("adding to a map is not modelled"))
	}
	if c.expect("}"); c.err != nil {
		return
	}
	exprs, _, err := c.key(key)
	c.act(&ruleset.Remember{List: set.text, Key: exprs}, err)
	if conditional {
		c.add(ruleset.UnknownMatch{Why: "its limit depends on earlier traffic"})
	}
}
