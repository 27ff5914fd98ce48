package ruleset

import (
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Limits on one packet's way through one base chain. Past one, it is undecided.
const (
	maxDepth = 128       // chains inside one another; nft allows 16
	maxRules = 2_000_000 // rules tried, which chains that fan out can make exponential
	jumpCost = 20        // the rules that a jump counts as
)

// Host answers what rules ask beyond the packet.
type Host interface {
	Fib(Fib) (v Value, known bool)
	// IPSet returns nil for a set that is not in the input.
	IPSet(name string) *IPSet
	// LinkName gives the name by which rules know a link.
	LinkName(link string) string
	// GuessesLinkNames reports whether LinkName may have to ask the guide.
	GuessesLinkNames() bool
}

// Run is a packet on its way through a host's chains. Evaluate changes the
// packet's mark and its tracking; NAT is left to the caller.
type Run struct {
	Packet   packet.Packet
	Tracking conntrack.Tracking
	// In and Out are the links that the hook shows; InPort and OutPort are
	// their bridge ports.
	In, Out, InPort, OutPort string
	Origin                   Origin

	Host  Host
	Guide packet.Guide
	// Shortcut may be nil.
	Shortcut packet.Shortcut
	Memory   *Memory
	// UsedMark is set whenever a rule reads or writes either mark.
	UsedMark bool
	// Senders is narrowed whenever a rule reads the packet's source, to the sources that would have fared alike.
	Senders Range
	// Work adds up the rules tried, and jumpCost for each jump.
	Work int

	table   *Table
	base    *Chain
	at      cursor
	entry   int // the position in the base chain
	limit   int // of Work, in this base chain
	doubt   packet.Doubt
	result  Result
	single  [1]packet.Branch
	checked struct {
		lbChain *lbChain
		table   *Table
	}
}

// cursor is the rule being run.
type cursor struct {
	chain    *Chain
	position int  // from 1; 0 for the policy
	catchAll bool // no condition has been tested, in this rule or on the way to it
}

// Result is a base chain's decision.
type Result struct {
	// Action is Accepted, Dropped, Rejected, DNAT, SNAT or Undecided.
	Action packet.Action
	Reject Reject
	To     Translation
	// Known says that the Shortcut knows what follows this DNAT.
	Known bool
}

// Evaluate takes the packet through a base chain. Afterwards, Step and Doubt
// describe the rule that decided.
func (r *Run) Evaluate(t *Table, base *Chain) Result {
	r.table, r.base, r.limit = t, base, r.Work+maxRules
	if r.chain(base, 0, true) == decided {
		return r.result
	}
	r.at, r.entry = cursor{base, 0, true}, 0
	switch base.Base.Policy {
	case packet.Dropped:
		if r.stop(Result{Action: packet.Dropped}).Kind == decided {
			return r.result
		}
	case packet.Undecided:
		r.unsure(packet.MissingRules, "the policy of "+base.Name+" is not in the input")
		return Result{Action: packet.Undecided}
	}
	return Result{Action: packet.Accepted}
}

// Step describes the rule that decided the last evaluation.
func (r *Run) Step() packet.Step { return r.step(r.result.Action) }

// Doubt says why the last evaluation was undecided.
func (r *Run) Doubt() packet.Doubt {
	d := r.doubt
	d.Step = r.step(packet.Undecided)
	return d
}

// chain runs a chain and returns decided or Return.
func (r *Run) chain(c *Chain, depth int, catchAll bool) VerdictKind {
	candidates := r.candidates(c)
	return r.rules(c, &candidates, depth, catchAll)
}

// rules runs some of a chain's rules.
func (r *Run) rules(c *Chain, candidates *candidates, depth int, catchAll bool) VerdictKind {
	for {
		i, more := candidates.next()
		if !more {
			return Return
		}
		if depth == 0 {
			r.entry = i + 1
		}
		r.at = cursor{c, i + 1, catchAll}
		if r.Work++; r.Work > r.limit {
			r.unsure(packet.TooComplex, "the chains fan out into too many rules")
			return r.undecided().Kind
		}
		rule := c.Rules[i].Rule
		switch v := r.rule(rule); v.Kind {
		case Jump, Goto:
			if end := r.enter(rule, v.Chain, depth+1); end == decided || v.Kind == Goto {
				return end
			}
		case Return, decided:
			return v.Kind
		}
	}
}

func (r *Run) enter(from *Rule, name string, depth int) VerdictKind {
	r.Work += jumpCost
	c := r.table.Chains.callee(from, name)
	switch {
	case c == nil:
		r.unsure(packet.MissingRules, "chain "+name+" is not in the input")
		if r.onlyFilters() {
			return r.passUnseenChain()
		}
	case depth > maxDepth:
		r.unsure(packet.TooComplex, "chains loop, or nest too deeply, at "+name)
	case r.mayShortcut() && r.branchesAreKnown(c):
		return r.decide(Result{Action: packet.DNAT, Known: true}).Kind
	default:
		return r.chain(c, depth, r.at.catchAll)
	}
	return r.undecided().Kind
}

// onlyFilters reports whether a request is in a chain that can do no more than let it pass or stop it.
func (r *Run) onlyFilters() bool {
	hook := r.base.Base.Hook
	inFilterTable := r.table.Name == "filter" && r.table.Backend != packet.NFTables
	return inFilterTable && r.Packet.Kind == packet.Request && (hook == packet.Forward || hook == packet.Input)
}

// passUnseenChain tries both ways in which a chain that is not shown can let a
// packet on. If it fails either way, the chain makes no difference.
func (r *Run) passUnseenChain() VerdictKind {
	doubt := r.Doubt()
	doubt.MayStop = true
	if r.Guide.Guess(2, doubt) == 0 {
		return Return
	}
	return r.decide(Result{Action: packet.Accepted}).Kind
}

// rule runs one rule. It forks on a match that cannot be evaluated only once
// the others hold and there is something to do, so a rate-limited LOG is free.
func (r *Run) rule(rule *Rule) Verdict {
	unsure := false
	for _, s := range rule.Statements {
		if m, ok := s.(match); ok {
			holds := m.holds(r)
			if holds == no {
				return Verdict{}
			}
			unsure = unsure || holds == maybe
			r.at.catchAll = false
			continue
		}
		if unsure && r.Guide.Guess(2, r.Doubt()) == 0 {
			return Verdict{}
		}
		unsure = false
		if v := s.(action).act(r); v.Kind != nextStatement {
			return v
		}
	}
	return Verdict{}
}

// unsure notes why the statement in hand cannot be evaluated.
func (r *Run) unsure(kind packet.DoubtKind, why string) truth {
	r.doubt.Kind, r.doubt.Why = kind, why
	return maybe
}

func (r *Run) undecided() Verdict { return r.decide(Result{Action: packet.Undecided}) }

func (r *Run) decide(result Result) Verdict {
	r.result = result
	if result.Action == packet.Accepted {
		r.record(packet.Accepted)
	}
	return Verdict{Kind: decided}
}

// stop drops or rejects the packet, unless the guide has lifted this rule.
func (r *Run) stop(result Result) Verdict {
	if r.Guide.Lifted(r.step(result.Action)) {
		return Verdict{}
	}
	return r.decide(result)
}

func (r *Run) record(action packet.Action) {
	if r.Guide.Recording() {
		r.Guide.Record(r.step(action))
	}
}

func (r *Run) step(action packet.Action) packet.Step {
	s := r.table.Describe(r.at.chain, r.at.position)
	s.Action, s.Hook, s.CatchAll = action, r.base.Base.Hook, r.at.catchAll
	s.Entered = r.table.Describe(r.base, r.entry).Place
	s.Packet, s.In, s.Out = r.Packet, r.In, r.Out
	return s
}

// Describe gives the place, source and text of a chain's rule, counted from 1,
// or of its policy, at position 0.
func (t *Table) Describe(c *Chain, position int) packet.Step {
	s := packet.Step{Place: packet.Place{Backend: t.Backend, Family: t.Family, Table: t.Name, Chain: c.Name, Position: position}}
	s.Place.Assumed = t.Assumed
	var line int32
	if position > 0 {
		rule := t.Chains.shiftOf(c).apply(c.Rules[position-1])
		line, s.Text, s.Place.Handle = rule.Line, rule.Text, int(rule.Handle)
	} else if c.Base != nil {
		line, s.Text = c.Line, c.Base.Text
	}
	if (line > 0 || position == 0 && c.Base == nil) && t.Source.File != "" {
		s.Source = packet.Source{File: t.Source.File, Line: int(line)}
	}
	return s
}
