package since

import (
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file turns a node's rules into a form that can be compared.

// rule is a rule with what is needed to compare it.
type rule struct {
	packet.Step
	// key is the rule's text without what makes no difference.
	key   string
	owner *platform.Component
}

// chain is one chain in one input. Its zero value is a chain that is not there.
type chain struct {
	policy packet.Step
	rules  []rule
}

var (
	// noise matches counters, as each tool prints them, handles and comments.
	noise = regexp.MustCompile(`^\[\d+:\d+\]|^\s*(?:\d+[KMGT]?\s+){2,3}| -c \d+ \d+|packets \d+ bytes \d+|# handle \d+|` +
		`(?:-m comment --)?comment (?:"(?:\\.|[^"\\])*"|\S+)`)
	jump    = regexp.MustCompile(`(?:^| )(?:-j|-g|jump|goto) (\S+)`)
	verdict = regexp.MustCompile(`(?i)(?:^| )(accept|drop|reject)\b`)
)

func newRule(step packet.Step) (r rule, perWorkload bool) {
	// Most rules of a large node are told by their comment, which saves working out their key.
	if platform.IsPerWorkload(step, "") {
		return rule{}, true
	}
	r = rule{Step: step, key: strings.Join(strings.Fields(noise.ReplaceAllString(step.Text, "")), " ")}
	r.owner = platform.OwnerOfChain(step.Place)
	if r.owner == nil {
		// A jump from a built-in chain belongs to the program that it leads to.
		r.owner = platform.OwnerOfChain(packet.Place{Table: step.Place.Table, Chain: r.target()})
	}
	return r, platform.IsPerWorkload(step, r.target())
}

// target returns the chain or the iptables target that the rule jumps to, or "".
func (r rule) target() string {
	if found := jump.FindStringSubmatch(r.key); found != nil {
		return found[1]
	}
	return ""
}

// verdict returns "accept", "drop", "reject" or "".
func (r rule) verdict() string {
	if found := verdict.FindStringSubmatch(r.key); found != nil {
		return strings.ToLower(found[1])
	}
	return ""
}

// listing is a node's chains, by their places in words.
type listing struct {
	chains map[string]chain
	// formats says in what form each table was read, by tableOf.
	formats map[string]rules.Format
	// sample has one rule of each program.
	sample map[*platform.Component]rule
	// generated has the programs whose rules are generated, in place of those that the input lacks.
	generated []*platform.Component
}

// list gathers the chains. With anyBackend, iptables' two backends count as one.
func (s side) list(anyBackend bool) listing {
	l := listing{chains: map[string]chain{}, formats: map[string]rules.Format{}, sample: map[*platform.Component]rule{}}
	keep := func(at packet.Place) bool { return !platform.IsPerWorkload(packet.Step{Place: at}, "") }
	for _, c := range s.host.Chains(keep) {
		if c.Policy.Place.Assumed {
			l.generated = append(l.generated, platform.OwnerOfChain(c.Policy.Place))
			continue
		}
		named := c.Policy
		if anyBackend && named.Place.Backend != packet.NFTables {
			named.Place.Backend = packet.IPTables
		}
		name := sim.Where(named)
		listed := chain{policy: c.Policy, rules: l.chains[name].rules}
		for _, step := range c.Rules() {
			r, perWorkload := newRule(step)
			if perWorkload || r.key == "" {
				continue
			}
			listed.rules = append(listed.rules, r)
			if _, known := l.sample[r.owner]; !known {
				l.sample[r.owner] = r
			}
			if isPolicyEngine(platform.OwnerOfChain(step.Place)) {
				break // only the sample is of use
			}
		}
		l.chains[name] = listed
		if format := s.formatAt(c.Policy.Source); format != "" {
			l.formats[tableOf(name)] = format
		}
	}
	return l
}

// tableOf cuts the chain off a place in words.
func tableOf(place string) string { return place[:max(0, strings.LastIndex(place, " "))] }

// formatAt returns the format of the dump that a line is in.
func (s side) formatAt(at packet.Source) (format rules.Format) {
	for _, dump := range s.Saved.Dumps {
		if dump.Source.File == at.File && dump.Source.Line <= max(at.Line, 1) {
			format = dump.Format
		}
	}
	return format
}

func (s side) hasUnnamedBackend() bool {
	return len(s.host.Chains(func(at packet.Place) bool { return at.Backend == packet.IPTables })) > 0
}
