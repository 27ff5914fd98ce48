package netlink

import (
	"bytes"
	"slices"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

// A rule in the kernel is a program: some expressions load registers, others
// compare them or act on them. translation follows the registers, to get back
// the statements that nft would list.
type translation struct {
	sets       map[string]*set
	statements []object
	// registers are indexed in units of four bytes.
	registers map[uint64]register
	// ipVersion and protocol are what the rule has matched so far, or 0.
	ipVersion, protocol uint64
}

// register holds either a constant, or what selector gives, of that type.
type register struct {
	constant []byte
	selector any
	types    tuple
	// header is set for bytes of a packet that are not exactly one field.
	header *span
	// The register holds selector & mask ^ xor, if those are set.
	mask, xor []byte
}

func index(number uint64) uint64 {
	if number >= unix.NFT_REG32_00 {
		return number - unix.NFT_REG32_00
	}
	return (number - 1) * 4
}

// expressions are those that are understood, each up to its last known
// attribute. A reader reports false if it does not understand this use.
var expressions = map[string]struct {
	lastAttribute uint16
	read          func(*translation, attributes) bool
}{
	"immediate": {unix.NFTA_IMMEDIATE_DATA, (*translation).immediate},
	"payload":   {unix.NFTA_PAYLOAD_LEN, (*translation).payload},
	"meta":      {unix.NFTA_META_SREG, (*translation).meta},
	"ct":        {unix.NFTA_CT_SREG, (*translation).conntrack},
	"fib":       {unix.NFTA_FIB_FLAGS, (*translation).fib},
	"numgen":    {unix.NFTA_NG_OFFSET, (*translation).numgen},
	"bitwise":   {bitwiseOperation, (*translation).bitwise},
	"cmp":       {unix.NFTA_CMP_DATA, (*translation).compare},
	"range":     {unix.NFTA_RANGE_TO_DATA, (*translation).between},
	"lookup":    {unix.NFTA_LOOKUP_FLAGS, (*translation).lookup},
	"dynset":    {unix.NFTA_DYNSET_FLAGS, (*translation).addToSet},
	"nat":       {unix.NFTA_NAT_FLAGS, (*translation).nat},
	"masq":      {unix.NFTA_MASQ_FLAGS, (*translation).masquerade},
	"redir":     {unix.NFTA_REDIR_FLAGS, (*translation).redirect},
	"reject":    {unix.NFTA_REJECT_ICMP_CODE, (*translation).reject},
	"limit":     {unix.NFTA_LIMIT_PAD, (*translation).limit},
	"counter":   {unix.NFTA_COUNTER_PAD, func(t *translation, _ attributes) bool { return t.add("counter", nil) }},
	"log":       {unix.NFTA_LOG_FLAGS, func(t *translation, _ attributes) bool { return t.add("log", nil) }},
	"notrack":   {0, func(t *translation, _ attributes) bool { return t.add("notrack", nil) }},
	"match":     {unix.NFTA_MATCH_INFO, extension("match")},
	"target":    {unix.NFTA_TARGET_INFO, extension("target")},
}

func extension(kind string) func(*translation, attributes) bool {
	return func(t *translation, a attributes) bool {
		return t.add("xt", object{"type": kind, "name": a.text(unix.NFTA_MATCH_NAME)})
	}
}

// unknown is a statement that no reader knows, so it may do anything.
func unknown(name string) object { return object{"unknown " + name: nil} }

func translate(family nftables.TableFamily, sets map[string]*set, program []byte) []object {
	t := &translation{sets: sets, statements: []object{}, registers: map[uint64]register{}}
	if family == nftables.TableFamilyIPv4 || family == nftables.TableFamilyIPv6 {
		t.ipVersion = uint64(family)
	}
	for _, data := range decodeList(program) {
		expression := decode(data)
		name, a := expression.text(unix.NFTA_EXPR_NAME), expression.sub(unix.NFTA_EXPR_DATA)
		e, known := expressions[name]
		for key := range a {
			known = known && key <= e.lastAttribute
		}
		if !known || !e.read(t, a) {
			return append(t.statements, unknown(name))
		}
	}
	return t.statements
}

func (t *translation) add(kind string, body any) bool {
	t.statements = append(t.statements, object{kind: body})
	return true
}

func (t *translation) match(left any, op string, right any) bool {
	return left != nil && right != nil && t.add("match", object{"op": op, "left": left, "right": right})
}

func (t *translation) load(number uint64, selector any, typ *datatype) bool {
	t.registers[index(number)] = register{selector: selector, types: tuple{typ}}
	return typ != nil
}

func (t *translation) immediate(a attributes) bool {
	if number := a.number(unix.NFTA_IMMEDIATE_DREG); number != unix.NFT_REG_VERDICT {
		t.registers[index(number)] = register{constant: a.value(unix.NFTA_IMMEDIATE_DATA)}
	} else {
		t.statements = append(t.statements, verdict(a.sub(unix.NFTA_IMMEDIATE_DATA)))
	}
	return true
}

const bitwiseOperation = 6 // 0 is mask and xor; the others are shifts and the like

func (t *translation) bitwise(a attributes) bool {
	r := t.registers[index(a.number(unix.NFTA_BITWISE_SREG))]
	plain := r.mask == nil && len(r.types) == 1 && a.number(bitwiseOperation) == 0
	r.mask, r.xor = a.value(unix.NFTA_BITWISE_MASK), a.value(unix.NFTA_BITWISE_XOR)
	t.registers[index(a.number(unix.NFTA_BITWISE_DREG))] = r
	return plain && len(r.mask) == r.types[0].size && len(r.xor) == len(r.mask)
}

func all(data []byte, b byte) bool { return bytes.Count(data, []byte{b}) == len(data) }

// spell returns what a register holds, a constant being of the given type, or nil.
func (r register) spell(typ *datatype) any {
	switch {
	case r.constant != nil:
		return tuple{typ}.spell(r.constant, r.constant)
	case r.mask == nil:
		return r.selector
	}
	apply := func(op string, left any, right []byte) any { return object{op: []any{left, r.types[0].spell(right)}} }
	either := slices.Clone(r.mask)
	for i := range either {
		either[i] ^= r.xor[i]
	}
	switch {
	case all(r.xor, 0):
		return apply("&", r.selector, r.mask)
	case all(r.mask, 0xff):
		return apply("^", r.selector, r.xor)
	case all(either, 0xff):
		return apply("|", r.selector, r.xor)
	}
	return apply("^", apply("&", r.selector, r.mask), r.xor)
}

func (t *translation) compare(a attributes) bool {
	r, data := t.registers[index(a.number(unix.NFTA_CMP_SREG))], a.value(unix.NFTA_CMP_DATA)
	op := nameOf([]string{"==", "!=", "<", "<=", ">", ">="}, a.number(unix.NFTA_CMP_OP))
	if r.header != nil {
		return t.compareHeader(*r.header, op, data)
	}
	if len(r.types) != 1 {
		return false
	}
	typ := r.types[0]
	switch {
	case typ == linkName || typ == boolean:
		return r.mask == nil && t.match(r.selector, op, typ.spell(data))
	case len(data) != typ.size:
		return false
	case r.mask != nil && typ.flags && op == "!=" && all(r.xor, 0) && all(data, 0):
		return t.match(r.selector, "in", typ.spell(r.mask))
	case r.mask != nil && (typ == ipv4Address || typ == ipv6Address) && all(r.xor, 0):
		return t.match(r.selector, op, prefix(data, r.mask))
	case r.mask == nil && op == "==" && typ == ipVersion:
		t.ipVersion = bigEndian(data)
	case r.mask == nil && op == "==" && typ == protocol:
		t.protocol = bigEndian(data)
	}
	return t.match(r.spell(nil), op, r.types[0].spell(data))
}

func (t *translation) between(a attributes) bool {
	r := t.registers[index(a.number(unix.NFTA_RANGE_SREG))]
	return len(r.types) == 1 && t.match(r.spell(nil), nameOf([]string{"==", "!="}, a.number(unix.NFTA_RANGE_OP)),
		r.types.spell(a.value(unix.NFTA_RANGE_FROM_DATA), a.value(unix.NFTA_RANGE_TO_DATA)))
}

// key returns the registers that make a set's key, or nil.
func (t *translation) key(number uint64, s *set) (key any, types tuple) {
	var parts []any
	for at, end := index(number), index(number)+uint64(padded(int(s.number(unix.NFTA_SET_KEY_LEN)))/4); at < end; {
		r := t.registers[at]
		if len(r.types) != 1 {
			return nil, nil
		}
		parts, types, at = append(parts, r.spell(nil)), append(types, r.types[0]), at+uint64(padded(r.types[0].size)/4)
	}
	return concatenation(parts), types
}

func (t *translation) lookup(a attributes) bool {
	s := t.sets[a.text(unix.NFTA_LOOKUP_SET)]
	if s == nil {
		return false
	}
	key, types := t.key(a.number(unix.NFTA_LOOKUP_SREG), s)
	if key == nil {
		return false
	}
	var members any = "@" + s.name
	if !s.declared {
		elements, ok := s.spell(types)
		members = object{"set": elements}
		if !ok || !s.is(unix.NFT_SET_ANONYMOUS) {
			return false
		}
	}
	destination := a.number(unix.NFTA_LOOKUP_DREG)
	switch {
	case !a.has(unix.NFTA_LOOKUP_DREG):
		return !s.is(unix.NFT_SET_MAP) && t.match(key, nameOf([]string{"==", "!="}, a.number(unix.NFTA_LOOKUP_FLAGS)), members)
	case destination == unix.NFT_REG_VERDICT:
		return t.add("vmap", object{"key": key, "data": members})
	default:
		t.registers[index(destination)] = register{selector: object{"map": object{"key": key, "data": members}}, types: s.dataTypes()}
		return true
	}
}

func (t *translation) addToSet(a attributes) bool {
	s := t.sets[a.text(unix.NFTA_DYNSET_SET_NAME)]
	addsOnlyAKey := !a.has(unix.NFTA_DYNSET_SREG_DATA) && !a.has(unix.NFTA_DYNSET_EXPR) && a.number(unix.NFTA_DYNSET_FLAGS) == 0
	if s == nil || !s.declared || !addsOnlyAKey {
		return false
	}
	key, _ := t.key(a.number(unix.NFTA_DYNSET_SREG_KEY), s)
	op := nameOf([]string{"add", "update", "delete"}, a.number(unix.NFTA_DYNSET_OP))
	return key != nil && t.add("set", object{"op": op, "elem": key, "set": "@" + s.name})
}
