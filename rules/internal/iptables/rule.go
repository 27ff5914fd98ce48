package iptables

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// rule is a rule with what it betrays of the table that holds it.
type rule struct {
	ruleset.Rule
	// facts is never nil. Few differ, so rules share them.
	*facts
	// target is the hash of the chain that it jumps or goes to, or 0.
	target uint64
}

type facts struct {
	// family and table are empty if the rule would fit any.
	family packet.Family
	table  string
	// problem says why the rule could not be read.
	problem string
	// opaque is Rule.Opaque, which is slow to ask of every node's every rule.
	opaque bool
	// usesIPSet spares most rules a search for the sets that they name.
	usesIPSet bool
	noTarget  bool
}

// builder turns arguments into rules. It keeps its buffers between rules.
type builder struct {
	words []string
	spec  spec
	known []*facts

	facts
	statements []ruleset.Statement
	comment    string
	// masked is a value of the clause in hand that stands for one not shown.
	masked string
}

// fromLine reads the arguments that a line has after the chain's name.
func (b *builder) fromLine(text, args string) *rule {
	var err error
	if b.words, err = appendWords(b.words[:0], args); err != nil {
		return unreadable(text, err.Error())
	}
	return b.fromArgs(text, b.words)
}

func (b *builder) fromArgs(text string, args []string) *rule {
	if err := b.spec.parse(args); err != nil {
		return unreadable(text, err.Error())
	}
	b.facts, b.statements, b.comment = facts{}, b.statements[:0], ""
	for i := range b.spec.basic {
		if o, start := &b.spec.basic[i], len(b.statements); o.name != "" {
			b.basic(*o)
			b.unmask(start, false)
		}
	}
	for i := range b.spec.matches {
		b.match(&b.spec.matches[i])
	}
	b.target(&b.spec.target)
	if b.problem != "" {
		return unreadable(text, b.problem)
	}
	r := &rule{Rule: ruleset.Rule{Statements: slices.Clone(b.statements), Text: text, Comment: b.comment}}
	b.opaque = r.Opaque()
	b.noTarget = b.spec.target.name == ""
	r.facts = b.sharedFacts()
	if chain := jumpTarget(&r.Rule); chain != "" {
		r.target = hash(chain)
	}
	return r
}

func (b *builder) sharedFacts() *facts {
	i := slices.IndexFunc(b.known, func(f *facts) bool { return *f == b.facts })
	if i < 0 {
		i, b.known = len(b.known), append(b.known, new(b.facts))
	}
	return b.known[i]
}

func unreadable(text, problem string) *rule {
	action := ruleset.UnknownAction{Why: "the rule cannot be read: " + problem}
	return &rule{Rule: ruleset.Rule{Statements: []ruleset.Statement{action}, Text: text}, facts: &facts{problem: problem, opaque: true}}
}

func (b *builder) basic(o option) {
	switch o.name {
	case "-s":
		b.network(ruleset.SrcAddr, o)
	case "-d":
		b.network(ruleset.DstAddr, o)
	case "-i", "-o":
		switch {
		case o.arg == "+": // iptables-save leaves it out
			b.constant(!o.not)
		case o.name == "-i":
			b.compare(ruleset.InLink, b.link(o.arg), o.not)
		default:
			b.compare(ruleset.OutLink, b.link(o.arg), o.not)
		}
	case "-p":
		if p := b.protocol(o.arg); p == 0 {
			b.constant(!o.not)
		} else if o.not {
			b.compare(ruleset.Protocol, exactly(p), true)
		} else {
			b.add(isProtocol[p])
		}
	case "-f":
		b.constant(o.not)
	}
}

// isProtocol saves nearly every rule an allocation.
var isProtocol = func() (all [256]*ruleset.Compare) {
	for p := range all {
		all[p] = &ruleset.Compare{Expr: ruleset.Protocol, Range: exactly(packet.Protocol(p))}
	}
	return all
}()

