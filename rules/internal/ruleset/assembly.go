package ruleset

import "strings"

// Assembly makes a table's chains of those that other hosts' dumps have too, without
// copying them. All names are declared first, and then the rules are added.
type Assembly struct {
	chains *Chains
	// joined has the chains that were made here, of several parts.
	joined map[*Chain]bool
}

// onlyDeclared stands for a chain that has no rules yet.
var onlyDeclared = &Chain{}

// Assemble starts on an empty table, which is to have so many chains.
func (s *Sharer) Assemble(t *Table, chains int) *Assembly {
	model, _ := s.modelFor(t, chains)
	t.Chains = roomFor(chains, model)
	return &Assembly{chains: &t.Chains, joined: map[*Chain]bool{}}
}

// Declare reports false if the name is taken.
func (a *Assembly) Declare(name string) bool {
	cs := a.chains
	place, found := cs.seek(name)
	if !found {
		place = cs.addPlace(strings.Clone(name))
	} else if cs.list.at(place) != nil {
		return false
	}
	cs.list.set(place, onlyDeclared)
	cs.count++
	return true
}

// Add takes a chain, or a further part of one, whose rules this dump has so many
// lines later than they say. It reports false unless the chain is declared.
func (a *Assembly) Add(c *Chain, lines int32) bool {
	cs := a.chains
	place, found := cs.seek(c.Name)
	have := cs.list.at(place)
	switch {
	case !found || have == nil:
		return false
	case have == onlyDeclared:
		cs.list.set(place, c)
		cs.shifts.set(place, shift{lines: lines})
		return true
	case !a.joined[have]:
		have = &Chain{Name: c.Name, Rules: cs.shifts.at(place).appendTo(nil, have.Rules)}
		a.joined[have] = true
		cs.put(have, shift{})
	}
	have.Rules = shift{lines: lines}.appendTo(have.Rules, c.Rules)
	return true
}

// Finish gives the base chains, which are declared, the rules that were added under their names.
func (a *Assembly) Finish(bases []*Chain) {
	cs := a.chains
	for _, c := range bases {
		place, _ := cs.place(c.Name)
		c.Rules = cs.list.at(place).Rules
		cs.list.set(place, c)
	}
	for place := range cs.size() {
		if cs.list.at(place) == onlyDeclared {
			cs.list.set(place, &Chain{Name: cs.nameAt(place)})
		}
	}
}
