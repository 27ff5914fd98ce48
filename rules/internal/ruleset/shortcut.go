package ruleset

import (
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file serves a packet.Shortcut. A chain that spreads connections over
// endpoints is the same on every node, so its branches are worked out once, by
// the evaluator itself, and offered all together.

// MayOffer reports whether the marks are all that rules have left on the connection. What
// they have remembered, and its conntrack labels, are not in an offer.
func (r *Run) MayOffer() bool {
	return r.Shortcut != nil && len(*r.Memory) == 0 && r.Tracking.Entry != nil && r.Tracking.Entry.Labels == 0
}

// mayShortcut reports whether a DNAT here is all there is to know.
func (r *Run) mayShortcut() bool {
	base := r.base.Base
	return base.Type == NATChain && (base.Hook == packet.Prerouting || base.Hook == packet.Output) && r.MayOffer()
}

// restIsKnown offers one DNAT to the shortcut.
func (r *Run) restIsKnown(to Translation) bool {
	if to.Kind != DNAT || !to.Addr.IsValid() || !r.mayShortcut() {
		return false
	}
	r.single[0] = r.branch(to, 1)
	return r.Shortcut.Knows(&r.Packet, r.In, r.Out, r.single[:])
}

func (r *Run) branch(to Translation, share float64) packet.Branch {
	return packet.Branch{Share: share, Addr: to.Addr, Port: to.Port, Mark: r.Packet.Mark, ConnMark: r.Tracking.Entry.Mark}
}

// branchesAreKnown offers all the branches of a chain to the shortcut.
func (r *Run) branchesAreKnown(c *Chain) bool {
	s := c.lbChain.Load()
	if s == nil {
		s = newLBChain(r.table, c)
		c.lbChain.Store(s)
	}
	if s == notAnLBChain || !r.hasCallees(s) {
		return false
	}
	key := lbKey{ipv6: r.Packet.Dst.Addr().Is6(), mark: r.Packet.Mark, connMark: r.Tracking.Entry.Mark}
	for i := range s.conditions {
		key.held += mix(uint64(i)+1) * uint64(s.conditions[i].holds(r))
	}
	branches := s.branchesFor(key, r, c)
	return branches != nil && r.Shortcut.Knows(&r.Packet, r.In, r.Out, branches)
}

// branchesFor returns the chain's branches for a run. It keeps those of the keys that were last asked for.
func (s *lbChain) branchesFor(key lbKey, r *Run, c *Chain) []packet.Branch {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.clock++
	oldest := 0
	for i := range s.known {
		known := &s.known[i]
		if known.lbKey == key {
			known.lastUsed = s.clock
			return known.branches
		}
		if known.lastUsed < s.known[oldest].lastUsed {
			oldest = i
		}
	}
	if r.Work >= maxEnumeration {
		return nil
	}
	found := lbBranches{key, r.enumerate(c), s.clock}
	if len(s.known) < maxLBKeys {
		s.known = append(s.known, found)
	} else {
		s.known[oldest] = found
	}
	return found.branches
}

// hasCallees reports whether the lbChain's callees are this table's too. The
// answer is kept, as a Service's clients come one after another.
func (r *Run) hasCallees(s *lbChain) bool {
	if r.checked.lbChain != s || r.checked.table != r.table {
		if slices.ContainsFunc(s.callees, func(b bookmark) bool { return r.table.Chains.follow(&b) != b.chain }) {
			return false
		}
		r.checked.lbChain, r.checked.table = s, r.table
	}
	return true
}

// maxLBKeys bounds what is kept for one chain: its own pods, as clients, each
// fare differently. maxBranches bounds one chain's branches, and maxEnumeration the work
// of finding them: a branch may have to pass the rules of those before.
const (
	maxLBKeys      = 8
	maxBranches    = 5000
	maxEnumeration = maxBranches * maxBranches
)

// lbChain is a chain that forks, and that with its callees depends on nothing
// but the marks and some plain conditions.
type lbChain struct {
	conditions []Compare
	callees    []bookmark
	forks      bool

	mutex sync.Mutex
	known []lbBranches
	// clock counts lookups, to tell which key was used least recently.
	clock int
}

type lbBranches struct {
	lbKey
	// branches is nil if some branch does not end in a DNAT, or forks again after a "yes".
	branches []packet.Branch
	lastUsed int
}

type lbKey struct {
	ipv6           bool
	mark, connMark uint32
	held           uint64 // a random number for each condition that holds, summed
}

var notAnLBChain = &lbChain{}

func newLBChain(t *Table, c *Chain) *lbChain {
	s := &lbChain{}
	seen := map[any]bool{} // the conditions and callees so far
	if !s.admits(t, c, seen) || !s.forks {
		return notAnLBChain
	}
	for next := 0; next < len(s.callees); {
		callee := s.callees[next].chain
		next++
		if len(s.callees) > maxBranches || !s.admits(t, callee, seen) {
			return notAnLBChain
		}
	}
	return s
}

// admits notes a chain's conditions and callees. It reports false if the chain
// has a statement that might depend on anything else.
func (s *lbChain) admits(t *Table, c *Chain, seen map[any]bool) bool {
	for _, rule := range c.Rules {
		for _, statement := range rule.Statements {
			if !s.admitsStatement(statement, seen) {
				return false
			}
		}
		for _, name := range t.Targets(rule.Rule) {
			callee := t.Chains.bookmark(name)
			if callee.chain == nil {
				return false
			}
			if !seen[callee.chain] {
				seen[callee.chain] = true
				s.callees = append(s.callees, callee)
			}
		}
		if len(s.callees) > 1 && !s.forks { // a dispatch chain, which may be very long
			return false
		}
	}
	return true
}

func (s *lbChain) admitsStatement(statement Statement, seen map[any]bool) bool {
	switch st := statement.(type) {
	case Verdict:
		return true
	case Chance:
		s.forks = true
		return true
	case *Compare:
		if f, plain := st.Expr.(Field); plain && f <= DstPort {
			if !seen[*st] {
				seen[*st] = true
				s.conditions = append(s.conditions, *st)
			}
			return true
		}
		return s.admitsExpr(st.Expr)
	case *SetMark:
		return s.admitsExpr(st.Value)
	case *VerdictMap:
		return s.admitsLookup(&st.Lookup)
	case *NAT:
		return st.Kind == DNAT && (st.Port == nil || st.Port.Single()) && (st.Map == nil || s.admitsLookup(st.Map))
	}
	return false
}

func (s *lbChain) admitsLookup(l *Lookup) bool {
	return l.Set != nil && len(l.Key) == 1 && s.admitsExpr(l.Key[0]) &&
		!slices.ContainsFunc(l.Set.Elements, func(e Element) bool { return len(e.Data) > 1 && !e.Data[1].Single() })
}

func (s *lbChain) admitsExpr(e Expr) bool {
	switch e := e.(type) {
	case Random:
		s.forks = true
		return true
	case Constant:
		return true
	case *Binary:
		return s.admitsExpr(e.Left) && s.admitsExpr(e.Right)
	}
	return e == Expr(Mark) || e == Expr(ConnMark)
}
