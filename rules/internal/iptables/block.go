package iptables

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file reads the rules of a regular table a chain at a time. A chain that an
// earlier dump has too is only compared with it.

// block is the lines of one chain that stand in a row. The chain has no Base, and the line numbers of the dump that had it first.
type block struct {
	chain *ruleset.Chain
	// rules are the chain's, with their facts.
	rules []*rule
	summary
}

// summary is what a dump's result needs to know of some rules, so that they need not be visited again.
type summary struct {
	family packet.Family
	// jumps is the sum of their hashOfJump.
	jumps  uint64
	opaque int32
	// widest is the length of the longest rule, and widestWithoutTarget that of the longest with no target.
	widest, widestWithoutTarget int32
	usesIPSet                   bool
}

func (s *summary) add(later *summary) {
	s.family = cmp.Or(s.family, later.family)
	s.jumps += later.jumps
	s.opaque += later.opaque
	s.widest = max(s.widest, later.widest)
	s.widestWithoutTarget = max(s.widestWithoutTarget, later.widestWithoutTarget)
	s.usesIPSet = s.usesIPSet || later.usesIPSet
}

func newBlock(name string, rules []*rule, line int32) *block {
	b := &block{chain: &ruleset.Chain{Name: name, Rules: make([]ruleset.Listed, len(rules))}, rules: slices.Clone(rules)}
	from := hash(name)
	for i, r := range rules {
		b.chain.Rules[i] = ruleset.Listed{Rule: &r.Rule, Line: line + int32(i)}
		one := summary{family: r.family, jumps: hashOfJump(from, r.target), widest: int32(len(r.Text)), usesIPSet: r.usesIPSet}
		if r.opaque {
			one.opaque = 1
		}
		if r.noTarget {
			one.widestWithoutTarget = one.widest
		}
		b.add(&one)
	}
	return b
}

// cutFrom returns what follows the block, if the text starts with it and has no more rules of its chain there.
func (b *block) cutFrom(text string) (rest string, ok bool) {
	for _, r := range b.rules {
		line := afterCounters(text)
		n := len(r.Text)
		if len(line) <= n || line[n] != '\n' || line[:n] != r.Text {
			return "", false
		}
		text = line[n+1:]
	}
	return text, !startsWithRuleOf(text, b.chain.Name)
}

// versions are the first few blocks that were read for a chain's name. More would not
// pay: a chain is the same on most nodes, or else it differs on all.
type versions [4]atomic.Pointer[block]

func newVersions(string) *versions { return new(versions) }

func (v *versions) add(b *block) {
	for i := range v {
		if v[i].CompareAndSwap(nil, b) {
			return
		}
	}
}

// cutFrom returns the version with which a text starts, or nil.
func (v *versions) cutFrom(text string) (b *block, rest string) {
	for i := range v {
		b = v[i].Load()
		if b == nil {
			break
		}
		if rest, ok := b.cutFrom(text); ok {
			return b, rest
		}
	}
	return nil, text
}

// maxCounters is the length of "[PACKETS:BYTES] " with the largest numbers.
const maxCounters = 44

// afterCounters skips what iptables-save -c puts before a rule.
func afterCounters(text string) string {
	if text == "" || text[0] != '[' {
		return text
	}
	end := 1
	for end < min(len(text), maxCounters-2) && '0' <= text[end] && text[end] <= ':' {
		end++
	}
	if rest, ok := strings.CutPrefix(text[end:], "] "); ok {
		return rest
	}
	return text
}

// chainAtStart returns the chain of the rule with which a text starts, or "".
func chainAtStart(text string) string {
	rest, isRule := strings.CutPrefix(afterCounters(text), "-A ")
	name, _, hasArgs := strings.Cut(rest, " ")
	if !isRule || !hasArgs {
		return ""
	}
	return name
}

func startsWithRuleOf(text, chain string) bool {
	rest, isRule := strings.CutPrefix(afterCounters(text), "-A ")
	return isRule && len(rest) > len(chain) && rest[len(chain)] == ' ' && rest[:len(chain)] == chain
}

// placedBlock is a block, and the line at which one dump has it.
type placedBlock struct {
	*block
	line int32
}

// blockReader reads blocks for one goroutine.
type blockReader struct {
	// parser is nil for the first dump, which has nothing to find in the caches, and whose text is kept.
	parser   *Parser
	builder  builder
	lastName *cached[*versions]
	lastRule *cached[*rule]
	rules    []*rule
}

// readAll reads rules for as long as the text has them. It reports false if one is not regular.
func (br *blockReader) readAll(blocks []placedBlock, text string, line int32) (_ []placedBlock, rest string, ok bool) {
	for name := chainAtStart(text); name != ""; name = chainAtStart(text) {
		var b *block
		b, text = br.findOrRead(name, text, line)
		if b == nil {
			return nil, "", false
		}
		blocks = append(blocks, placedBlock{b, line})
		line += int32(len(b.rules))
	}
	return blocks, text, true
}

func (br *blockReader) findOrRead(name, text string, line int32) (b *block, rest string) {
	if br.parser == nil {
		return br.read(strings.Clone(name), text, line) // names that lie together are quicker to go through
	}
	br.lastName = br.parser.names.after(br.lastName, name, newVersions)
	known := br.lastName.value
	b, rest = known.cutFrom(text)
	if b != nil {
		return b, rest
	}
	b, rest = br.read(br.lastName.text, text, line)
	if b != nil {
		known.add(b)
	}
	return b, rest
}

// read returns nil if a rule is not regular.
func (br *blockReader) read(name, text string, line int32) (b *block, rest string) {
	if !isOneWord(name) {
		return nil, ""
	}
	br.rules = br.rules[:0]
	for startsWithRuleOf(text, name) {
		ruleText, rest, _ := strings.Cut(afterCounters(text), "\n")
		if !isRegularLine(ruleText) {
			return nil, ""
		}
		r := br.rule(ruleText, len("-A ")+len(name))
		if r.problem != "" {
			return nil, ""
		}
		br.rules = append(br.rules, r)
		text = rest
	}
	return newBlock(name, br.rules, line), text
}

func (br *blockReader) rule(text string, argsAt int) *rule {
	if br.parser == nil {
		return br.builder.fromLine(text, text[argsAt:])
	}
	br.lastRule = br.parser.rules.after(br.lastRule, text, func(kept string) *rule { return br.builder.fromLine(kept, kept[argsAt:]) })
	return br.lastRule.value
}

func isOneWord(name string) bool {
	return name != "" && strings.IndexByte(name, '\t') < 0 && strings.IndexByte(name, '\n') < 0
}

// isRegularLine reports whether reading.lines would yield a line as it stands.
func isRegularLine(line string) bool {
	return len(strings.TrimSpace(line)) == len(line) && strings.IndexByte(line, '\r') < 0 && !strings.HasSuffix(line, endOfWarning)
}
