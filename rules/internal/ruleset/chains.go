package ruleset

import (
	"iter"
	"maps"
	"slices"
	"strings"
)

// Chains are a table's chains, by name. They are kept in a list, in about the
// order of the dump, since going through them in a map's order misses the
// processor's cache at every step. The zero value is empty and ready.
type Chains struct {
	// list has nil where the model has a chain and this table has none.
	list []*Chain
	// places gives the index in list of each chain that the model has no place for.
	places map[string]int32
	// model, if set, is another host's table, whose places this one uses.
	model *Chains
	// shifts is for the chains that are the model's own. It may be shorter than list.
	shifts []shift
	count  int
	// next is the place after the last that Put or Seek came to.
	next int32
}

// Len returns the number of chains.
func (cs *Chains) Len() int { return cs.count }

// All yields the chains.
func (cs *Chains) All() iter.Seq[*Chain] {
	return func(yield func(*Chain) bool) {
		for _, c := range cs.list {
			if c != nil && !yield(c) {
				return
			}
		}
	}
}

// ByName orders chains by their names.
func ByName(a, b *Chain) int { return strings.Compare(a.Name, b.Name) }

// Get returns the chain of that name, or nil.
func (cs *Chains) Get(name string) *Chain {
	if place, found := cs.place(name); found {
		return cs.list[place]
	}
	return nil
}

func (cs *Chains) place(name string) (place int32, found bool) {
	if cs.model != nil {
		place, found = cs.model.places[name]
	}
	if !found {
		place, found = cs.places[name]
	}
	return place, found
}

// bookmark is a name, and where it led in some table. The tables that share a
// model have it in the same place, so following a bookmark beats a lookup.
type bookmark struct {
	name  string
	chain *Chain
	place int32
}

// bookmark finds a chain. The bookmark's chain is nil if there is none.
func (cs *Chains) bookmark(name string) bookmark {
	if place, found := cs.place(name); found {
		return bookmark{name, cs.list[place], place}
	}
	return bookmark{name: name}
}

// follow is Get for a bookmark's name.
func (cs *Chains) follow(b *bookmark) *Chain {
	if int(b.place) < len(cs.list) {
		if c := cs.list[b.place]; c != nil && (c == b.chain || c.Name == b.name) {
			return c
		}
	}
	return cs.Get(b.name)
}

// callee is Get for a name that the rule jumps to.
func (cs *Chains) callee(rule *Rule, name string) *Chain {
	b := rule.firstJump.Load()
	if b == nil {
		b = new(cs.bookmark(name))
		rule.firstJump.Store(b)
	}
	if b.name != name { // a verdict map's
		return cs.Get(name)
	}
	return cs.follow(b)
}

// Seek is Get for one who builds the table. It keeps its place, so it is quick
// if the chains are asked for in order, and not safe for concurrent use.
func (cs *Chains) Seek(name string) *Chain {
	if place, found := cs.seek(name, cs.list); found {
		return cs.list[place]
	}
	return nil
}

func (cs *Chains) seek(name string, expected []*Chain) (place int32, found bool) {
	if place = cs.next; int(place) < len(expected) && expected[place] != nil && expected[place].Name == name {
		found = true
	} else {
		place, found = cs.place(name)
	}
	if found {
		cs.next = place + 1
	}
	return place, found
}

// Put adds a chain, in place of any of the same name.
func (cs *Chains) Put(c *Chain) {
	var expected []*Chain
	if cs.model != nil {
		expected = cs.model.list
	}
	place, found := cs.seek(c.Name, expected)
	if !found {
		if cs.places == nil {
			cs.places = map[string]int32{}
		}
		place = int32(len(cs.list))
		cs.list, cs.places[c.Name] = append(cs.list, nil), place
	}
	if cs.list[place] == nil {
		cs.count++
	}
	if cs.list[place] = c; int(place) < len(cs.shifts) {
		cs.shifts[place] = shift{}
	}
}

// Delete removes the chain of that name.
func (cs *Chains) Delete(name string) {
	if place, found := cs.place(name); found && cs.list[place] != nil {
		cs.list[place] = nil
		cs.count--
	}
}

// Clone returns a copy that holds the same chains.
func (cs *Chains) Clone() Chains {
	return Chains{list: slices.Clone(cs.list), places: maps.Clone(cs.places), model: cs.model, shifts: slices.Clone(cs.shifts), count: cs.count}
}

func (cs *Chains) shiftOf(c *Chain) shift {
	if cs.shifts == nil {
		return shift{}
	}
	if place, found := cs.place(c.Name); found && int(place) < len(cs.shifts) {
		return cs.shifts[place]
	}
	return shift{}
}
