package ruleset

// Constants calls visit for each range with which a rule compares a plain
// field, in the chains that keep admits; nil admits all. Sets are included.
func (t *Table) Constants(keep func(*Chain) bool, visit func(Field, Range)) {
	for c := range t.Chains.All() {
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
	for chain := range t.Chains.All() {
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
