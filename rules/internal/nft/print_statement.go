package nft

import (
	"strings"

	"github.com/tidwall/gjson"
)

func printRule(expr, comment gjson.Result) string {
	text := printer{}.statements(expr)
	if comment.Exists() {
		text += " comment " + quote(comment.Str)
	}
	return strings.TrimSpace(text)
}

func (p printer) statements(list gjson.Result) string {
	if !list.Exists() {
		return ""
	}
	return join(list, " ", func(v gjson.Result) string {
		if v.Type == gjson.String { // nft falls back on its text for what has no JSON form
			return v.Str
		}
		return p.statement(only(v))
	})
}

func (p printer) statement(kind string, v gjson.Result) string {
	if p.depth++; p.depth > maxDepth {
		return unprintable
	}
	switch kind {
	case "match":
		return p.match(v)
	case "accept", "drop", "continue", "return", "notrack":
		return kind
	case "jump", "goto":
		return kind + " " + word(v.Get("target"))
	case "vmap":
		return p.lookup(v, " vmap ")
	case "mangle":
		return p.expr(v.Get("key")) + " set " + p.expr(v.Get("value"))
	case "dnat", "snat", "masquerade", "redirect", "tproxy":
		return kind + p.nat(v)
	case "reject":
		if v.Get("type").Str == "tcp reset" {
			return "reject with tcp reset"
		}
		return kind + option(v, "type", "with") + option(v, "expr", "")
	case "counter", "limit", "quota", "synproxy":
		if other, _ := only(v); v.Type == gjson.String || other == "map" {
			return kind + " name " + p.object(v)
		}
		return kind + amounts(kind, v)
	case "ct helper", "ct timeout", "ct expectation":
		return kind + " set " + p.object(v)
	case "ct count":
		return kind + over(v) + option(v, "val", "")
	case "last":
		return kind
	case "log":
		return kind + logOptions(v)
	case "set", "map":
		element := p.expr(v.Get("elem")) + strings.TrimRight(" "+p.statements(v.Get("stmt")), " ")
		if kind == "map" {
			element += " : " + p.expr(v.Get("data"))
		}
		return word(v.Get("op")) + " " + word(v.Get(kind)) + " { " + element + " }"
	case "meter":
		return "meter " + word(v.Get("name")) + " { " + p.expr(v.Get("key")) + " " + p.statements(v.Get("stmt")) + " }"
	case "flow":
		return "flow " + word(v.Get("op")) + " " + word(v.Get("flowtable"))
	case "queue":
		if num := v.Get("num"); num.Exists() {
			return kind + option(v, "flags", "flags") + " to " + p.expr(num)
		}
		return kind + option(v, "flags", "flags")
	case "dup", "fwd":
		return kind + option(v, "family", "") + " to" + option(v, "addr", "") + option(v, "dev", "device")
	case "xt":
		if !v.IsObject() {
			return kind
		}
		return "xt " + word(v.Get("type")) + " " + quote(v.Get("name").Str)
	}
	return unprintable + quote(kind)
}

func (p printer) match(v gjson.Result) string {
	subject, value := v.Get("left"), v.Get("right")
	key := p.expr(subject)
	values := p.comparedWith(key).expr(value)
	op := v.Get("op").Str
	switch op {
	case "in":
		return key + " " + values
	case "==":
		// Left out, it would mean "any of these flags".
		inner, _ := only(subject)
		_, binds := operator(inner)
		typ := selectors[key].typ
		isSet := strings.HasPrefix(values, "{") || strings.HasPrefix(values, "@")
		isFlags := typ != nil && typ.flags
		isPlainField := binds == 0 && !isFlags
		if isSet || isPlainField {
			return key + " " + values
		}
	case "!=", "<", "<=", ">", ">=", "!":
	default:
		op = unprintable + " " + unprintable
	}
	return key + " " + op + " " + values
}

func (p printer) nat(v gjson.Result) string {
	text := option(v, "family", "")
	if strings.Contains(v.Get("type_flags").Raw, "prefix") {
		text += " prefix"
	}
	addr, port := v.Get("addr"), v.Get("port")
	if addr.Exists() || port.Exists() {
		text += " to "
	}
	if addr.Exists() {
		address := p.expr(addr)
		if port.Exists() && strings.Contains(address, ":") && !strings.Contains(address, " ") {
			address = "[" + strings.Replace(address, "-", "]-[", 1) + "]"
		}
		text += address
	}
	if port.Exists() {
		text += ":" + p.expr(port)
	}
	return text + option(v, "flags", "")
}

// object spells the name of a counter or the like, or the map that picks one.
func (p printer) object(v gjson.Result) string {
	if v.Type == gjson.String {
		return quote(v.Str)
	}
	return p.expr(v)
}

func over(v gjson.Result) string {
	if v.Get("inv").Bool() {
		return " over"
	}
	return ""
}

func amounts(kind string, v gjson.Result) string {
	switch kind {
	case "counter":
		return option(v, "packets", "packets") + option(v, "bytes", "bytes")
	case "quota":
		return over(v) + option(v, "val", "") + option(v, "val_unit", "") + option(v, "used", "used") + option(v, "used_unit", "")
	case "synproxy":
		return option(v, "mss", "mss") + option(v, "wscale", "wscale") + option(v, "flags", "")
	}
	text := " rate" + over(v) + option(v, "rate", "") + option(v, "rate_unit", "") + "/" + word(v.Get("per"))
	if v.Get("burst").Int() == 0 {
		return text
	}
	unit := option(v, "burst_unit", "")
	if unit == "" {
		unit = " packets"
	}
	return text + option(v, "burst", "burst") + unit
}

func logOptions(v gjson.Result) string {
	var text string
	if prefix := v.Get("prefix"); prefix.Exists() {
		text = " prefix " + quote(prefix.Str)
	}
	for _, key := range []string{"group", "snaplen", "queue-threshold", "level"} {
		text += option(v, key, key)
	}
	for _, flag := range v.Get("flags").Array() {
		switch flag.Str {
		case "tcp sequence", "tcp options", "ip options":
			text += " flags " + flag.Str
		default:
			text += " flags " + word(flag)
		}
	}
	return text
}
