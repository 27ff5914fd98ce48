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
	// models has, by tableKind, the *Chains of a table that the later ones are
	// much like. A model has no model itself, and never changes.
	models sync.Map
}

type tableKind struct {
	family packet.Family
	name   string
}

// modelFor returns the model for a table of so many chains, or nil. A table
// that is far smaller than the model has none, and must not take its place.
func (s *Sharer) modelFor(t *Table, chains int) (model *Chains, tooSmall bool) {
	found, _ := s.models.Load(tableKind{t.Family, t.Name})
	model, _ = found.(*Chains)
	switch {
	case chains < shareFrom, model != nil && 2*chains < model.count:
		return nil, true
	case model == nil || chains > 2*model.count:
		return nil, false
	}
	return model, false
}

// Expect gives an empty table the places of the model. It saves Share work.
func (s *Sharer) Expect(t *Table) {
	if model, found := s.models.Load(tableKind{t.Family, t.Name}); found {
		t.Chains.model, _ = model.(*Chains)
	}
}

func roomFor(chains int, model *Chains) Chains {
	if model == nil {
		return Chains{places: make(map[string]int32, chains), names: make([]string, 0, chains)}
	}
	return Chains{model: model}
}

// Share replaces those chains of a new table that an earlier one has too, in
// whichever place of its file. The rules must be shared already.
func (s *Sharer) Share(t *Table) {
	cs := &t.Chains
	model, tooSmall := s.modelFor(t, cs.count)
	if tooSmall || t.Partial {
		return
	}
	cs.moveTo(model)
	// The first host may be the odd one, so a table that is unlike the model takes over.
	if model != nil && cs.takeChainsOfModel() < cs.count*7/8 {
		cs.moveTo(nil)
	}
	if cs.model != nil {
		cs.list.share(&model.list)
		cs.shifts.share(&model.shifts)
		return
	}
	cs.list.shared = true
	cs.shifts.share(&paged[shift]{})
	s.models.Store(tableKind{t.Family, t.Name}, cs)
}

// moveTo gives the chains the places that they have in a model, which may be nil.
func (cs *Chains) moveTo(model *Chains) {
	if cs.model == model {
		return
	}
	moved := roomFor(cs.count, model)
	for place := range cs.size() {
		if c := cs.list.at(place); c != nil {
			moved.put(c, cs.shifts.at(place))
		}
	}
	*cs = moved
}

// takeChainsOfModel returns how many of the chains are then the model's.
func (cs *Chains) takeChainsOfModel() (taken int) {
	for place := range cs.model.size() {
		c, twin := cs.list.at(place), cs.model.list.at(place)
		if c == nil {
			continue
		}
		if c == twin {
			taken++
			continue
		}
		if by, same := c.repeats(twin); same {
			own := cs.shifts.at(place)
			cs.list.set(place, twin)
			cs.shifts.set(place, shift{own.lines + by.lines, own.handles + by.handles})
			taken++
		}
	}
	return taken
}

// shift is how much later one host's dump has a chain's rules than another's.
type shift struct{ lines, handles int32 }

func (s shift) apply(rule Listed) Listed {
	return Listed{Rule: rule.Rule, Line: rule.Line + s.lines, Handle: rule.Handle + s.handles}
}

func (s shift) appendTo(list, rules []Listed) []Listed {
	for _, rule := range rules {
		list = append(list, s.apply(rule))
	}
	return list
}

// repeats reports whether a chain is the same as another, but for a shift.
func (c *Chain) repeats(twin *Chain) (by shift, same bool) {
	if twin == nil || twin.Base != nil || c.Base != nil || c.Anonymous != twin.Anonymous || len(c.Rules) != len(twin.Rules) {
		return shift{}, false
	}
	if len(c.Rules) == 0 {
		return shift{}, true
	}
	by = shift{c.Rules[0].Line - twin.Rules[0].Line, c.Rules[0].Handle - twin.Rules[0].Handle}
	return by, slices.EqualFunc(c.Rules, twin.Rules, func(a, b Listed) bool { return a == by.apply(b) })
}
