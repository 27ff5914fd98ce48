// Package nft reads what "nft list" prints, as text or as JSON, into the rule
// model, and applies nft commands to the tables it has read.
//
// The meaning of a rule is written once, for nft's own syntax: JSON is printed
// in that syntax (print.go) and then read like text. scan.go, text.go and
// json.go find the tables, chains and sets, which builder.go collects. A rule
// goes through lex.go and syntax.go, which know how expressions are spelled,
// and statement.go, match.go, nat.go and selector.go, which know what they mean.
// repeats.go skips what another host has too.
package nft

import (
	"regexp"
	"strings"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// maxDepth bounds the nesting of expressions and of anonymous chains.
const maxDepth = 32

const byteOrderMark = "\ufeff"

var (
	tableHeader = regexp.MustCompile(`(?m)^[ \t]*table[ \t]+((ip|ip6|inet|bridge|arp|netdev)[ \t]+)?[^\s{]+[ \t]*\{`)
	jsonHeader  = regexp.MustCompile(`(?m)^[ \t]*\{\s*"nftables"\s*:`)
)

// head is the part of a text in which a listing must start, after any prompt.
func head(text string) string { return text[:min(len(text), 8<<10)] }

// Recognize reports whether the text starts like an nft listing of either form.
func Recognize(text string) bool {
	text = head(strings.TrimPrefix(text, byteOrderMark))
	if !strings.Contains(text, "table") { // both headers have it, and the patterns are slow
		return false
	}
	return jsonHeader.MatchString(text) || tableHeader.MatchString(text)
}

// Parser reads listings. Those that one Parser reads share their equal rules,
// chains and sets. The zero value is ready, and is safe for concurrent use.
type Parser struct {
	names  cache[string, string]
	rules  cache[ruleKey, *ruleset.Rule]
	sets   cache[setSource, *ruleset.Set]
	chains ruleset.Sharer
	// These are for repeats.go and jumps.go.
	chainTexts cache[chainText, *ruleset.Chain]
	objects    cache[objectText, *knownObject]
	soundJumps cache[uint64, struct{}]
}

// Parse reads a listing whose first line is at start. fragment says that lines
// may be missing anywhere, as after grep. The result holds no part of text.
func (p *Parser) Parse(text string, start packet.Source, fragment bool) ([]*ruleset.Table, []packet.Problem) {
	// A fragment's chains are changed afterwards, so they cannot be shared.
	return p.parse(text, start, fragment, len(text) >= largeListing && !fragment)
}

func (p *Parser) parse(text string, start packet.Source, fragment, takeShortcuts bool) ([]*ruleset.Table, []packet.Problem) {
	text = strings.TrimPrefix(text, byteOrderMark)
	start.Line = max(start.Line, 1)
	b := newBuilder(p, start.File)
	b.takesShortcuts = takeShortcuts
	if at := jsonHeader.FindStringIndex(head(text)); at != nil {
		readJSON(b, text[at[0]:], start.Line+strings.Count(text[:at[0]], "\n"))
	} else {
		readText(b, text, start.Line)
	}
	tables, problems := b.finish(fragment)
	if takeShortcuts && len(problems) > 0 { // which loop is told of must not depend on other hosts
		return p.parse(text, start, fragment, false)
	}
	return tables, problems
}

// ruleKey is all that a rule's meaning depends on.
type ruleKey struct {
	family packet.Family
	text   string
	// inner is the chain that a rule ending in "jump {" opens.
	inner string
	// blankTarget says that nft printed nothing for the rule's iptables target.
	blankTarget bool
	// typed says that the rule is from a command, not from a listing.
	typed bool
}

func (p *Parser) rule(key ruleKey) *ruleset.Rule {
	if r, ok := p.rules.get(key); ok {
		return r
	}
	key.text = strings.Clone(key.text)
	return p.rules.put(key, compileRule(key))
}

func (p *Parser) set(source setSource) *ruleset.Set {
	if s, ok := p.sets.get(source); ok {
		return s
	}
	source.declaration, source.elements = strings.Clone(source.declaration), strings.Clone(source.elements)
	return p.sets.put(source, compileSet(source))
}

// name returns a copy that does not keep the whole listing in memory.
func (p *Parser) name(name string) string {
	if kept, ok := p.names.get(name); ok {
		return kept
	}
	name = strings.Clone(name)
	return p.names.put(name, name)
}

type cache[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]V
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	v, ok := c.entries[key]
	return v, ok
}

// put returns the value that was stored first.
func (c *cache[K, V]) put(key K, v V) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first, ok := c.entries[key]; ok {
		return first
	}
	if c.entries == nil {
		c.entries = map[K]V{}
	}
	c.entries[key] = v
	return v
}
