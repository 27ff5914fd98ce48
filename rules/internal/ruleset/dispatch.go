package ruleset

import "slices"

// Dispatch is a way through a table that selects packets by destination port,
// and ends in a DNAT or discards them.
type Dispatch struct {
	// Addr is the destination address that it requires, if HasAddr.
	Addr     Value
	HasAddr  bool
	Protocol uint8
	Port     uint16
	// ToAddr and ToPort are the new destination. Both are nil if the way discards.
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
// If port is not 0, it keeps to that port and to what base chains lead to.
// It calls visit, which must not keep the labels, until that returns false.
func (t *Table) Dispatches(port uint16, visit func(*Dispatch) bool) {
	s := dispatchSearch{table: t, port: port, visit: visit, budget: maxDispatchRules}
	var bases []*Chain
	for c := range t.Chains.All() {
		if c.Base != nil {
			bases = append(bases, c)
		}
	}
	slices.SortFunc(bases, ByName)
	labels := make([]string, 0, 32)
	for _, c := range bases {
		s.chain(c, Dispatch{Labels: labels})
	}
	if s.budget < 0 || port != 0 && !t.Partial {
		return
	}
	unreached := t.Chains.Clone()
	for c := range t.Chains.All() {
		for _, r := range c.Rules {
			for _, name := range t.Targets(r.Rule) {
				unreached.Delete(name)
			}
		}
	}
	for _, c := range slices.SortedFunc(unreached.All(), ByName) {
		if c.Base == nil {
			s.chain(c, Dispatch{Labels: labels, Detached: !t.Partial})
		}
	}
}

type dispatchSearch struct {
	table *Table
	port  uint16
	visit func(*Dispatch) bool
	open  []*Chain
	// budget is the number of statements left to look at; below 0 the search is over.
	budget int
	found  Dispatch
	// entries counts the chains entered. seen is kept once they are seen to fan out.
	entries int
	seen    map[dispatchEntry]bool
}

// dispatchEntry is a chain, and all that decides what is found in it.
type dispatchEntry struct {
	chain    *Chain
	addr     Value
	protocol uint8
	port     uint16
}

// repeats reports whether a search that has entered each chain many times over
// has been here before, and so would find the same again under other labels.
func (s *dispatchSearch) repeats(c *Chain, way *Dispatch) bool {
	if s.entries++; s.entries <= 16*s.table.Chains.Len() {
		return false
	}
	if s.seen == nil {
		s.seen = map[dispatchEntry]bool{}
	}
	entry := dispatchEntry{c, way.Addr, way.Protocol, way.Port}
	seen := s.seen[entry]
	s.seen[entry] = true
	return seen
}

func (s *dispatchSearch) chain(c *Chain, way Dispatch) {
	if c == nil || len(s.open) > maxDepth || slices.Contains(s.open, c) || s.repeats(c, &way) {
		return
	}
	s.open = append(s.open, c)
	way.Labels = append(way.Labels, c.Name)
	for i := 0; i < len(c.Rules) && s.budget >= 0; i++ {
		r, next := c.Rules[i], way
		if next.Chain, next.Position = c, i+1; r.Comment != "" {
			next.Labels = append(next.Labels, r.Comment)
		}
		s.statements(r.Statements, next)
	}
	s.open = s.open[:len(s.open)-1]
}

func (s *dispatchSearch) statements(list []Statement, way Dispatch) {
	for i, statement := range list {
		if s.budget--; s.budget < 0 {
			return
		}
		switch st := statement.(type) {
		case *Compare:
			if !st.Not && !s.narrow(&way, st.Expr, st.Range) {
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
	for i := 0; set != nil && i < len(set.Elements) && s.budget >= 0; i++ {
		e, narrowed, possible := &set.Elements[i], way, true
		for part := range min(len(l.Key), len(e.Key)) {
			possible = possible && s.narrow(&narrowed, l.Key[part], e.Key[part])
		}
		if e.Comment != "" {
			narrowed.Labels = append(narrowed.Labels, e.Comment)
		}
		if s.budget--; possible {
			visit(e, narrowed)
		}
	}
}

func (s *dispatchSearch) verdict(v Verdict, way Dispatch) {
	if v.Kind == Drop {
		s.end(way)
	} else if v.Chain != "" {
		s.chain(s.table.Chains.Get(v.Chain), way)
	}
}

func (s *dispatchSearch) end(way Dispatch) {
	if s.found = way; (way.Port != 0 || way.ToAddr != nil && s.port == 0) && s.budget >= 0 && !s.visit(&s.found) {
		s.budget = -1
	}
}

// narrow adds a condition, and reports whether the way is still possible.
func (s *dispatchSearch) narrow(d *Dispatch, e Expr, r Range) bool {
	switch f, _ := e.(Field); {
	case f == DstAddr && d.HasAddr:
		return r.Contains(d.Addr)
	case f == DstPort && d.Port != 0:
		return r.Contains(Number(d.Port))
	case f == DstPort && s.port != 0 && !r.Contains(Number(s.port)):
		return false
	case f == DstAddr && r.Single():
		d.Addr, d.HasAddr = r.From, true
	case f == DstPort && r.Single():
		d.Port = uint16(r.From.Lo)
	case f == Protocol && r.Single():
		d.Protocol = uint8(r.From.Lo)
	}
	return true
}