func (b *builder) match(c *clause) {
	start := len(b.statements)
	switch {
	case c.extension == nil:
		b.add(ruleset.UnknownMatch{Why: fmt.Sprintf("the %s match is not modelled", c.name)})
	case c.foreign != "":
		b.add(ruleset.UnknownMatch{Why: fmt.Sprintf("%s of the %s match is not modelled", c.foreign, c.name)})
	case c.extension.build != nil:
		c.extension.build(b, c.options)
	}
	b.unmask(start, false)
}

func (b *builder) target(c *clause) {
	start := len(b.statements)
	switch {
	case c.name == "", c.extension != nil && c.extension.build == nil:
	case c.extension == nil && c.foreign != "":
		b.add(ruleset.UnknownAction{Why: fmt.Sprintf("the %s target is not modelled", c.name)})
	case c.foreign != "":
		b.add(ruleset.UnknownAction{Why: fmt.Sprintf("%s of the %s target is not modelled", c.foreign, c.name)})
	case c.extension != nil:
		if slices.ContainsFunc(c.options, func(o option) bool { return o.not }) {
			b.fail("the options of %s cannot be negated", c.name)
		}
		c.extension.build(b, c.options)
	case b.spec.isGoto:
		b.add(ruleset.Verdict{Kind: ruleset.Goto, Chain: c.name})
	default:
		b.add(ruleset.Verdict{Kind: ruleset.Jump, Chain: c.name})
	}
	b.unmask(start, true)
}

// unmask replaces a clause's statements if one of its values was masked.
func (b *builder) unmask(start int, isTarget bool) {
	if b.masked == "" {
		return
	}
	why := fmt.Sprintf("the input has %.60q in place of the real value", b.masked)
	b.statements, b.masked = b.statements[:start], ""
	if isTarget {
		b.add(ruleset.UnknownAction{Why: why, Hidden: true})
	} else {
		b.add(ruleset.UnknownMatch{Why: why, Hidden: true})
	}
}

func (b *builder) fail(format string, args ...any) {
	if b.problem == "" {
		b.problem = fmt.Sprintf(format, args...)
	}
}

func (b *builder) add(s ruleset.Statement) { b.statements = append(b.statements, s) }

// constant adds a condition that is the same for every simulated packet.
func (b *builder) constant(holds bool) {
	if !holds {
		b.add(ruleset.Never{})
	}
}

func (b *builder) compare(e ruleset.Expr, r ruleset.Range, not bool) {
	b.add(&ruleset.Compare{Expr: e, Range: r, Not: not})
}

// anyOf adds the condition that a key equals one of some rows of ranges.
func (b *builder) anyOf(key []ruleset.Expr, rows [][]ruleset.Range, not bool) {
	if len(key) == 1 && len(rows) == 1 {
		b.compare(key[0], rows[0][0], not)
		return
	}
	set := &ruleset.Set{}
	for _, row := range rows {
		set.Elements = append(set.Elements, ruleset.Element{Key: row})
	}
	b.add(&ruleset.Member{Lookup: ruleset.Lookup{Key: key, Set: set}, Not: not})
}

// anyBit adds the condition that a value has one of some bits.
func (b *builder) anyBit(e ruleset.Expr, bits uint32, not bool) {
	b.compare(and(e, bits), ruleset.Range{}, !not)
}

func exactly[N ~uint8 | ~uint16 | ~uint32](n N) ruleset.Range {
	return ruleset.Exactly(ruleset.Number(n))
}

func constant(n uint32) ruleset.Expr { return ruleset.Constant(ruleset.Number(n)) }

func and(e ruleset.Expr, mask uint32) ruleset.Expr {
	if mask == allBits {
		return e
	}
	return &ruleset.Binary{Left: e, Op: ruleset.And, Right: constant(mask)}
}

const allBits = ^uint32(0)
