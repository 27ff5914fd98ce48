package ruleset

import (
	"maps"
	"slices"
)

// Constants calls visit for each range with which a rule compares a plain
// field, in the chains that keep admits; nil admits all. Sets are included.
func (t *Table) Constants(keep func(*Chain) bool, visit func(Field, Range)) {
	for _, c := range t.Chains {
		if keep != nil && !keep(c) {
			continue
		}
		for _, r := range c.Rules {
			for _, s := range r.Statements {
				t.constantsOf(s, visit)
			}
		}
	}
}

func (t *Table) constantsOf(s Statement, visit func(Field, Range)) {
	var l *Lookup
	switch s := s.(type) {
	case *Compare:
		if f, ok := s.Expr.(Field); ok {
			visit(f, s.Range)
		}
	case *Member:
		l = &s.Lookup
	case *VerdictMap:
		l = &s.Lookup
	case *NAT:
		l = s.Map
	}
	if l == nil || l.resolve(t) == nil {
		return
	}
	for _, e := range l.resolve(t).Elements {
		for i, part := range l.Key[:min(len(l.Key), len(e.Key))] {
			if f, ok := part.(Field); ok {
				visit(f, e.Key[i])
			}
		}
	}
}

// RestoresMarks returns a rule that copies the connection's mark to the
// packet, which is how replies are steered by policy routing.
func (t *Table) RestoresMarks() (c *Chain, position int) {
	var reads func(Expr) bool
	reads = func(e Expr) bool {
		b, ok := e.(*Binary)
		return e == Expr(ConnMark) || ok && (reads(b.Left) || reads(b.Right))
	}
	for _, chain := range t.Chains {
		for i, r := range chain.Rules {
			for _, s := range r.Statements {
				if set, ok := s.(*SetMark); ok && set.Field == Mark && reads(set.Value) && (c == nil || chain.Name < c.Name) {
					c, position = chain, i+1
				}
			}
		}
	}
	return c, position
}

// Dispatch is a way through a table that selects packets by destination port,
// and ends in a DNAT or discards them.
type Dispatch struct {
	// Addr is the destination address that it requires, if HasAddr.
	Addr     Value
	HasAddr  bool
	Protocol uint8
	Port     uint16
	// To is the new address and port. Both are nil if the way discards.
	ToAddr, ToPort *Range
	// Labels are the comments and chain names on the way.
	Labels []string
	// Detached says that no base chain leads to it.
	Detached bool
	// Chain and Position locate the last rule.
	Chain    *Chain
	Position int
}

// maxDispatchRules bounds the search through chains that fan out.
const maxDispatchRules = 5_000_000

// Dispatches finds what a table does with which ports, without a packet: it
// follows every jump, and ignores conditions on anything but the destination.
func (t *Table) Dispatches() []Dispatch {
	s := dispatchSearch{table: t, budget: maxDispatchRules, open: map[*Chain]bool{}}
	jumpedTo := map[string]bool{}
	for _, c := range t.Chains {
		for _, r := range c.Rules {
			for _, name := range t.Targets(r.Rule) {
				jumpedTo[name] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Chains)) {
		if c := t.Chains[name]; c.Base != nil || !jumpedTo[name] {
			s.chain(c, Dispatch{Detached: c.Base == nil && !t.Partial})
		}
	}
	return s.found
}

type dispatchSearch struct {
	table  *Table
	found  []Dispatch
	open   map[*Chain]bool
	budget int
}

func (s *dispatchSearch) chain(c *Chain, way Dispatch) {
	if c == nil || s.open[c] || len(s.open) > maxDepth {
		return
	}
	s.open[c] = true
	defer delete(s.open, c)
	labels := append(slices.Clip(way.Labels), c.Name)
	for i, r := range c.Rules {
		way.Chain, way.Position, way.Labels = c, i+1, labels
		if r.Comment != "" {
			way.Labels = append(slices.Clip(labels), r.Comment)
		}
		s.statements(r.Statements, way)
	}
}

func (s *dispatchSearch) statements(list []Statement, way Dispatch) {
	for i, statement := range list {
		if s.budget--; s.budget < 0 {
			return
		}
		switch st := statement.(type) {
		case *Compare:
			if !st.Not && !way.narrow(st.Expr, st.Range) {
				return
			}
		case *Member:
			if !st.Not && slices.Contains(st.Key, Expr(DstPort)) {
				s.each(&st.Lookup, way, func(_ *Element, way Dispatch) { s.statements(list[i+1:], way) })
				return
			}
		case *VerdictMap:
			s.each(&st.Lookup, way, func(e *Element, way Dispatch) { s.verdict(e.Verdict, way) })
		case Verdict:
			s.verdict(st, way)
		case Reject:
			s.end(way)
		case *NAT:
			if way.ToAddr, way.ToPort = st.Addr, st.Port; st.Kind == DNAT && st.Map == nil {
				s.end(way)
			} else if st.Kind == DNAT {
				s.each(st.Map, way, func(e *Element, way Dispatch) {
					way.ToAddr, way.ToPort = st.fromData(e.Data, st.Addr, st.Port)
					s.end(way)
				})
			}
		}
	}
}

func (s *dispatchSearch) each(l *Lookup, way Dispatch, visit func(*Element, Dispatch)) {
	set := l.resolve(s.table)
	for i := 0; set != nil && i < len(set.Elements); i++ {
		e, narrowed, possible := &set.Elements[i], way, true
		for part := range min(len(l.Key), len(e.Key)) {
			possible = possible && narrowed.narrow(l.Key[part], e.Key[part])
		}
		if e.Comment != "" {
			narrowed.Labels = append(slices.Clip(way.Labels), e.Comment)
		}
		if s.budget--; possible && s.budget >= 0 {
			visit(e, narrowed)
		}
	}
}

func (s *dispatchSearch) verdict(v Verdict, way Dispatch) {
	if v.Kind == Drop {
		s.end(way)
	} else if v.Chain != "" {
		s.chain(s.table.Chains[v.Chain], way)
	}
}

func (s *dispatchSearch) end(way Dispatch) {
	if way.Port != 0 || way.ToAddr != nil {
		s.found = append(s.found, way)
	}
}

// narrow adds a condition, and reports whether the way is still possible.
func (d *Dispatch) narrow(e Expr, r Range) bool {
	switch f, _ := e.(Field); {
	case f == DstAddr && d.HasAddr:
		return r.Contains(d.Addr)
	case f == DstPort && d.Port != 0:
		return r.Contains(Number(d.Port))
	case f == DstAddr && r.Single():
		d.Addr, d.HasAddr = r.From, true
	case f == DstPort && r.Single():
		d.Port = uint16(r.From.Lo)
	case f == Protocol && r.Single():
		d.Protocol = uint8(r.From.Lo)
	}
	return true
}
