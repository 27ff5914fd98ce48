package nft

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

var errUnsupported = errors.New("only these nft commands can be simulated: add, insert or delete rule; " +
	"add or delete element; add, flush or delete table; add or flush chain; chain … { policy …; }")

// Apply runs one nft command, given as the arguments after "nft", and returns
// a changed copy of the table that it names. The tables stay as they are.
func Apply(tables []*ruleset.Table, args []string) (changed *ruleset.Table, err error) {
	c := command{lexer: newLexer(strings.TrimRight(strings.Join(args, " "), "; \t\n"))}
	verb := "add"
	if !c.at("chain", "rule", "element") {
		verb = c.next().text
	}
	run := commands[verb+" "+c.next().text]
	if run == nil {
		return nil, errUnsupported
	}
	family := "ip"
	if families[c.keyword()] {
		family = c.next().text
	}
	name := c.name()
	if c.err != nil {
		return nil, errors.New("the command names no table")
	}
	i := slices.IndexFunc(tables, func(t *ruleset.Table) bool { return string(t.Family) == family && t.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no table %s %.60q", family, name)
	}
	c.table = tables[i]
	err = run(&c)
	if !c.done() && err == nil {
		c.unexpected()
	}
	if c.err != nil {
		return nil, fmt.Errorf("the command cannot be read: %w", c.err)
	}
	if err != nil {
		return nil, err
	}
	return c.table, nil
}

// command is what is left to read of a command, and the table as changed so far.
type command struct {
	lexer
	table *ruleset.Table
}

var commands = map[string]func(*command) error{
	"add rule":       func(c *command) error { return c.addRule(true) },
	"insert rule":    func(c *command) error { return c.addRule(false) },
	"delete rule":    (*command).deleteRule,
	"add element":    (*command).addElements,
	"delete element": (*command).deleteElements,
	"add chain":      (*command).addChain,
	"flush chain":    (*command).flushChain,
	"flush table":    (*command).flushTable,
}

// editChain reads a chain's name and returns a copy to change.
func (c *command) editChain() (chain *ruleset.Chain, err error) {
	name := c.name()
	if c.table, chain = c.table.Edit(name); chain == nil {
		return nil, fmt.Errorf("table %.60q has no chain %.60q", c.table.Name, name)
	}
	return chain, nil
}

// locate reads "handle N", "position N" or "index N" and finds that rule.
func (c *command) locate(chain *ruleset.Chain) (int, error) {
	byIndex := c.next().text == "index"
	n := c.integer(c.word())
	if byIndex {
		if n < 0 || n >= len(chain.Rules) || slices.ContainsFunc(chain.Rules[:n+1], ruleset.Listed.IsGap) {
			return 0, fmt.Errorf("the input shows no rule at index %d of chain %.60q", n, chain.Name)
		}
		return n, nil
	}
	i := slices.IndexFunc(chain.Rules, func(r ruleset.Listed) bool { return int(r.Handle) == n })
	if i < 0 || n == 0 {
		return 0, fmt.Errorf("the input shows no rule with handle %d in chain %.60q; nft -a lists handles", n, chain.Name)
	}
	return i, nil
}

func (c *command) addRule(after bool) error {
	chain, err := c.editChain()
	if err != nil {
		return err
	}
	position := 0
	if c.at("handle", "position", "index") {
		if position, err = c.locate(chain); err != nil {
			return err
		}
		if after {
			position++
		}
	} else if after {
		position = len(chain.Rules)
	}
	if c.done() {
		return errors.New("the rule is empty")
	}
	text := c.src[c.start:]
	if c.skipTo(";"); !c.done() {
		return errors.New("give one command at a time")
	}
	rule := compileRule(ruleKey{family: c.table.Family, text: text, typed: true})
	if err := c.checkRule(rule); err != nil {
		return err
	}
	chain.Rules = slices.Insert(chain.Rules, position, ruleset.Listed{Rule: rule})
	return c.checkTargets(c.table.Targets(rule))
}

// checkRule refuses what cannot be simulated, or what nft would refuse.
func (c *command) checkRule(rule *ruleset.Rule) error {
	for i, s := range rule.Statements {
		var set string
		switch s := s.(type) {
		case ruleset.UnknownMatch:
			return fmt.Errorf("the rule cannot be simulated, because %s", s.Why)
		case ruleset.UnknownAction:
			return fmt.Errorf("the rule cannot be simulated, because %s", s.Why)
		case ruleset.Verdict, ruleset.Reject:
			if i < len(rule.Statements)-1 {
				return errors.New("the rule goes on after its verdict")
			}
		case *ruleset.Member:
			set = s.Name
		case *ruleset.VerdictMap:
			set = s.Name
		case *ruleset.Remember:
			set = s.List
		case *ruleset.NAT:
			if s.Map != nil {
				set = s.Map.Name
			}
		}
		if set != "" && c.table.Sets[set] == nil && !c.table.Partial {
			return fmt.Errorf("table %.60q has no set %.60q", c.table.Name, set)
		}
	}
	return nil
}

// checkTargets refuses new jumps that the kernel would refuse.
func (c *command) checkTargets(targets []string) error {
	for _, name := range targets {
		switch target := c.table.Chains.Get(name); {
		case target == nil && !c.table.Partial:
			return fmt.Errorf("table %.60q has no chain %.60q", c.table.Name, name)
		case target != nil && target.Base != nil:
			return fmt.Errorf("chain %.60q is attached to a hook, so no rule may jump to it", name)
		}
	}
	if len(targets) > 0 {
		if _, loop := followJumps(c.table); loop != nil {
			return loop
		}
	}
	return nil
}

func (c *command) deleteRule() error {
	chain, err := c.editChain()
	if err != nil {
		return err
	}
	if !c.at("handle") {
		return errors.New("nft deletes a rule only by its handle")
	}
	i, err := c.locate(chain)
	if err == nil {
		chain.Rules = slices.Delete(chain.Rules, i, i+1)
	}
	return err
}

// addChain makes a chain, or sets the policy of one that exists.
func (c *command) addChain() error {
	name := c.name()
	var chain *ruleset.Chain
	c.table, chain = c.table.Edit(name)
	switch {
	case chain != nil && c.done():
		return nil
	case chain != nil:
		return c.setPolicy(chain)
	case c.table.Partial:
		return fmt.Errorf("the input does not show whether table %.60q has a chain %.60q", c.table.Name, name)
	}
	chain = &ruleset.Chain{Name: name}
	c.table.Chains.Put(chain)
	if c.done() {
		return nil
	}
	c.expect("{")
	start := c.start
	if !c.at("type") {
		return fmt.Errorf("table %.60q has no chain %.60q", c.table.Name, name)
	}
	c.skipTo(";")
	base, err := parseBase(c.table.Family, c.src[start:c.end])
	if err != nil {
		return err
	}
	chain.Base = base
	c.next()
	if c.accept("}") {
		setPolicy(base, "accept")
		return nil
	}
	return c.readPolicy(chain)
}

func (c *command) setPolicy(chain *ruleset.Chain) error {
	if chain.Base == nil {
		return fmt.Errorf("chain %.60q is attached to no hook, so it has no policy", chain.Name)
	}
	c.expect("{")
	if start := c.start; c.at("type") {
		c.skipTo(";")
		given, err := parseBase(c.table.Family, c.src[start:c.end])
		if err != nil || given.Type != chain.Base.Type || given.Hook != chain.Base.Hook || given.Priority != chain.Base.Priority {
			return fmt.Errorf("the type, hook and priority of chain %.60q cannot change", chain.Name)
		}
		c.next()
	}
	return c.readPolicy(chain)
}

// readPolicy reads the end of a chain's block.
func (c *command) readPolicy(chain *ruleset.Chain) error {
	c.expect("policy")
	if policy := c.word(); !setPolicy(chain.Base, policy) {
		return fmt.Errorf("a policy is accept or drop, not %.60q", policy)
	}
	c.accept(";")
	c.expect("}")
	chain.Line = 0
	return nil
}

func (c *command) flushChain() error {
	chain, err := c.editChain()
	if err == nil {
		chain.Rules = nil
	}
	return err
}

// flushTable empties every chain. Policies and sets stay.
func (c *command) flushTable() error {
	c.table, _ = c.table.Edit("")
	for old := range c.table.Chains.All() {
		c.table.Chains.Put(&ruleset.Chain{Name: old.Name, Base: old.Base, Line: old.Line})
	}
	return nil
}

// editSet reads a set's name and returns a copy to change.
func (c *command) editSet() (*ruleset.Set, shape, error) {
	name := c.name()
	old := c.table.Sets[name]
	if old == nil {
		return nil, shape{}, fmt.Errorf("table %.60q has no set %.60q", c.table.Name, name)
	}
	s, err := declaredShape(old.Type)
	if err != nil {
		return nil, s, fmt.Errorf("set %.60q cannot be simulated, because %w", name, err)
	}
	set := &ruleset.Set{Elements: slices.Clone(old.Elements), Incomplete: old.Incomplete, Type: old.Type, Intervals: old.Intervals}
	c.table, _ = c.table.Edit("")
	c.table.Sets[name] = set
	return set, s, nil
}

func (c *command) elements(s shape) ([]ruleset.Element, error) {
	list, err := s.elements(c.braces())
	if err != nil {
		return nil, fmt.Errorf("the elements cannot be read: %w", err)
	}
	if len(list) == 0 {
		return nil, errors.New("the command lists no elements")
	}
	return list, nil
}

func indexOfKey(set *ruleset.Set, key []ruleset.Range) int {
	return slices.IndexFunc(set.Elements, func(e ruleset.Element) bool { return slices.Equal(e.Key, key) })
}

func (c *command) addElements() error {
	set, s, err := c.editSet()
	if err != nil {
		return err
	}
	added, err := c.elements(s)
	if err != nil {
		return err
	}
	var targets []string
	for _, e := range added {
		isRange := slices.ContainsFunc(e.Key, func(r ruleset.Range) bool { return !r.Single() })
		switch i := indexOfKey(set, e.Key); {
		case isRange && !set.Intervals && !isCatchAll(e):
			return errors.New("the set has no interval flag, so it takes no ranges")
		case len(e.Data) != len(s.data):
			return errMisshapen
		case i >= 0 && (set.Elements[i].Verdict != e.Verdict || !slices.Equal(set.Elements[i].Data, e.Data)):
			return errors.New("the map has that key already; delete it first")
		case i >= 0:
		case isCatchAll(e):
			set.Elements = append(set.Elements, e)
		default:
			set.Elements = slices.Insert(set.Elements, 0, e)
		}
		if e.Verdict.Chain != "" {
			targets = append(targets, e.Verdict.Chain)
		}
	}
	return c.checkTargets(targets)
}

func (c *command) deleteElements() error {
	set, s, err := c.editSet()
	if err != nil {
		return err
	}
	if c.at("{") && strings.Contains(c.src[c.start:], " : ") {
		// nft takes a map's elements with their data too.
		return c.deleteFrom(set, s)
	}
	return c.deleteFrom(set, shape{key: s.key})
}

func (c *command) deleteFrom(set *ruleset.Set, s shape) error {
	deleted, err := c.elements(s)
	for _, e := range deleted {
		i := indexOfKey(set, e.Key)
		if i < 0 {
			return errors.New("the input shows no such element in the set")
		}
		set.Elements = slices.Delete(set.Elements, i, i+1)
	}
	return err
}
