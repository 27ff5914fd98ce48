package ruleset

import (
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file serves a packet.Shortcut. A chain that spreads connections over
// endpoints is the same on every node, so its branches are worked out once, by
// the evaluator itself, and offered all together.

// mayShortcut reports whether a DNAT here is all there is to know: what rules
// have remembered is not in the offer.
func (r *Run) mayShortcut() bool {
	base := r.base.Base
	return r.Shortcut != nil && base.Type == NATChain && (base.Hook == packet.Prerouting || base.Hook == packet.Output) && len(*r.Memory) == 0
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
	s.mutex.Lock()
	var branches []packet.Branch
	if i := slices.IndexFunc(s.known, func(known lbBranches) bool { return known.lbKey == key }); i >= 0 {
		branches = s.known[i].branches
	} else if len(s.known) < maxLBKeys && r.Work < maxEnumeration {
		branches = r.enumerate(c)
		s.known = append(s.known, lbBranches{key, branches})
	}
	s.mutex.Unlock()
	return branches != nil && r.Shortcut.Knows(&r.Packet, r.In, r.Out, branches)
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
// of finding it: each branch passes the rules of those before.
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
}

type lbBranches struct {
	lbKey
	// branches is nil if some branch does not end in a DNAT, or forks again after a "yes".
	branches []packet.Branch
}

type lbKey struct {
	ipv6           bool
	mark, connMark uint32
	held           uint64 // a random number for each condition that holds, summed
}

var notAnLBChain = &lbChain{}

func newLBChain(t *Table, c *Chain) *lbChain {
	s := &lbChain{}
	if !s.admits(t, c) || !s.forks {
		return notAnLBChain
	}
	for i := 0; i < len(s.callees); i++ { //nolint:intrange // admits adds callees
		if len(s.callees) > maxBranches || !s.admits(t, s.callees[i].chain) {
			return notAnLBChain
		}
	}
	return s
}

// admits notes a chain's conditions and callees. It reports false if the chain
// has a statement that might depend on anything else.
func (s *lbChain) admits(t *Table, c *Chain) bool {
	for _, rule := range c.Rules {
		for _, statement := range rule.Statements {
			if !s.admitsStatement(statement) {
				return false
			}
		}
		for _, name := range t.Targets(rule.Rule) {
			if callee := t.Chains.bookmark(name); callee.chain == nil {
				return false
			} else if !slices.ContainsFunc(s.callees, func(b bookmark) bool { return b.chain == callee.chain }) {
				s.callees = append(s.callees, callee)
			}
		}
		if len(s.callees) > 1 && !s.forks { // a dispatch chain, which may be very long
			return false
		}
	}
	return true
}

func (s *lbChain) admitsStatement(statement Statement) bool {
	switch st := statement.(type) {
	case Verdict:
		return true
	case Chance:
		s.forks = true
		return true
	case *Compare:
		if f, plain := st.Expr.(Field); plain && f <= DstPort {
			if !slices.Contains(s.conditions, *st) {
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

// enumerate runs a chain down each of its branches, on a copy of the run. That
// counts as work of the connection, but not against the packet's limit.
func (r *Run) enumerate(c *Chain) (branches []packet.Branch) {
	trial, entry, guide := *r, *r.Tracking.Entry, &branchEnumerator{}
	trial.Guide, trial.Shortcut, trial.Tracking.Entry = guide, nil, &entry
	trial.limit = r.Work + maxEnumeration
	defer func() { r.limit, r.Work = r.limit+trial.Work-r.Work, trial.Work }()
	for len(branches) < maxBranches {
		trial.Packet, entry = r.Packet, *r.Tracking.Entry
		*guide = branchEnumerator{taken: len(branches), share: 1}
		if trial.chain(c, 1, false) != decided || trial.result.Action != packet.DNAT || !trial.result.To.Addr.IsValid() ||
			guide.asked > guide.taken+1 {
			return nil
		}
		if branches = append(branches, trial.branch(trial.result.To, guide.share)); guide.asked == guide.taken {
			return branches
		}
	}
	return nil
}

// branchEnumerator is a guide that says "yes" to one chance, and "no" to those before it.
// An lbChain's statements ask it nothing else but whether a drop is bypassed.
type branchEnumerator struct {
	packet.Guide
	taken, asked int
	share        float64
}

func (g *branchEnumerator) Recording() bool         { return false }
func (g *branchEnumerator) Lifted(packet.Step) bool { return false }

func (g *branchEnumerator) Chance(probability float64) bool {
	if probability <= 0 || probability >= 1 {
		return probability >= 1
	}
	yes := g.asked == g.taken
	if g.asked++; !yes {
		probability = 1 - probability
	}
	g.share *= probability
	return yes
}
