package nft

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// jsonReader reads a JSON listing one object at a time.
type jsonReader struct {
	*builder
	text         string
	offset, line int // how far lines have been counted

	// current is the table being listed. nft lists all its chains and then
	// their rules, in the same order; unfinished are those that may have more.
	current    *ruleset.Table
	unfinished []*ruleset.Chain
	// declared are the chains of the document in hand.
	declared map[*ruleset.Chain]bool

	// repeatable is what readObject has read, if repeats.go may repeat it. handleAt is the offset of its handle.
	repeatable *knownObject
	handleAt   int
}

func readJSON(b *builder, text string, line int) {
	r := jsonReader{builder: b, text: text, line: line}
	for start := 0; ; {
		end, err := r.document(start)
		if err != nil {
			r.cut(end, err)
			return
		}
		next := jsonHeader.FindStringIndex(head(text[end:]))
		if next == nil {
			if rest := strings.TrimLeft(text[end:], " \t\r\n"); Recognize(rest) || strings.HasPrefix(rest, "{") {
				b.problem(r.lineAt(len(text)-len(rest)), "what follows the JSON is not read")
			}
			return
		}
		start = end + next[0]
	}
}

var (
	errJSONCut     = errors.New("the JSON is cut off")
	errJSONInvalid = errors.New("the JSON is not valid from here on")
)

// document reads {"nftables": [ … ]} and returns where it stopped.
func (r *jsonReader) document(at int) (int, error) {
	r.declared = map[*ruleset.Chain]bool{}
	at += strings.IndexByte(r.text[at:], ':') + 1
	for expected := "["; ; {
		for at < len(r.text) && isSpace[r.text[at]] {
			at++
		}
		if at == len(r.text) {
			return len(strings.TrimRight(r.text, " \t\r\n")), errJSONCut
		}
		switch b := r.text[at]; {
		case strings.IndexByte(expected, b) < 0:
			return at, errJSONInvalid
		case b == '}':
			return at + 1, nil
		case b == ']':
			at, expected = at+1, "}"
		case b != '{':
			at, expected = at+1, "{]"
		default:
			object, err := firstObject(r.text[at:])
			if err != nil {
				return at, err
			}
			if !r.readOrRepeatObject(object, r.lineAt(at)) {
				return at, errJSONInvalid
			}
			at, expected = at+len(object), ",]"
		}
	}
}

var inJSONStructure = byteSet(`"\{}[]`)

// firstObject gives the object with which the text starts, valid or not. It is several
// times as fast as a json.Decoder, and bounds the depth to which gjson recurses.
func firstObject(text string) (string, error) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case !inJSONStructure[b]:
		case b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case quoted:
		case b == '{' || b == '[':
			if depth++; depth > 4*maxDepth {
				return "", errors.New("the JSON nests too deeply, and is not read from here on")
			}
		case depth > 1:
			depth--
		default:
			return text[:i+1], nil
		}
	}
	return "", errJSONCut
}

func (r *jsonReader) lineAt(offset int) int {
	r.line += strings.Count(r.text[r.offset:offset], "\n")
	r.offset = offset
	return r.line
}

func (r *jsonReader) cut(offset int, err error) {
	line := r.lineAt(offset)
	r.problem(line, "%v", err)
	if r.current != nil {
		r.current.Partial = true
		for _, c := range r.unfinished {
			addGap(r.current, c, cutGap, line)
		}
	}
}

// only gives the key and value of an object such as {"rule": {…}}.
func only(object gjson.Result) (key string, value gjson.Result) {
	if object.IsObject() {
		object.ForEach(func(k, v gjson.Result) bool {
			key, value = k.Str, v
			return false
		})
	}
	return key, value
}

// readObject reports false if the object is not valid JSON.
func (r *jsonReader) readObject(object string, line int) bool {
	if !gjson.Valid(object) {
		return false
	}
	r.readValidObject(gjson.Parse(object), line)
	return true
}

func (r *jsonReader) readValidObject(object gjson.Result, line int) {
	kind, v := only(object)
	if kind == "add" {
		kind, v = only(v)
	}
	tableKey := "table"
	switch kind {
	case "table":
		tableKey = "name"
	case "chain", "rule", "set", "map":
	default:
		if first, _, _ := strings.Cut(kind, " "); !objectKinds[first] && kind != "metainfo" && kind != "flush" {
			r.problem(line, "the object %.60q is not read", kind)
		}
		return
	}
	family, name := v.Get("family").Str, v.Get(tableKey).Str
	if !families[family] || name == "" {
		r.problem(line, "a %s has no known family and table, and is not read", kind)
		if r.current != nil {
			r.current.Partial = true
		}
		return
	}
	r.enterTable(family, name, kind == "table", line)
	switch kind {
	case "table":
		r.readTableFlags(v, line)
	case "chain":
		r.readChain(v, line)
	case "rule":
		r.readRule(v, line)
	default:
		r.readSet(v)
	}
}

