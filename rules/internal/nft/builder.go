package nft

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// maxProblems is how many problems of one listing are reported one by one.
const maxProblems = 50

// builder collects what the readers of text and of JSON find.
type builder struct {
	parser   *Parser
	file     string
	tables   []*ruleset.Table
	byName   map[[2]string]*ruleset.Table
	problems []packet.Problem
	// doubted are tables of which no chain can be taken as it is listed.
	doubted        map[*ruleset.Table]bool
	takesShortcuts bool
}

func newBuilder(p *Parser, file string) *builder {
	return &builder{parser: p, file: file, byName: map[[2]string]*ruleset.Table{}, doubted: map[*ruleset.Table]bool{}}
}

func (b *builder) problem(line int, format string, args ...any) {
	if len(b.problems) > maxProblems {
		return
	}
	cause := fmt.Sprintf(format, args...)
	if len(b.problems) == maxProblems {
		cause = "there are more problems from here on"
	}
	b.problems = append(b.problems, packet.Problem{Source: packet.Source{File: b.file, Line: line}, Cause: cause})
}

var families = wordSet("ip ip6 inet bridge arp netdev")

// table finds or adds a table: a paste may list its chains one by one.
func (b *builder) table(family, name string, line int) *ruleset.Table {
	t := b.byName[[2]string{family, name}]
	if t == nil {
		at := packet.Source{File: b.file, Line: line}
		t = ruleset.NewTable(packet.NFTables, packet.Family(b.parser.name(family)), b.parser.name(name), at)
		if b.takesShortcuts {
			b.parser.chains.Expect(t)
		}
		b.byName[[2]string{family, name}] = t
		b.tables = append(b.tables, t)
	}
	return t
}

// chain adds a chain, in place of an earlier listing of it.
func (b *builder) chain(t *ruleset.Table, name string, line int) *ruleset.Chain {
	c := &ruleset.Chain{Name: b.parser.name(name), Line: int32(line)}
	t.Chains.Put(c)
	return c
}

func addRule(c *ruleset.Chain, rule *ruleset.Rule, line, handle int) {
	c.Rules = append(c.Rules, ruleset.Listed{Rule: rule, Line: int32(line), Handle: int32(handle)})
}

func (b *builder) set(t *ruleset.Table, name string, source setSource) {
	t.Sets[b.parser.name(name)] = b.parser.set(source)
}

var (
	cutGap      = ruleset.Gap("the listing of the chain is cut off")
	elidedGap   = ruleset.Gap("rules are left out of the listing")
	fragmentGap = ruleset.Gap("the input does not show all there is to know of the chain")
)

func addGap(t *ruleset.Table, c *ruleset.Chain, gap *ruleset.Rule, line int) {
	t.Partial = true
	addRule(c, gap, line, 0)
}

func (b *builder) finish(fragment bool) ([]*ruleset.Table, []packet.Problem) {
	for _, t := range b.tables {
		if fragment || b.doubted[t] {
			doubtEverything(t)
		}
		dangling, loop := b.followJumpsOnce(t)
		t.Partial = t.Partial || dangling
		if loop != nil {
			b.problem(loop.line, "%v", loop)
		}
		b.parser.chains.Share(t)
	}
	return b.tables, b.problems
}

// doubtEverything marks a table of which any line may be missing.
func doubtEverything(t *ruleset.Table) {
	t.Partial = true
	for c := range t.Chains.All() {
		c.Rules = slices.Insert(c.Rules, 0, ruleset.Listed{Rule: fragmentGap, Line: c.Line})
	}
	for name, s := range t.Sets {
		t.Sets[name] = &ruleset.Set{Elements: slices.DeleteFunc(slices.Clone(s.Elements), isCatchAll),
			Type: s.Type, Intervals: s.Intervals, Incomplete: doubtCut}
	}
}
