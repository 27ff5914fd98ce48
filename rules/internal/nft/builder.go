package nft

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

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
}

func newBuilder(p *Parser, file string) *builder {
	return &builder{parser: p, file: file, byName: map[[2]string]*ruleset.Table{}}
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
		t = ruleset.NewTable(packet.NFTables, packet.Family(b.parser.name(family)), b.parser.name(name), packet.Source{File: b.file, Line: line})
		b.byName[[2]string{family, name}] = t
		b.tables = append(b.tables, t)
	}
	return t
}

// chain adds a chain, in place of an earlier listing of it.
func (b *builder) chain(t *ruleset.Table, name string, line int) *ruleset.Chain {
	c := &ruleset.Chain{Name: b.parser.name(name), Line: int32(line)}
	t.Chains[c.Name] = c
	return c
}

func (b *builder) rule(c *ruleset.Chain, key ruleKey, line, handle int) {
	c.Rules = append(c.Rules, ruleset.Listed{Rule: b.parser.rule(key), Line: int32(line), Handle: int32(handle)})
}

func (b *builder) set(t *ruleset.Table, name string, source setSource) {
	t.Sets[b.parser.name(name)] = b.parser.set(source)
}

var (
	cutGap      = ruleset.Gap("the listing of the chain is cut off")
	elidedGap   = ruleset.Gap("rules are left out of the listing")
	fragmentGap = ruleset.Gap("the input has only some lines of the chain")
)

func addGap(t *ruleset.Table, c *ruleset.Chain, gap *ruleset.Rule, line int) {
	t.Partial = true
	c.Rules = append(c.Rules, ruleset.Listed{Rule: gap, Line: int32(line)})
}

var (
	chainTypes = map[string]ruleset.ChainType{"filter": ruleset.FilterChain, "nat": ruleset.NATChain, "route": ruleset.RouteChain}
	hooks      = map[string]packet.Hook{
		"prerouting": packet.Prerouting, "input": packet.Input, "forward": packet.Forward, "output": packet.Output,
		"postrouting": packet.Postrouting, "ingress": packet.Ingress, "egress": packet.Egress,
	}
	policies         = map[string]packet.Action{"accept": packet.Accepted, "drop": packet.Dropped}
	priorities       = map[string]int{"raw": -300, "mangle": -150, "dstnat": -100, "filter": 0, "security": 50, "srcnat": 100}
	bridgePriorities = map[string]int{"dstnat": -300, "filter": -200, "out": 100, "srcnat": 300}
)

// hook attaches a chain as "type filter hook input priority 0" says. Its
// policy is unknown until setPolicy.
func (b *builder) hook(t *ruleset.Table, c *ruleset.Chain, text string, line int) {
	base, err := parseBase(t.Family, b.parser.name(text+";"))
	if err != nil {
		b.problem(line, "the hook of chain %.60q cannot be read: %v", c.Name, err)
		t.Partial = true
		return
	}
	c.Base, c.Line = base, int32(line)
}

func parseBase(family packet.Family, text string) (*ruleset.Base, error) {
	l, base := newLexer(text), &ruleset.Base{Policy: packet.Undecided, Text: text}
	l.expect("type")
	base.Type = oneOf(&l, chainTypes)
	l.expect("hook")
	base.Hook = oneOf(&l, hooks)
	for more := true; more; {
		switch {
		case l.accept("device"):
			base.Links = append(base.Links, l.name())
		case l.accept("devices"):
			l.expect("=")
			for links := newLexer(l.braces()); !links.done(); links.accept(",") {
				base.Links = append(base.Links, links.name())
			}
		default:
			more = false
		}
	}
	l.expect("priority")
	names := priorities
	if family == packet.Bridge {
		names = bridgePriorities
	}
	if _, named := names[l.keyword()]; named {
		base.Priority = oneOf(&l, names)
		if l.at("+", "-") {
			sign := l.next().text
			base.Priority += l.integer(sign + l.word())
		}
	} else {
		base.Priority = l.integer(l.word())
	}
	l.expect(";")
	return base, l.err
}

func oneOf[T any](l *lexer, choices map[string]T) T {
	v, ok := choices[l.keyword()]
	if !ok {
		l.unexpected()
	}
	l.next()
	return v
}