// enterTable makes a table the current one. isHeader says that the object at hand declares it.
func (r *jsonReader) enterTable(family, name string, isHeader bool, line int) {
	if r.current != nil && r.current.Name == name && string(r.current.Family) == family {
		return
	}
	known := len(r.tables)
	r.current, r.unfinished = r.table(family, name, line), nil
	if len(r.tables) > known && !isHeader { // as from "nft list chain"
		r.current.Partial = true
	}
}

// noteRepeatable records the object at hand for repeats.go. The rule is nil for a chain.
func (r *jsonReader) noteRepeatable(c *ruleset.Chain, rule *ruleset.Rule, handle gjson.Result) {
	r.repeatable = &knownObject{string(r.current.Family), r.current.Name, c.Name, rule}
	r.handleAt = handle.Index
}

// hasFlag looks in "flags", which is a string or a list of them.
func hasFlag(v gjson.Result, flag string) bool {
	return slices.ContainsFunc(v.Get("flags").Array(), func(f gjson.Result) bool { return f.Str == flag })
}

func (r *jsonReader) readTableFlags(v gjson.Result, line int) {
	r.current.Dormant = hasFlag(v, "dormant")
	// nft 1.0.6 prints some other string in place of a table's only flag.
	if v.Get("flags").Type == gjson.String && !r.current.Dormant && !hasFlag(v, "owner") && !hasFlag(v, "persist") {
		r.problem(line, "the JSON does not show whether table %.60q is dormant; the text listing does", r.current.Name)
		r.doubted[r.current] = true
	}
}

func (r *jsonReader) declareChain(name string, line int) *ruleset.Chain {
	c := r.current.Chains.Get(name)
	if !r.declared[c] { // or else it keeps its rules, as when nft loads the document
		c = r.chain(r.current, name, line)
		r.declared[c] = true
	}
	r.unfinished = append(r.unfinished, c)
	return c
}

func (r *jsonReader) readChain(v gjson.Result, line int) {
	name := v.Get("name").Str
	c := r.declareChain(name, line)
	if !v.Get("hook").Exists() {
		r.noteRepeatable(c, nil, v.Get("handle"))
		return
	}
	r.hook(r.current, c, printHook(v), line)
	policy := "accept"
	if given := v.Get("policy"); given.Exists() {
		policy = given.Str
	}
	if c.Base == nil {
		return
	}
	r.policy(c, policy, line)
	if (c.Base.Hook == packet.Ingress || c.Base.Hook == packet.Egress) && len(c.Base.Links) == 0 { // as in nft 1.0.6
		r.problem(line, "the JSON does not show the devices of chain %.60q; the text listing does", name)
		r.current.Partial = true
	}
}

// chainOfRule returns the chain that a rule names, and takes those before it for finished.
func (r *jsonReader) chainOfRule(name string, line int) *ruleset.Chain {
	c := r.current.Chains.Get(name)
	if c == nil {
		c = r.chain(r.current, name, line)
		r.current.Partial = true
	}
	if i := slices.Index(r.unfinished, c); i >= 0 {
		r.unfinished = r.unfinished[i:]
	} else {
		r.unfinished = []*ruleset.Chain{c}
	}
	return c
}

func (r *jsonReader) readRule(v gjson.Result, line int) {
	c := r.chainOfRule(v.Get("chain").Str, line)
	var expr, comment, handle gjson.Result
	v.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "expr":
			expr = value
		case "comment":
			comment = value
		case "handle":
			handle = value
		}
		return true
	})
	rule := r.parser.rule(ruleKey{family: r.current.Family, text: printRule(expr, comment)})
	r.noteRepeatable(c, rule, handle)
	addRule(c, rule, line, int(handle.Int()))
}

func (r *jsonReader) readSet(v gjson.Result) {
	source := setSource{declaration: printDeclaration(v), elements: printElements(v.Get("elem")), intervals: hasFlag(v, "interval")}
	for _, statement := range v.Get("stmt").Array() {
		if kind, _ := only(statement); kind != "counter" && kind != "last" {
			source.doubt = doubtLimited
		}
	}
	r.set(r.current, v.Get("name").Str, source)
}
