package nft

import (
	"strings"

	"github.com/tidwall/gjson"
)

// This file spells JSON expressions in nft's syntax, and print_statement.go
// statements. Neither knows what they mean.

// unprintable stands for JSON that has no known spelling. No rule can be read
// past it, so the rule is unknown.
const unprintable = "?"

// quote makes sure that a string stays one token on one line.
func quote(s string) string {
	return `"` + strings.Map(func(r rune) rune {
		switch r {
		case '"':
			return '\''
		case '\n', '\r':
			return ' '
		}
		return r
	}, s) + `"`
}

// word spells a number or a string, in quotes only if it needs them.
func word(v gjson.Result) string {
	switch {
	case v.Type == gjson.Number:
		return v.Raw
	case v.Type != gjson.String:
		return unprintable
	case isPlainWord(strings.TrimPrefix(v.Str, "@")), v.Str == "*":
		return v.Str
	}
	return quote(v.Str)
}

// words spells a list, or a value that stands for a list of one.
func words(v gjson.Result, separator string) string { return join(v, separator, word) }

func join(list gjson.Result, separator string, spell func(gjson.Result) string) string {
	if !list.IsArray() {
		return spell(list)
	}
	var b strings.Builder
	list.ForEach(func(_, v gjson.Result) bool {
		if b.Len() > 0 {
			b.WriteString(separator)
		}
		b.WriteString(spell(v))
		return true
	})
	return b.String()
}

// option spells " name value" if the object has the key.
func option(v gjson.Result, key, name string) string {
	value := v.Get(key)
	if !value.Exists() {
		return ""
	}
	if name != "" {
		name += " "
	}
	return " " + name + words(value, ",")
}

// printer spells an expression.
type printer struct {
	depth int
	// names has a bit for each part of a key that is compared with the name of
	// a link, which nft always quotes.
	names uint
}

func printExpr(v gjson.Result) string { return printer{}.expr(v) }

// comparedWith returns the printer for the values that a key is compared with.
func (p printer) comparedWith(key string) printer {
	p.names = 0
	for i, part := range strings.Split(key, " . ") {
		if strings.HasSuffix(part, "ifname") || part == "iif" || part == "oif" || part == "ct helper" {
			p.names |= 1 << i
		}
	}
	return p
}

func (p printer) expr(v gjson.Result) string {
	if p.depth++; p.depth > maxDepth {
		return unprintable
	}
	switch {
	case v.Type == gjson.True:
		return "exists"
	case v.Type == gjson.False:
		return "missing"
	case v.Type == gjson.String && p.names&1 != 0 && strings.Trim(v.Str, "*0123456789") != "" && v.Str[0] != '@':
		return quote(v.Str)
	case v.IsArray():
		return join(v, ",", p.expr)
	case !v.IsObject():
		return word(v)
	}
	kind, v := only(v)
	switch kind {
	case "concat":
		return join(v, " . ", func(part gjson.Result) string {
			text := p.expr(part)
			p.names >>= 1
			return text
		})
	case "set":
		return "{ " + join(v, ", ", p.element) + " }"
	case "elem":
		return p.expr(v.Get("val")) + p.elementOptions(v)
	case "range":
		return join(v, "-", p.expr)
	case "prefix":
		return word(v.Get("addr")) + "/" + word(v.Get("len"))
	case "map":
		return p.lookup(v, " map ")
	case "&", "|", "^", "<<", ">>":
		return join(v, " "+kind+" ", func(operand gjson.Result) string { return p.operand(operand, kind) })
	case "accept", "drop", "continue", "return":
		return kind
	case "jump", "goto":
		return kind + " " + word(v.Get("target"))
	}
	return p.selector(kind, v)
}

// operand adds the parentheses that an operand of op needs.
func (p printer) operand(v gjson.Result, op string) string {
	if v.IsArray() {
		return "(" + join(v, " | ", p.expr) + ")"
	}
	inner, _ := only(v)
	_, outerBinds := operator(op)
	_, binds := operator(inner)
	bindsLess := binds != 0 && binds < outerBinds
	orderMatters := binds != 0 && binds == outerBinds && op[0] != '|'
	if bindsLess || orderMatters {
		return "(" + p.expr(v) + ")"
	}
	return p.expr(v)
}

