package nft

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// textReader finds the tables, chains and sets of a text listing. When a block
// is cut short, it carries on with the next declaration.
type textReader struct {
	*builder
	scanner
	// held is an item that ended a block without belonging to it.
	held      *item
	anonymous int
}

func readText(b *builder, text string, line int) {
	r := textReader{builder: b, scanner: scanner{text: text, line: line}}
	lost, reported := false, false
	for it := r.read(false); it.kind != endOfText; it = r.read(false) {
		switch {
		case it.kind == opening && it.firstWord() == "table":
			r.readTable(it)
			reported = false
		case it.isEllipsis():
			lost = true
		case isPreamble(it):
			lost = lost || listsOneObject.MatchString(it.text)
		case reported:
		case len(b.tables) == 0 && it.kind == plainItem && !strings.HasPrefix(it.text, "add "): // a prompt or a banner
		default:
			b.problem(it.line, "%.60q is outside any table, and is not read", it.text)
			lost, reported = true, true
		}
	}
	for _, t := range b.tables {
		t.Partial = t.Partial || lost
	}
}

var listsOneObject = regexp.MustCompile(`list +(chain|set|map)`)

// isPreamble reports whether a line between tables is a command or a prompt.
func isPreamble(it item) bool {
	first := it.firstWord()
	isCommand := first == "flush" || first == "define" || first == "nft" || strings.Contains(it.text, " nft ")
	isPrompt := it.kind != opening && !strings.HasPrefix(first, "@") && strings.ContainsAny(first, "@0")
	return isCommand || isPrompt
}

func (r *textReader) read(inBody bool) item {
	if it := r.held; it != nil {
		r.held = nil
		return *it
	}
	return r.next(inBody)
}

// cutBy reports whether an item shows that a block has lost its end, and if so
// keeps the item for the block that it belongs to.
func (r *textReader) cutBy(it item, kind, name string) bool {
	startsAnother := it.kind == opening && isDeclaration(it.text)
	if kind == "table" { // which holds the other declarations
		startsAnother = startsAnother && it.firstWord() == "table"
	}
	if it.kind != endOfText && !startsAnother {
		return false
	}
	if n := len(r.problems); n == 0 || r.problems[n-1].Line != it.line {
		r.problem(it.line, "the listing is cut off in %s %.60q", kind, name)
	}
	held := it
	r.held = &held
	return true
}

// declared gives what stands between an opening's keyword and its brace.
func declared(it item) string {
	return strings.Trim(strings.TrimSuffix(it.text[len(it.firstWord()):], "{"), " \t\"")
}

func (r *textReader) readTable(header item) {
	family, name, ok := strings.Cut(declared(header), " ")
	if !ok {
		family, name = "ip", family
	}
	if !families[family] {
		r.problem(header.line, "the family %.60q is not known, so its table is not read", family)
		r.skipBlock()
		return
	}
	t := r.table(family, strings.Trim(name, " \t\""), header.line)
	for {
		it := r.read(false)
		switch first := it.firstWord(); {
		case it.kind == closing:
			return
		case r.cutBy(it, "table", t.Name):
			t.Partial = true
			return
		case it.kind == opening && first == "chain":
			r.readOrRepeatChain(t, it)
		case it.kind == opening && (first == "set" || first == "map"):
			r.readSet(t, declared(it))
		case it.kind == opening && objectKinds[first]:
			r.skipBlock()
		case first == "flags":
			t.Dormant = strings.Contains(it.text, "dormant")
		case first == "comment", it.kind == brokenItem:
		default:
			if !it.isEllipsis() && !t.Partial {
				r.problem(it.line, "%.60q is outside any chain, and is not read", it.text)
			}
			t.Partial = true
			if it.kind == opening {
				r.skipBlock()
			}
		}
	}
}

// objectKinds start the declarations that rules only refer to.
var objectKinds = wordSet("counter quota limit ct secmark synproxy flowtable meter tunnel")

func (r *textReader) skipBlock() {
	for depth := 1; depth > 0; {
		switch r.read(true).kind {
		case opening:
			depth++
		case closing:
			depth--
		case endOfText:
			return
		}
	}
}

// readChain returns the handle after the closing brace, where the rule that
// opens an anonymous chain has its own.
func (r *textReader) readChain(t *ruleset.Table, c *ruleset.Chain, depth int) (handle int) {
	policyInDoubt := false
	for {
		it := r.read(true)
		key := ruleKey{family: t.Family, text: it.text, blankTarget: it.padded && endsInCounter(it.text)}
		switch first := it.firstWord(); {
		case it.kind == closing:
			if c.Base != nil && c.Base.Policy == packet.Undecided && !policyInDoubt {
				c.Base.Policy = packet.Accepted
			}
			return it.handle
		case r.cutBy(it, "chain", c.Name):
			addGap(t, c, cutGap, it.line)
			return 0
		case it.kind == brokenItem:
		case it.isEllipsis():
			addGap(t, c, elidedGap, it.line)
			policyInDoubt = true
		case it.kind == opening:
			r.readAnonymous(t, c, it, depth+1)
		case first == "type":
			r.hook(t, c, it.text, it.line)
		case first == "policy":
			r.policy(c, strings.TrimSpace(it.text[len(first):]), it.line)
			policyInDoubt = true
		case first == "flags", first == "comment" && len(c.Rules) == 0 && it.handle == 0 && isOnlyComment(it.text):
		default:
			addRule(c, r.parser.rule(key), it.line, it.handle)
		}
	}
}

func isOnlyComment(text string) bool {
	l := newLexer(text)
	l.next()
	l.next()
	return l.done()
}

func (r *textReader) readAnonymous(t *ruleset.Table, parent *ruleset.Chain, it item, depth int) {
	if depth > maxDepth {
		r.problem(it.line, "anonymous chains nest more than %d deep", maxDepth)
		addGap(t, parent, cutGap, it.line)
		r.skipBlock()
		return
	}
	r.anonymous++
	// No declared chain has a space in its name.
	inner := r.chain(t, "anonymous "+strconv.Itoa(r.anonymous), it.line)
	inner.Anonymous = true
	handle := r.readChain(t, inner, depth)
	addRule(parent, r.parser.rule(ruleKey{family: t.Family, text: it.text, inner: inner.Name}), it.line, handle)
}

func (r *textReader) readSet(t *ruleset.Table, name string) {
	var source setSource
	for {
		it := r.read(true)
		if cut := r.cutBy(it, "set", name); cut || it.kind == closing {
			if cut {
				source.doubt, t.Partial = doubtCut, true
			}
			r.set(t, name, source)
			return
		}
		switch first := it.firstWord(); {
		case first == "type" || first == "typeof":
			source.declaration = it.text
		case first == "flags":
			source.intervals = strings.Contains(it.text, "interval")
		case first == "elements" || first == "elements=":
			_, list, _ := strings.Cut(it.text, "{")
			source.elements = strings.TrimSuffix(list, "}")
			if it.kind == brokenItem { // its last element may be cut off too
				source.elements = list[:max(strings.LastIndexByte(list, ','), 0)]
			}
		case first == "limit" || first == "quota" || first == "ct":
			source.doubt = doubtLimited
		case !setOptions[first]:
			source.doubt = doubtCut
		}
	}
}

var setOptions = wordSet("size timeout gc-interval policy auto-merge counter comment last")