func (l *lexer) integer(text string) int {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		l.fail(notUnderstood(text))
	}
	return int(n)
}

func (b *builder) policy(c *ruleset.Chain, word string, line int) {
	if c.Base == nil || !setPolicy(c.Base, word) {
		b.problem(line, "the policy of chain %.60q cannot be read", c.Name)
		return
	}
	c.Line = int32(line)
}

func setPolicy(base *ruleset.Base, word string) bool {
	policy, ok := policies[word]
	if ok {
		l := newLexer(base.Text)
		l.skipTo(";")
		base.Policy, base.Text = policy, base.Text[:l.end]+" policy "+word+";"
	}
	return ok
}

func (b *builder) finish(fragment bool) ([]*ruleset.Table, []packet.Problem) {
	for _, t := range b.tables {
		if fragment {
			doubtEverything(t)
		}
		dangling, loop := followJumps(t)
		t.Partial = t.Partial || dangling
		if loop != nil {
			b.problem(loop.line, "%v", loop)
		}
	}
	return b.tables, b.problems
}

// doubtEverything marks a table of which any line may be missing.
func doubtEverything(t *ruleset.Table) {
	t.Partial = true
	for _, c := range t.Chains {
		c.Rules = slices.Insert(c.Rules, 0, ruleset.Listed{Rule: fragmentGap, Line: c.Line})
	}
	for name, s := range t.Sets {
		t.Sets[name] = &ruleset.Set{Elements: slices.DeleteFunc(slices.Clone(s.Elements), isCatchAll),
			Type: s.Type, Intervals: s.Intervals, Incomplete: doubtCut}
	}
}

// loopError is a jump that leads back to a chain on the way to it.
type loopError struct {
	from, to string
	line     int
}

func (e *loopError) Error() string {
	return fmt.Sprintf("chains loop: %.60q leads back to %.60q", e.from, e.to)
}

// followJumps reports whether a rule jumps to a chain that the table lacks, as
// after "nft list chain", and finds the first loop.
func followJumps(t *ruleset.Table) (dangling bool, loop *loopError) {
	type frame struct {
		chain   *ruleset.Chain
		next    int // rule
		targets []string
	}
	const open, closed = 1, 2
	state := make(map[*ruleset.Chain]uint8, len(t.Chains))
	seenMaps := map[string]bool{} // a large map that many rules use is followed once
	var stack []frame
	for _, root := range slices.SortedFunc(maps.Values(t.Chains), inListedOrder) {
		if state[root] == 0 {
			state[root], stack = open, append(stack, frame{chain: root})
		}
		for len(stack) > 0 {
			f := &stack[len(stack)-1]
			switch {
			case len(f.targets) > 0:
				to := t.Chains[f.targets[0]]
				f.targets = f.targets[1:]
				switch {
				case to == nil:
					dangling = true
				case state[to] == 0:
					state[to], stack = open, append(stack, frame{chain: to})
				case state[to] == open && loop == nil:
					loop = &loopError{f.chain.Name, to.Name, int(f.chain.Rules[f.next-1].Line)}
				}
			case f.next < len(f.chain.Rules):
				rule := f.chain.Rules[f.next].Rule
				f.next++
				if name := verdictMapOf(rule); name == "" || !seenMaps[name] {
					f.targets = t.Targets(rule)
				}
			default:
				for _, r := range f.chain.Rules {
					seenMaps[verdictMapOf(r.Rule)] = true
				}
				state[f.chain], stack = closed, stack[:len(stack)-1]
			}
		}
	}
	return dangling, loop
}

func inListedOrder(a, b *ruleset.Chain) int {
	if a.Line != b.Line {
		return cmp.Compare(a.Line, b.Line)
	}
	return cmp.Compare(a.Name, b.Name)
}

// verdictMapOf names the map with which a rule ends, if it does.
func verdictMapOf(r *ruleset.Rule) string {
	if len(r.Statements) > 0 {
		if m, ok := r.Statements[len(r.Statements)-1].(*ruleset.VerdictMap); ok {
			return m.Name
		}
	}
	return ""
}
