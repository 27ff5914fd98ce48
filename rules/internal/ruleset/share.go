package ruleset

import (
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// shareFrom is the number of chains from which a table is worth sharing.
const shareFrom = 100

// Sharer keeps one copy of the chains that hosts have in common: in a large
// cluster, all but a handful. Its zero value is ready, and it is safe for
// concurrent use.
type Sharer struct {
	// models has, by tableKind, the *Chains of an early table that no later one
	// is twice as large as. A model has no model itself, and never changes.
	models sync.Map
}

type tableKind struct {
	family packet.Family
	name   string
}

// modelFor returns the model for a table of so many chains, or nil.
func (s *Sharer) modelFor(t *Table, chains int) (model *Chains, outgrown bool) {
	found, _ := s.models.Load(tableKind{t.Family, t.Name})
	switch model, _ = found.(*Chains); {
	case model == nil || chains > 2*model.count:
		return nil, true
	case 2*chains < model.count:
		return nil, false
	}
	return model, false
}

// Expect makes room in an empty table for so many chains. It saves Share work.
func (s *Sharer) Expect(t *Table, chains int) {
	model, _ := s.modelFor(t, chains)
	t.Chains = roomFor(chains, model)
}

func roomFor(chains int, model *Chains) Chains {
	if model == nil {
		return Chains{list: make([]*Chain, 0, chains), places: make(map[string]int32, chains)}
	}
	return Chains{list: make([]*Chain, len(model.list)), model: model}
}

// Share replaces those chains of a new table that an earlier one has too, in
// whichever place of its file. The rules must be shared already.
func (s *Sharer) Share(t *Table) {
	if t.Chains.count < shareFrom || t.Partial {
		return
	}
	model, outgrown := s.modelFor(t, t.Chains.count)
	if unplaced := t.Chains; unplaced.model != model {
		t.Chains = roomFor(unplaced.count, model)
		for c := range unplaced.All() {
			t.Chains.Put(c)
		}
	}
	if model != nil {
		t.Chains.share()
	} else if outgrown {
		s.models.Store(tableKind{t.Family, t.Name}, &t.Chains)
	}
}

func (cs *Chains) share() {
	cs.shifts = make([]shift, len(cs.model.list))
	for place, c := range cs.list {
		if c == nil {
			continue
		}
		if place < len(cs.model.list) {
			if by, same := c.repeats(cs.model.list[place]); same {
				cs.list[place], cs.shifts[place] = cs.model.list[place], by
				continue
			}
		}
		// A parser may have made all its chains and rules in one piece of memory.
		cs.list[place] = &Chain{Name: c.Name, Base: c.Base, Rules: slices.Clone(c.Rules), Line: c.Line, Anonymous: c.Anonymous}
	}
}

// shift is how much later one host's dump has a chain's rules than another's.
type shift struct{ lines, handles int32 }

func (s shift) apply(rule Listed) Listed {
	return Listed{Rule: rule.Rule, Line: rule.Line + s.lines, Handle: rule.Handle + s.handles}
}

// repeats reports whether a chain is the same as another, but for a shift.
func (c *Chain) repeats(twin *Chain) (by shift, same bool) {
	if twin == nil || twin.Base != nil || c.Base != nil || len(c.Rules) == 0 || len(twin.Rules) == 0 {
		return shift{}, false
	}
	by = shift{c.Rules[0].Line - twin.Rules[0].Line, c.Rules[0].Handle - twin.Rules[0].Handle}
	return by, slices.EqualFunc(c.Rules, twin.Rules, func(a, b Listed) bool { return a == by.apply(b) })
}
