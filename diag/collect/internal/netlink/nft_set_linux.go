package netlink

import (
	"bytes"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// What package unix has no names for.
const (
	setElementKeyEnd      = 10
	setElementExpressions = 11
)

type set struct {
	name string
	attributes
	elements []attributes
	// declared says that it is listed under its name, so that rules can refer to it.
	declared bool
}

func (k kernel) sets(table *nftables.Table) (sets []*set, err error) {
	listed, err := k.ask(unix.NFT_MSG_GETSET, netlink.Dump, table.Family, table.Name)
	if err != nil {
		return nil, err
	}
	for _, a := range listed {
		s := &set{name: a.text(unix.NFTA_SET_NAME), attributes: a}
		pages, err := k.ask(unix.NFT_MSG_GETSETELEM, netlink.Dump, table.Family, table.Name, s.name)
		if err != nil {
			return nil, err
		}
		for _, page := range pages {
			for _, element := range decodeList(page[unix.NFTA_SET_ELEM_LIST_ELEMENTS]) {
				s.elements = append(s.elements, decode(element))
			}
		}
		sets = append(sets, s)
	}
	return sets, nil
}

func (s *set) is(flag uint64) bool { return s.number(unix.NFTA_SET_FLAGS)&flag != 0 }

func (s *set) holdsVerdicts() bool { return s.number(unix.NFTA_SET_DATA_TYPE) == unix.NFT_DATA_VERDICT }

func (s *set) dataTypes() tuple { return tupleOf(s.number(unix.NFTA_SET_DATA_TYPE)) }

// declare returns nil for a set without a name, or one that is not understood.
// A rule that uses the latter is unknown.
func (s *set) declare() (kind string, declaration object) {
	keys := tupleOf(s.number(unix.NFTA_SET_KEY_TYPE))
	if keys == nil || s.is(unix.NFT_SET_ANONYMOUS) {
		return "", nil
	}
	elements, ok := s.spell(keys)
	if !ok {
		return "", nil
	}
	s.declared = true
	kind, declaration = "set", compact(object{"name": s.name, "type": keys.names(), "elem": elements})
	if s.is(unix.NFT_SET_INTERVAL) {
		declaration["flags"] = []string{"interval"}
	}
	if s.holdsVerdicts() {
		kind, declaration["map"] = "map", "verdict"
	} else if s.is(unix.NFT_SET_MAP) {
		kind, declaration["map"] = "map", strings.Join(s.dataTypes().names(), " . ")
	}
	return kind, declaration
}

// spell returns the elements, unless one is not understood.
func (s *set) spell(keys tuple) (elements []any, ok bool) {
	if s.is(unix.NFT_SET_OBJECT) || s.is(unix.NFT_SET_MAP) && !s.holdsVerdicts() && s.dataTypes() == nil {
		return nil, false
	}
	key := func(e attributes) []byte { return e.value(unix.NFTA_SET_ELEM_KEY) }
	ends := func(e attributes) int {
		return int(e.number(unix.NFTA_SET_ELEM_FLAGS) & unix.NFT_SET_ELEM_INTERVAL_END)
	}
	// An interval is two elements: its start, and the first key beyond it.
	slices.SortStableFunc(s.elements, func(a, b attributes) int { return ends(b) - ends(a) })
	slices.SortStableFunc(s.elements, func(a, b attributes) int { return bytes.Compare(key(a), key(b)) })
	for i, e := range s.elements {
		first, last := key(e), key(e)
		hasStatement := e.has(unix.NFTA_SET_ELEM_EXPR) && e.sub(unix.NFTA_SET_ELEM_EXPR).text(unix.NFTA_EXPR_NAME) != "counter"
		switch {
		case ends(e) != 0:
			continue
		case e.has(setElementExpressions) || hasStatement:
			return nil, false
		case e.has(setElementKeyEnd):
			last = e.value(setElementKeyEnd)
		case s.is(unix.NFT_SET_INTERVAL) && len(keys) == 1:
			if last = bytes.Repeat([]byte{0xff}, len(first)); i+1 < len(s.elements) {
				last = preceding(key(s.elements[i+1]))
			}
			if keys[0] == mark || keys[0] == integer {
				return nil, false
			}
		}
		element := keys.spell(first, last)
		if element == nil {
			return nil, false
		}
		if s.is(unix.NFT_SET_MAP) {
			var data any = verdict(e.sub(unix.NFTA_SET_ELEM_DATA))
			if value := e.value(unix.NFTA_SET_ELEM_DATA); !s.holdsVerdicts() {
				if data = s.dataTypes().spell(value, value); data == nil {
					return nil, false
				}
			}
			element = []any{element, data}
		}
		elements = append(elements, element)
	}
	return elements, true
}

// preceding subtracts one from a big-endian number.
func preceding(number []byte) []byte {
	number = slices.Clone(number)
	for i := len(number) - 1; i >= 0; i-- {
		if number[i]--; number[i] != 0xff {
			break
		}
	}
	return number
}

func verdict(data attributes) object {
	v := data.sub(unix.NFTA_DATA_VERDICT)
	target := object{"target": v.text(unix.NFTA_VERDICT_CHAIN)}
	switch int32(v.number(unix.NFTA_VERDICT_CODE)) {
	case 0:
		return object{"drop": nil}
	case 1:
		return object{"accept": nil}
	case unix.NFT_CONTINUE:
		return object{"continue": nil}
	case unix.NFT_RETURN:
		return object{"return": nil}
	case unix.NFT_JUMP:
		return object{"jump": target}
	case unix.NFT_GOTO:
		return object{"goto": target}
	}
	return unknown("verdict")
}
