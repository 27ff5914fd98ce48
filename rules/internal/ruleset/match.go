package ruleset

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Statement is one part of a rule: a match, from this file, or an action.
// Parts that change nothing, such as counters, comments and logging, have none.
type Statement interface{ statement() }

// match is a statement that changes nothing.
type match interface {
	Statement
	holds(*Run) truth
}

func (*Compare) statement()     {}
func (*Member) statement()      {}
func (*InIPSet) statement()     {}
func (*Recall) statement()      {}
func (Chance) statement()       {}
func (Never) statement()        {}
func (UnknownMatch) statement() {}

// Compare holds if a value is in a range. "Any of these flags" is a Binary
// And that is Not exactly zero.
type Compare struct {
	Expr  Expr
	Range Range
	Not   bool
}

func (c *Compare) holds(r *Run) truth {
	if n, ok := c.Expr.(Random); ok && n.Modulus > 0 { // one fork, not one for each number
		first, last := max(c.Range.From.Lo, uint64(n.Offset)), min(c.Range.To.Lo, uint64(n.Offset)+uint64(n.Modulus)-1)
		return truthOf((first <= last && r.Guide.Chance(float64(last-first+1)/float64(n.Modulus))) != c.Not)
	}
	if f, isField := c.Expr.(Field); isField && f == SrcAddr {
		return truthOf(r.sourceIsIn(c.Range) != c.Not)
	}
	v, known := c.Expr.eval(r)
	if known != yes {
		return known
	}
	return truthOf(c.Range.Contains(v) != c.Not)
}

// Member holds if a key is in a set.
type Member struct {
	Lookup
	Not bool
}

func (m *Member) holds(r *Run) truth {
	e, known := m.find(r)
	if known != yes {
		return known
	}
	return truthOf((e != nil) != m.Not)
}

// find gives a nil element and yes for a key that is surely not in the set.
func (l *Lookup) find(r *Run) (*Element, truth) {
	key, known := r.key(l.Key)
	if known != yes {
		return nil, known
	}
	set := l.resolve(r.table)
	if set == nil {
		return nil, r.unsure(packet.MissingRules, "set "+l.Name+" is not in the input")
	}
	if l.Set == nil && r.Memory.count(r.table, l.Name, key) > 0 && set.find(&key) == nil {
		return &Element{}, yes
	}
	return r.search(set, &key)
}

func (r *Run) key(parts []Expr) (key [MaxKeyParts]Value, known truth) {
	if len(parts) > MaxKeyParts {
		return key, r.unsure(packet.OpaqueRule, "the key has too many parts")
	}
	for i, part := range parts {
		if key[i], known = part.eval(r); known != yes {
			return key, known
		}
	}
	return key, yes
}

func (r *Run) search(set *Set, key *[MaxKeyParts]Value) (*Element, truth) {
	e := set.find(key)
	switch {
	case e == nil && set.Incomplete != "":
		return nil, r.unsure(packet.MissingRules, set.Incomplete)
	case e == nil || e.Excluded:
		return nil, yes
	}
	return e, yes
}

// InIPSet is iptables' --match-set.
type InIPSet struct {
	Name string
	// OfSource says for each dimension whether it is "src" or "dst".
	OfSource []bool
	Not      bool
}

func (m *InIPSet) holds(r *Run) truth {
	found := m.within(r, m.Name, true)
	if found == maybe {
		return maybe
	}
	return truthOf((found == yes) != m.Not)
}

func (m *InIPSet) within(r *Run, name string, followLists bool) truth {
	set := r.Host.IPSet(name)
	switch {
	case set == nil:
		return r.unsure(packet.MissingRules, "ipset "+name+" is not in the input")
	case set.Unsupported != "":
		return r.unsure(packet.OpaqueRule, "ipset type "+set.Unsupported+" is not modelled")
	case len(set.Dimensions) == 0:
		found := no
		for _, member := range set.Members {
			if followLists && found != yes {
				if in := m.within(r, member, false); in != no {
					found = in
				}
			}
		}
		return found
	case len(m.OfSource) < len(set.Dimensions),
		set.Family != "" && (set.Family == packet.IPv4) != r.Packet.Dst.Addr().Is4():
		return no
	}
	var buffer [MaxKeyParts]Expr
	parts := buffer[:0]
	for i, d := range set.Dimensions {
		if d == ProtocolPortDimension {
			parts = append(parts, Protocol)
		}
		if d == PortDimension && r.Packet.Protocol == packet.SCTP {
			return no
		}
		parts = append(parts, dimensionFields[d][truthOf(m.OfSource[i])])
	}
	key, known := r.key(parts)
	if known != yes {
		return known
	}
	e, known := r.search(set.Set, &key)
	if known != yes {
		return known
	}
	return truthOf(e != nil)
}

// dimensionFields gives the field for "dst", then for "src".
var dimensionFields = [...][2]Expr{
	AddressDimension: {DstAddr, SrcAddr}, PortDimension: {DstPort, SrcPort},
	ProtocolPortDimension: {DstPort, SrcPort}, LinkDimension: {OutLink, InLink},
}

// Chance is iptables' statistic match: it holds with this probability.
type Chance float64

func (c Chance) holds(r *Run) truth { return truthOf(r.Guide.Chance(float64(c))) }

// Recall is the --rcheck of iptables' recent match: it holds if the key was
// remembered at least Hits times. No dump shows these lists, so they start empty.
type Recall struct {
	List string
	Key  []Expr
	Hits int
	Not  bool
}

func (m *Recall) holds(r *Run) truth {
	key, known := r.key(m.Key)
	if known != yes {
		return known
	}
	r.Guide.Assume("The client has made no recent connection, so session affinity and other \"recent\" lists do not know it.")
	return truthOf((r.Memory.count(r.table, m.List, key) >= max(m.Hits, 1)) != m.Not)
}

// Memory is what rules have added to lists and dynamic sets on one host.
type Memory []memo

type memo struct {
	owner *Table // nil for iptables, whose lists all tables share
	list  string
	key   [MaxKeyParts]Value
}

func newMemo(t *Table, list string, key [MaxKeyParts]Value) memo {
	if t.Backend != packet.NFTables {
		t = nil
	}
	return memo{t, list, key}
}

func (m *Memory) count(t *Table, list string, key [MaxKeyParts]Value) int {
	if len(*m) == 0 {
		return 0
	}
	want := newMemo(t, list, key)
	return len(slices.DeleteFunc(slices.Clone(*m), func(have memo) bool { return have != want }))
}

// Never is a match that no simulated packet meets: a fragment, a broadcast, an
// IPv6 routing header. Its negation needs no statement.
type Never struct{}

func (Never) holds(*Run) truth { return no }

// UnknownMatch is a condition that is not modelled, or that the dump hides.
type UnknownMatch struct {
	// Why completes "cannot be decided because …".
	Why string
	// Hidden says that a better dump would show it.
	Hidden bool
}

func (m UnknownMatch) holds(r *Run) truth { return r.unsure(doubtKind(m.Hidden), m.Why) }

func doubtKind(hidden bool) packet.DoubtKind {
	if hidden {
		return packet.MissingRules
	}
	return packet.OpaqueRule
}
