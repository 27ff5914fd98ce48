// Package ruleset is the one model of iptables and nftables rules, and its
// evaluator. Parsers build tables of chains of rules; a rule is a list of
// statements over expressions; a Run takes one packet through one base chain.
//
// Rules hold no file or line, name the chains that they jump to, and never change,
// so hosts with the same rule share it. Tables are edited by copy on write.
package ruleset

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Table is an iptables or nftables table of one host.
type Table struct {
	Backend packet.Backend
	Family  packet.Family
	Name    string
	// Source is where the table starts. Its chains' lines are in the same file.
	Source packet.Source
	Chains Chains
	// Sets are nft's named sets and maps. ipsets belong to the host.
	Sets map[string]*Set
	// Dormant tables are attached to no hook.
	Dormant bool
	// Partial says that whole chains may be missing from the input. Rules that
	// are missing inside a chain are marked there, with a Gap.
	Partial bool
	// Assumed says that the table was generated, in place of rules that are not in the input.
	Assumed bool
}

// NewTable returns an empty table.
func NewTable(backend packet.Backend, family packet.Family, name string, source packet.Source) *Table {
	return &Table{Backend: backend, Family: family, Name: name, Source: source, Sets: map[string]*Set{}}
}

// Edit returns a copy of the table, and in it a copy of the named chain, that
// the caller may change. The chain is nil if the table has none of that name.
func (t *Table) Edit(chain string) (*Table, *Chain) {
	edited := *t
	edited.Chains, edited.Sets = t.Chains.Clone(), maps.Clone(t.Sets)
	old := t.Chains.Get(chain)
	if old == nil {
		return &edited, nil
	}
	c := &Chain{Name: old.Name, Line: old.Line, Rules: slices.Clone(old.Rules)}
	for i, rule := range c.Rules {
		c.Rules[i] = t.Chains.shiftOf(old).apply(rule)
	}
	if old.Base != nil {
		base := *old.Base
		c.Base = &base
	}
	edited.Chains.Put(c)
	return &edited, c
}

// Count returns how many rules the table has, and how many of them have a
// part that cannot be evaluated. Gaps are no rules, and an anonymous chain is
// a part of the rule that jumps to it, as nft counts.
func (t *Table) Count() (rules, opaque int) {
	for c := range t.Chains.All() {
		for _, r := range c.Rules {
			if r.IsGap() || c.Anonymous {
				continue
			}
			rules++
			if r.Opaque() {
				opaque++
			}
		}
	}
	return rules, opaque
}

// Chain is a named list of rules.
type Chain struct {
	Name string
	// Base is nil for a chain that is only jumped to.
	Base  *Base
	Rules []Listed
	// Line declares the chain; for a base chain it holds the policy. It is 0
	// once a command has changed the policy. Only a base chain's is reliable.
	Line int32
	// Anonymous chains are the bodies of nft's "jump { … }".
	Anonymous bool

	index atomic.Pointer[index]
	// indifferent says that the chain is known to tell no destinations apart.
	indifferent atomic.Bool
	lbChain     atomic.Pointer[lbChain]
}

// Listed is a rule at its place in one host's dump.
type Listed struct {
	*Rule
	// Line is 0 for a rule that a command added.
	Line int32
	// Handle is nft's number for the rule, or 0 if the dump has none.
	Handle int32
}

// ChainType is what a base chain may do, beyond filtering.
type ChainType uint8

// The chain types.
const (
	FilterChain ChainType = iota
	NATChain              // sees only the first packet of a connection
	RouteChain            // a changed mark routes the packet again: mangle OUTPUT
)

// Base attaches a chain to a hook.
type Base struct {
	Type     ChainType
	Hook     packet.Hook
	Priority int
	// Links are the devices of an ingress or egress chain.
	Links []string
	// Policy is Accepted, Dropped, or Undecided if the input does not show it.
	Policy packet.Action
	// Text is the line that states the policy, as the input has it.
	Text string
}

// Rule is a list of statements, run in order until one does not hold.
type Rule struct {
	Statements []Statement
	// Text is the rule as the input has it: a substring of its line, without
	// the leading counters of iptables-save -c. For JSON it is nft's syntax.
	Text    string
	Comment string

	// firstJump only saves time: each table checks it against its own chains.
	firstJump atomic.Pointer[bookmark]
}

// Gap returns a rule that stands for rules that the input leaves out.
func Gap(why string) *Rule { return &Rule{Statements: []Statement{Missing{Why: why}}} }

// IsGap reports whether Gap made the rule.
func (r *Rule) IsGap() bool {
	if len(r.Statements) != 1 {
		return false
	}
	_, gap := r.Statements[0].(Missing)
	return gap
}

// Opaque reports whether a part of the rule cannot be evaluated. A condition
// with nothing after it, as in a rate-limited LOG, never has to be.
func (r *Rule) Opaque() bool {
	unsure := false
	for _, s := range r.Statements {
		switch s.(type) {
		case UnknownAction:
			return true
		case UnknownMatch, SocketMatch, HasLabel:
			unsure = true
		case action:
			if unsure {
				return true
			}
		}
	}
	return false
}

// Targets lists the chains that the rule can jump or go to.
func (t *Table) Targets(r *Rule) []string {
	var chains []string
	for _, s := range r.Statements {
		switch s := s.(type) {
		case Verdict:
			if s.Chain != "" {
				chains = append(chains, s.Chain)
			}
		case *VerdictMap:
			if set := s.resolve(t); set != nil {
				for _, e := range set.Elements {
					if e.Verdict.Chain != "" {
						chains = append(chains, e.Verdict.Chain)
					}
				}
			}
		}
	}
	return chains
}
