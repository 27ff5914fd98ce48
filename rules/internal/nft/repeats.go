package nft

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file has the shortcuts for what an earlier host's listing has too: a chain of
// a text listing, and a chain or rule in JSON. Hosts list those in orders of their own.

// largeListing is the size in bytes from which a listing takes the shortcuts.
const largeListing = 32 << 10

// chainText is a chain's lines, from its name to its closing brace.
type chainText struct {
	family packet.Family
	text   string
}

// maxChainText bounds those. A longer chain most likely lists all Services, in an order that no other host has.
const maxChainText = 4 << 10

// readOrRepeatChain reads the chain that an item opens.
func (r *textReader) readOrRepeatChain(t *ruleset.Table, header item) {
	start := r.pos - len(header.text)
	const end = "\n\t}\n"
	length := strings.Index(r.text[start:min(start+maxChainText, len(r.text))], end)
	if !r.takesShortcuts || length < 0 || !strings.HasPrefix(r.text[start:], header.text+"\n") {
		r.readChain(t, r.chain(t, declared(header), header.line), 0)
		return
	}
	key := chainText{t.Family, r.text[start : start+length+len(end)-1]}
	if c, ok := r.parser.chainTexts.get(key); ok {
		t.Chains.PutShifted(c, int32(header.line)-c.Line)
		r.pos = start + len(key.text)
		r.line += strings.Count(key.text, "\n")
		return
	}
	c, anonymous := r.chain(t, declared(header), header.line), r.anonymous
	r.readChain(t, c, 0)
	readJustThat := r.pos == start+len(key.text) && r.held == nil && !strings.Contains(key.text, "\r")
	leftNoOtherTrace := len(r.problems) == 0 && !t.Partial && r.anonymous == anonymous
	hasHandles := slices.ContainsFunc(c.Rules, func(rule ruleset.Listed) bool { return rule.Handle != 0 })
	if readJustThat && leftNoOtherTrace && c.Base == nil && !hasHandles {
		r.parser.chainTexts.put(chainText{key.family, strings.Clone(key.text)}, c)
	}
}

// objectText is a JSON object without its handle, which differs from host to host.
type objectText struct{ before, after string }

// knownObject is a rule, or a chain that has no hook.
type knownObject struct {
	family, table, chain string
	// rule is nil for a chain.
	rule *ruleset.Rule
}

// cutHandle takes the first handle out of an object. It reports false unless that is a plain number.
func cutHandle(object string) (text objectText, handle int, ok bool) {
	const key = `handle":` // its first quote would only slow the search
	start := strings.Index(object, key)
	if start < 0 {
		return objectText{}, 0, false
	}
	start += len(key)
	if strings.HasPrefix(object[start:], " ") {
		start++
	}
	end := start
	for end < len(object) && '0' <= object[end] && object[end] <= '9' {
		end++
	}
	number, err := strconv.ParseInt(object[start:end], 10, 32)
	endsThere := strings.HasPrefix(object[end:], ",") || strings.HasPrefix(object[end:], "}")
	return objectText{object[:start], object[end:]}, int(number), err == nil && object[start] != '0' && endsThere
}

// readOrRepeatObject reads an object, and reports false if it is not valid JSON.
func (r *jsonReader) readOrRepeatObject(object string, line int) bool {
	text, handle, hasHandle := cutHandle(object)
	if !r.takesShortcuts || !hasHandle {
		return r.readObject(object, line)
	}
	if known, ok := r.parser.objects.get(text); ok {
		r.enterTable(known.family, known.table, false, line)
		if known.rule == nil {
			r.declareChain(known.chain, line)
		} else {
			addRule(r.chainOfRule(known.chain, line), known.rule, line, handle)
		}
		return true
	}
	r.repeatable, r.handleAt = nil, 0
	if !r.readObject(object, line) {
		return false
	}
	if r.repeatable != nil && r.handleAt == len(text.before) {
		r.parser.objects.put(objectText{strings.Clone(text.before), strings.Clone(text.after)}, r.repeatable)
	}
	return true
}
