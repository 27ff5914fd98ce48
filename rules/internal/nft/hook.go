package nft

import (
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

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
// policy is unknown until that is read too.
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
	start := l.start
	l.skipTo(";")
	base.Priority = l.priority(family, strings.ReplaceAll(text[start:l.start], " ", ""))
	return base, l.err
}

// priority reads a number, a name, or a name and an offset: "filter+10".
func (l *lexer) priority(family packet.Family, text string) int {
	names := priorities
	if family == packet.Bridge {
		names = bridgePriorities
	}
	offset := strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyz")
	named, isNamed := names[text[:len(text)-len(offset)]]
	switch {
	case !isNamed:
		return l.integer(text)
	case offset == "":
		return named
	}
	return named + l.integer(offset)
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
