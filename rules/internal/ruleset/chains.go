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
	list paged[*Chain]
	// places gives the index in list of each chain that the model has no place for.
	places map[string]int32
	// names has the names of those chains, in the order of their places.
	names []string
	// model, if set, is another host's table, whose places this one uses.
	model *Chains
	// shifts is for the chains whose rules have the lines of another host's dump.
	shifts paged[shift]
	count  int
	// next is the place after the last that seek came to.
	next int32
}

// Len returns the number of chains.
func (cs *Chains) Len() int { return cs.count }

// All yields the chains.
func (cs *Chains) All() iter.Seq[*Chain] {
	return func(yield func(*Chain) bool) {
		for _, page := range cs.list.pages {
			for _, c := range page {
				if c != nil && !yield(c) {
					return
				}
			}
		}
	}
}

// ByName orders chains by their names.
func ByName(a, b *Chain) int { return strings.Compare(a.Name, b.Name) }

// Get returns the chain of that name, or nil.
func (cs *Chains) Get(name string) *Chain {
	if place, found := cs.place(name); found {
		return cs.list.at(place)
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
		return bookmark{name, cs.list.at(place), place}
	}
	return bookmark{name: name}
}

// follow is Get for a bookmark's name.
func (cs *Chains) follow(b *bookmark) *Chain {
	if c := cs.list.at(b.place); c != nil && (c == b.chain || c.Name == b.name) {
		return c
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

// seek is place for one who builds the table. It is quick if the chains come in the model's order.
func (cs *Chains) seek(name string) (place int32, found bool) {
	if cs.model != nil && int(cs.next) < len(cs.model.names) {
		place, found = cs.next, cs.model.names[cs.next] == name
	}
	if !found {
		place, found = cs.place(name)
	}
	if found {
		cs.next = place + 1
	}
	return place, found
}

func (cs *Chains) addPlace(name string) int32 {
	if cs.places == nil {
		cs.places = map[string]int32{}
	}
	place := cs.size()
	cs.places[name] = place
	cs.names = append(cs.names, name)
	return place
}

// size is the number of places, with those of the model.
func (cs *Chains) size() int32 {
	if cs.model == nil {
		return int32(len(cs.names))
	}
	return int32(len(cs.model.names) + len(cs.names))
}

func (cs *Chains) nameAt(place int32) string {
	if cs.model == nil {
		return cs.names[place]
	}
	if own := int(place) - len(cs.model.names); own >= 0 {
		return cs.names[own]
	}
	return cs.model.names[place]
}

// Put adds a chain, in place of any of the same name.
func (cs *Chains) Put(c *Chain) { cs.put(c, shift{}) }

// PutShifted is Put for another host's chain, whose rules this dump has so many lines later.
func (cs *Chains) PutShifted(c *Chain, lines int32) { cs.put(c, shift{lines: lines}) }

// PutFrom is Put for a chain of another table of the same file. Its rules keep their lines.
func (cs *Chains) PutFrom(other *Chains, c *Chain) { cs.put(c, other.shiftOf(c)) }

func (cs *Chains) put(c *Chain, by shift) {
	place, found := cs.seek(c.Name)
	if !found {
		place = cs.addPlace(c.Name)
	}
	if cs.list.at(place) == nil {
		cs.count++
	}
	cs.list.set(place, c)
	cs.shifts.set(place, by)
}

// Delete removes the chain of that name.
func (cs *Chains) Delete(name string) {
	if place, found := cs.place(name); found && cs.list.at(place) != nil {
		cs.list.set(place, nil)
		cs.count--
	}
}

// Clone returns a copy that holds the same chains.
func (cs *Chains) Clone() Chains {
	clone := *cs
	clone.list = cs.list.clone()
	clone.shifts = cs.shifts.clone()
	clone.places = maps.Clone(cs.places)
	clone.names = slices.Clone(cs.names)
	return clone
}

func (cs *Chains) shiftOf(c *Chain) shift {
	if cs.shifts.pages == nil {
		return shift{}
	}
	if place, found := cs.place(c.Name); found {
		return cs.shifts.at(place)
	}
	return shift{}
}
