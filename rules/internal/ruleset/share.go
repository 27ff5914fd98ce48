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
	mutex sync.Mutex
	// models has the largest table of each kind so far.
	models map[tableKind]*Table
}

type tableKind struct {
	family packet.Family
	name   string
}

// Share replaces those chains of a new table that an earlier one has too, in
// whichever place of its file. The rules must be shared already.
func (s *Sharer) Share(t *Table) {
	if len(t.Chains) < shareFrom || t.Partial {
		return
	}
	kind := tableKind{t.Family, t.Name}
	s.mutex.Lock()
	model := s.models[kind]
	s.mutex.Unlock()
	if model != nil {
		t.shareWith(model)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.models == nil {
		s.models = map[tableKind]*Table{}
	}
	if model = s.models[kind]; model == nil || len(t.Chains) > 2*len(model.Chains) {
		s.models[kind] = t
	}
}

func (t *Table) shareWith(model *Table) {
	t.shifts, t.own = map[*Chain]int32{}, map[string]*Chain{}
	twins := 0
	for name, c := range t.Chains {
		twin := model.Chains[name]
		if twin != nil {
			twins++
		}
		shift, same := c.repeats(twin)
		if !same {
			c.Rules = slices.Clone(c.Rules) // or it would keep all the table's rules in memory
			t.own[name] = c
		} else if t.Chains[name] = twin; shift != 0 {
			t.shifts[twin] = shift
		}
	}
	if twins < len(model.Chains) {
		for name := range model.Chains {
			if t.Chains[name] == nil {
				t.own[name] = nil
			}
		}
	}
	t.model = model
}

// repeats reports whether a chain is the same as another, and how many lines later.
func (c *Chain) repeats(twin *Chain) (shift int32, same bool) {
	if twin == nil || twin.Base != nil || c.Base != nil || len(c.Rules) == 0 || len(twin.Rules) == 0 {
		return 0, false
	}
	shift = c.Rules[0].Line - twin.Rules[0].Line
	return shift, slices.EqualFunc(c.Rules, twin.Rules, func(a, b Listed) bool {
		return a.Rule == b.Rule && a.Line == b.Line+shift && a.Handle == b.Handle
	})
}

// chain is t.Chains[name]. All nodes look shared chains up in the same map, which
// therefore stays in the processor's cache.
func (t *Table) chain(name string) *Chain {
	if t.model == nil {
		return t.Chains[name]
	}
	if c, differs := t.own[name]; differs {
		return c
	}
	return t.model.Chains[name]
}
