package ruleset

import (
	"math"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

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

// RestoredMark is a rule that copies bits of the connection's mark to the packet,
// which is how replies are steered by policy routing.
type RestoredMark struct {
	Rule packet.Step
	// Mask has the bits that it reads.
	Mask uint32
}

// RestoredMarks returns the table's rules that restore marks, in order of their chains' names.
func (t *Table) RestoredMarks() (marks []RestoredMark) {
	for chain := range t.Chains.All() {
		for i, r := range chain.Rules {
			for _, s := range r.Statements {
				if set, ok := s.(*SetMark); ok && set.Field == Mark && connMarkBits(set.Value) != 0 {
					marks = append(marks, RestoredMark{t.Describe(chain, i+1), connMarkBits(set.Value)})
				}
			}
		}
	}
	slices.SortStableFunc(marks, func(a, b RestoredMark) int { return strings.Compare(a.Rule.Place.Chain, b.Rule.Place.Chain) })
	return marks
}

// connMarkBits returns the bits of the connection's mark on which an expression depends.
func connMarkBits(e Expr) uint32 {
	if e == Expr(ConnMark) {
		return math.MaxUint32
	}
	b, ok := e.(*Binary)
	if !ok {
		return 0
	}
	if mask, isConstant := b.Right.(Constant); isConstant && b.Op == And && b.Left == Expr(ConnMark) {
		return uint32(mask.Lo)
	}
	return connMarkBits(b.Left) | connMarkBits(b.Right)
}
