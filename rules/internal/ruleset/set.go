package ruleset

import (
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// MaxKeyParts is the longest concatenation that a set's key may be.
const MaxKeyParts = 6

// Set is an nft set or map, named or not, or the members of an ipset.
// It must not change after its first lookup.
type Set struct {
	// Elements may overlap. One of single values wins over ranges; among
	// ranges the first wins, so a catch-all goes last.
	Elements []Element
	// Incomplete says why a key that is not found may yet be in the set: the
	// listing was cut, or an element could not be read.
	Incomplete string
	// Type declares a named nft set, as in "type ipv4_addr : verdict", and
	// Intervals is its flag of that name. Commands that add elements need them.
	Type      string
	Intervals bool

	once   sync.Once
	exact  map[[MaxKeyParts]Value]*Element
	ranged []*Element
	// covered is all the keys of a large set whose keys have one part. It is nil for any other.
	covered union
}

// Element is one member of a set, with what a map gives for it.
type Element struct {
	// Key has one range for each part of the concatenation.
	Key     []Range
	Data    []Range
	Verdict Verdict
	// Excluded is ipset's "nomatch": finding this element means "not in the set".
	Excluded bool
	Comment  string
}

func (s *Set) find(key *[MaxKeyParts]Value) *Element {
	s.once.Do(s.buildIndex)
	if s.covered != nil && !s.covered.contains(key[0]) {
		return nil
	}
	if e := s.exact[*key]; e != nil {
		return e
	}
next:
	for _, e := range s.ranged {
		for i, part := range e.Key {
			if !part.Contains(key[i]) {
				continue next
			}
		}
		return e
	}
	return nil
}

// largeSet is the number of elements from which a set is worth a union.
const largeSet = 64

// union returns all the keys of a large set whose keys have one part, or nil.
func (s *Set) union() union {
	s.once.Do(s.buildIndex)
	return s.covered
}

func (s *Set) buildIndex() {
	if len(s.Elements) >= largeSet && !slices.ContainsFunc(s.Elements, func(e Element) bool { return len(e.Key) != 1 }) {
		keys := make([]Range, len(s.Elements))
		for i := range s.Elements {
			keys[i] = s.Elements[i].Key[0]
		}
		s.covered = newUnion(keys)
	}
	s.exact = map[[MaxKeyParts]Value]*Element{}
	for i := range s.Elements {
		e := &s.Elements[i]
		if slices.ContainsFunc(e.Key, func(r Range) bool { return !r.Single() }) {
			s.ranged = append(s.ranged, e)
			continue
		}
		var key [MaxKeyParts]Value
		for i, part := range e.Key {
			key[i] = part.From
		}
		s.exact[key] = e
	}
}

// Lookup searches a set for the concatenation of some expressions.
type Lookup struct {
	Key []Expr
	// Set is an anonymous set. If it is nil, Name is a set of the rule's table.
	Set  *Set
	Name string
}

func (l *Lookup) resolve(t *Table) *Set {
	if l.Set != nil {
		return l.Set
	}
	return t.Sets[l.Name]
}

// Dimension is one part of an ipset's key.
type Dimension uint8

// The dimensions.
const (
	AddressDimension      Dimension = iota // ip or net: one key part
	PortDimension                          // of bitmap:port: one key part, for TCP and UDP alike
	ProtocolPortDimension                  // of the hash types: two key parts, the protocol and the port
	LinkDimension                          // iface: one key part
)

// IPSet is one of a host's ipsets.
type IPSet struct {
	Name   string
	Source packet.Source
	// Family is empty for a set that holds no addresses.
	Family     packet.Family
	Dimensions []Dimension
	// Set lists its narrowest networks first, as the kernel tries them.
	Set *Set
	// Members are the sets of a list:set, which has no elements of its own.
	Members []string
	// Unsupported names a type that is not modelled.
	Unsupported string
}
