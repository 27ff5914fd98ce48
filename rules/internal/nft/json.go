package nft

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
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

// skipped lets the decoder check a value and find its end, and no more.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// document reads {"nftables": [ … ]} and returns where it stopped.
func (r *jsonReader) document(start int) (int, error) {
	d := json.NewDecoder(strings.NewReader(r.text[start:]))
	offset := func() int { return start + int(d.InputOffset()) }
	for _, want := range []json.Token{json.Delim('{'), "nftables", json.Delim('[')} {
		if got, err := d.Token(); err != nil || got != want {
			return offset(), errors.Join(err, errors.New(`"nftables" holds no list`))
		}
	}
	for d.More() {
		from := offset()
		if err := d.Decode(&skipped{}); err != nil {
			return len(r.text) - len(strings.TrimLeft(r.text[from:], ", \t\r\n")), err
		}
		object := strings.TrimLeft(r.text[from:offset()], ", \t\r\n")
		r.object(gjson.Parse(object), r.lineAt(offset()-len(object)))
	}
	for range 2 {
		if _, err := d.Token(); err != nil {
			return offset(), err
		}
	}
	return offset(), nil
}

func (r *jsonReader) lineAt(offset int) int {
	r.line += strings.Count(r.text[r.offset:offset], "\n")
	r.offset = offset
	return r.line
}

func (r *jsonReader) cut(offset int, err error) {
	line := r.lineAt(offset)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		r.problem(line, "the JSON is cut off")
	} else {
		r.problem(line, "the JSON cannot be read from here on: %v", err)
	}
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

func (r *jsonReader) object(object gjson.Result, line int) {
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
	known := len(r.tables)
	if t := r.table(family, name, line); t != r.current {
		r.current, r.unfinished = t, nil
	}
	if len(r.tables) > known && kind != "table" { // as from "nft list chain"
		r.current.Partial = true
	}
	switch kind {
	case "table":
		r.current.Dormant = hasFlag(v, "dormant")
	case "chain":
		r.readChain(v, line)
	case "rule":
		r.readRule(v, line)
	default:
		r.readSet(v)
	}
}

// hasFlag looks in "flags", which is a string or a list of them.
func hasFlag(v gjson.Result, flag string) bool {
	return slices.ContainsFunc(v.Get("flags").Array(), func(f gjson.Result) bool { return f.Str == flag })
}

func (r *jsonReader) readChain(v gjson.Result, line int) {
	c := r.chain(r.current, v.Get("name").Str, line)
	r.unfinished = append(r.unfinished, c)
	if !v.Get("hook").Exists() {
		return
	}
	r.hook(r.current, c, printHook(v), line)
	policy := "accept"
	if given := v.Get("policy"); given.Exists() {
		policy = given.Str
	}
	if c.Base != nil {
		r.policy(c, policy, line)
	}
}

func (r *jsonReader) readRule(v gjson.Result, line int) {
	name := v.Get("chain").Str
	c := r.current.Chains[name]
	if c == nil {
		c = r.chain(r.current, name, line)
		r.current.Partial = true
	}
	if len(r.unfinished) == 0 || r.unfinished[0] != c {
		if i := slices.Index(r.unfinished, c); i >= 0 {
			r.unfinished = r.unfinished[i:]
		} else {
			r.unfinished = []*ruleset.Chain{c}
		}
	}
	r.rule(c, ruleKey{family: r.current.Family, text: printRule(v)}, line, int(v.Get("handle").Int()))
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