func (p printer) lookup(v gjson.Result, keyword string) string {
	key := printer{depth: p.depth}.expr(v.Get("key"))
	data := v.Get("data")
	if data.IsArray() {
		return key + keyword + "{ " + join(data, ", ", p.comparedWith(key).element) + " }"
	}
	return key + keyword + p.comparedWith(key).expr(data)
}

func (p printer) element(v gjson.Result) string {
	if !v.IsArray() {
		return p.expr(v)
	}
	return join(v, " : ", func(half gjson.Result) string {
		text := p.expr(half)
		p.names = 0
		return text
	})
}

func (p printer) elementOptions(elem gjson.Result) string {
	var text string
	elem.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "val":
		case "timeout", "expires":
			text += " " + key.Str + " " + word(v) + "s"
		case "comment":
			text += " comment " + quote(v.Str)
		default:
			text += " " + p.statement(key.Str, v)
		}
		return true
	})
	return text
}

func (p printer) selector(kind string, v gjson.Result) string {
	switch kind {
	case "payload":
		if base := v.Get("base"); base.Exists() {
			return "@" + word(base) + "," + word(v.Get("offset")) + "," + word(v.Get("len"))
		}
		field := v.Get("field").Str
		first, second, two := strings.Cut(field, " ")
		badSecond := two && second != "ip" && second != "ether"
		if !isPlainWord(first) || badSecond {
			field = unprintable
		}
		return strings.TrimPrefix(option(v, "tunnel", "")+" ", " ") + word(v.Get("protocol")) + " " + field
	case "meta":
		key := word(v.Get("key"))
		if bareMetaKeys[key] && strings.HasPrefix(key[1:], "if") {
			return key
		}
		return "meta " + key
	case "ct":
		key := v.Get("key").Str
		address, hasFamily := strings.CutPrefix(strings.TrimPrefix(key, "ip6 "), "ip ")
		onlyFamily := hasFamily && address == ""
		if !isPlainWord(address) || onlyFamily {
			key = unprintable
		}
		return "ct" + option(v, "dir", "") + option(v, "family", "") + " " + key
	case "fib":
		return "fib " + words(v.Get("flags"), " . ") + " " + word(v.Get("result"))
	case "numgen":
		return "numgen " + word(v.Get("mode")) + modulus(v)
	case "jhash":
		return "jhash " + p.expr(v.Get("expr")) + modulus(v)
	case "symhash":
		return kind + modulus(v)
	case "rt", "socket", "osf", "ipsec":
		return kind + option(v, "ttl", "ttl") + option(v, "dir", "") + option(v, "spnum", "spnum") +
			option(v, "family", "") + " " + word(v.Get("key")) + option(v, "level", "level")
	case "exthdr":
		if field := v.Get("field"); field.Exists() {
			return word(v.Get("name")) + " " + word(field)
		}
		return "exthdr " + word(v.Get("name"))
	case "tcp option", "ip option", "sctp chunk":
		return kind + " " + word(v.Get("name")) + option(v, "field", "")
	}
	return unprintable + quote(kind)
}

func modulus(v gjson.Result) string {
	text := " mod " + word(v.Get("mod")) + option(v, "seed", "seed")
	if v.Get("offset").Raw != "0" {
		text += option(v, "offset", "offset")
	}
	return text
}

func printElements(list gjson.Result) string {
	if !list.Exists() {
		return ""
	}
	return join(list, ", ", printer{}.element)
}

func printDeclaration(set gjson.Result) string {
	spell := func(v gjson.Result) string {
		if example := v.Get("typeof"); v.IsObject() {
			return printExpr(example)
		}
		if v.Type == gjson.String { // a map's data is one string: "ipv4_addr . inet_service"
			return v.Str
		}
		return words(v, " . ")
	}
	key := set.Get("type")
	text := "type " + spell(key)
	if key.IsObject() {
		text = "typeof " + spell(key)
	}
	if data := set.Get("map"); data.Exists() {
		text += " : " + spell(data)
	}
	return text
}

func printHook(chain gjson.Result) string {
	devices := option(chain, "dev", "device")
	if list := chain.Get("dev"); list.IsArray() {
		devices = " devices = { " + words(list, ", ") + " }"
	}
	return "type " + word(chain.Get("type")) + " hook " + word(chain.Get("hook")) + devices + " priority " + word(chain.Get("prio"))
}
