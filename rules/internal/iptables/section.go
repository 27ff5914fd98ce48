package iptables

import (
	"cmp"
	"slices"
	"time"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// section is the lines of one table, or a run of lines whose table is not named.
type section struct {
	table       string
	family      packet.Family
	line        int32
	date        time.Time
	needsCommit bool
	// unnamed says that no header gave the table, so its first lines may be missing.
	unnamed bool
	// hidden says that the tool itself could not list the table.
	hidden bool

	// chains are in the order of their declarations. A Base has only its policy yet.
	chains []*ruleset.Chain
	// declared has the built-in ones or, if the section has no name, all.
	declared map[string]bool
	rules    []ruleset.Listed
	// targets has the target of each rule.
	targets []uint64
	runs    []run
	// hints has the table that each rule belongs in, if the section has no name.
	hints  []string
	elided bool
}

// run is some rules in a row of one chain or, with no chain, lines left out.
type run struct {
	chain    string
	from, to int32
	line     int32
	// heading says that the run starts with the chain's heading, so none of it is missing before.
	heading bool
}

func (s *section) declare(chain string, policy packet.Action, text string, line int32) {
	c := &ruleset.Chain{Name: chain, Line: line}
	if policy != packet.Undecided {
		c.Base = &ruleset.Base{Policy: policy, Text: text}
	}
	s.chains = append(grown(s.chains), c)
	if s.table == "" || c.Base != nil {
		s.declared[chain] = true
	}
}

// endsBefore reports whether a chain's declaration must be of another table.
func (s *section) endsBefore(chain string, builtin bool) bool {
	switch {
	case s.table == "" && s.declared[chain]:
		return true
	case builtin && s.needsCommit && s.elided: // what is left out may hold a table's end
		return true
	case !builtin || len(s.chains) == 0:
		return false
	case s.table != "": // a file for iptables-restore may have them in any order
		return s.declared[chain] || !slices.Contains(builtinChains[s.table], chain)
	}
	// Built-in chains come first, in the order of their hooks; xtables-save 1.8.2 has its own.
	last := s.chains[len(s.chains)-1]
	outOfOrder := !s.needsCommit && hooks[chain] < hooks[last.Name]
	return last.Base == nil || outOfOrder
}

func (s *section) add(chain string, parsed *rule, line int32) {
	if n := int32(len(s.rules)); len(s.runs) == 0 || s.runs[len(s.runs)-1].chain != chain {
		s.runs = append(grown(s.runs), run{chain: chain, from: n, to: n, line: line})
	}
	s.runs[len(s.runs)-1].to++
	s.rules = append(grown(s.rules), ruleset.Listed{Rule: &parsed.Rule, Line: line})
	s.targets = append(grown(s.targets), parsed.target)
	s.family = cmp.Or(s.family, parsed.family)
	if s.table == "" {
		s.hints = append(s.hints, parsed.table)
	}
}

// grown doubles a full slice; append's gentler steps would copy a large table many times.
func grown[E any](list []E) []E {
	if len(list) < cap(list) {
		return list
	}
	return slices.Grow(list, len(list)+1)
}

func (s *section) elide(line int32) {
	s.runs, s.elided = append(s.runs, run{line: line}), true
}

var gap = ruleset.Gap("rules may be missing from the input here")

// build adds a section's tables to the result.
func (r *reading) build(s *section, p *Parser) {
	s.family = cmp.Or(s.family, r.Family)
	if s.table == "" {
		s.table, s.unnamed = r.tableOf(s), true
	}
	if s.table == "" {
		for _, part := range s.splitByTable() {
			r.addTable(part, true, &p.chains)
		}
		return
	}
	if builtinChains[s.table] == nil {
		r.problem(s.line, "table %.40q is not modelled", s.table)
		r.Whole = false
		return
	}
	r.addTable(s, r.Fragment, &p.chains)
	if rule, loop := p.loops.find(s); loop != "" {
		r.problem(s.rules[rule].Line, "%s", loop)
	}
}

// addTable makes a section's table. If scattered, rules may be missing anywhere.
func (r *reading) addTable(s *section, scattered bool, sharer *ruleset.Sharer) {
	t := ruleset.NewTable(r.Backend, s.family, s.table, r.at(s.line))
	if len(r.Text) >= largeDumpSize {
		sharer.Expect(t)
	}
	builtins := 0
	for _, c := range s.chains {
		if c.Base != nil {
			c.Base = baseOf(t, c.Name, c.Base.Policy, c.Base.Text)
			builtins++
		} else {
			c.Base = baseOf(t, c.Name, packet.Undecided, "")
		}
		t.Chains.Put(c)
	}
	if t.Chains.Len() < len(s.chains) {
		r.problem(s.line, "the table that starts here declares a chain twice, so it may be parts of two")
		scattered = true
	}
	undeclared, ordered := s.fill(t)
	if undeclared != nil && !scattered && !s.elided && s.needsCommit {
		r.problem(undeclared.Line, "chain %.40s is not declared, so lines must be missing", undeclared.Name)
	}
	gapsCannotBePlaced := s.elided && !ordered
	scattered = scattered || undeclared != nil || gapsCannotBePlaced || s.inDoubt(t, builtins)
	switch {
	case scattered:
		scatter(t)
	case s.elided:
		s.markElisions(t)
	}
	// Kernels before 2.6.36 have no INPUT in nat, and a table with its header shows what there is.
	if t.Name == "nat" && t.Chains.Get("INPUT") == nil {
		builtins++
	}
	lacksBuiltins := s.unnamed && builtins < len(builtinChains[t.Name])
	t.Partial = scattered || s.elided || s.hidden || lacksBuiltins
	if !s.date.IsZero() {
		r.Dates[t] = s.date
	}
	r.keep(t)
}

// inDoubt reports whether some lines of a saved table may be of another: those
// after a lost header, or after lines left out, unless something ties them to it.
func (s *section) inDoubt(t *ruleset.Table, builtins int) bool {
	if !s.needsCommit {
		return false
	}
	if s.unnamed && builtins < len(builtinChains[t.Name]) && !slices.Contains(s.hints, t.Name) {
		return true
	}
	if !s.elided {
		return false
	}
	doubt, elidedAt := false, int32(0)
	for _, run := range s.runs {
		switch c := t.Chains.Get(run.chain); {
		case c == nil:
			elidedAt = run.line
		case c.Base == nil && c.Line < elidedAt: // a chain of this table's own
			doubt, elidedAt = false, 0
		case elidedAt != 0:
			doubt = true
		}
	}
	// So may the chains that are declared after the cut, even if they have no rules.
	declaredAfterCut := elidedAt != 0 && slices.ContainsFunc(s.chains, func(c *ruleset.Chain) bool { return c.Line > elidedAt })
	return doubt || declaredAfterCut
}

// keep adds a table. One that iptables said it cannot show in full stays partial.
func (r *reading) keep(t *ruleset.Table) {
	if n := len(r.Tables) - 1; n >= 0 && r.Tables[n].Name == t.Name && r.Tables[n].Partial && r.Tables[n].Chains.Len() == 0 {
		r.Tables, t.Partial = r.Tables[:n], true
	}
	r.Tables = append(r.Tables, t)
}

// fill puts the rules into their chains. It reports the first chain that is not
// declared, and whether the rules follow the order of the declarations.
func (s *section) fill(t *ruleset.Table) (undeclared *ruleset.Chain, ordered bool) {
	previous := int32(0)
	ordered = true
	for _, run := range s.runs {
		if run.chain == "" {
			continue
		}
		c := t.Chains.Get(run.chain)
		if c == nil {
			c = &ruleset.Chain{Name: run.chain, Line: run.line, Base: baseOf(t, run.chain, packet.Undecided, "")}
			t.Chains.Put(c)
			s.chains, undeclared = append(s.chains, c), cmp.Or(undeclared, c)
		}
		ordered, previous = ordered && c.Line >= previous, c.Line
		c.Rules = append(c.Rules, s.rules[run.from:run.to]...)
	}
	return undeclared, ordered
}

// scatter puts a gap before and after every rule.
func scatter(t *ruleset.Table) {
	for c := range t.Chains.All() {
		spaced := append(make([]ruleset.Listed, 0, 2*len(c.Rules)+1), ruleset.Listed{Rule: gap, Line: c.Line})
		for _, listed := range c.Rules {
			spaced = append(spaced, listed, ruleset.Listed{Rule: gap, Line: listed.Line})
		}
		c.Rules = spaced
	}
}

// markElisions relies on chains being listed in order: lines left out between
// two rules can belong only to their chains and to those declared between.
func (s *section) markElisions(t *ruleset.Table) {
	position := make(map[string]int, len(s.chains))
	for i, c := range s.chains {
		position[c.Name], c.Rules = i, nil
	}
	from, pending := 0, int32(0)
	flush := func(to int) {
		for i := from; pending != 0 && i <= to; i++ {
			s.chains[i].Rules = append(s.chains[i].Rules, ruleset.Listed{Rule: gap, Line: pending})
		}
		from, pending = max(to, 0), 0
	}
	for _, run := range s.runs {
		if run.chain == "" {
			pending = run.line
			continue
		}
		if run.heading {
			flush(position[run.chain] - 1)
		}
		flush(position[run.chain])
		c := t.Chains.Get(run.chain)
		c.Rules = append(c.Rules, s.rules[run.from:run.to]...)
	}
	flush(len(s.chains) - 1)
}
