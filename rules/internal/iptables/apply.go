package iptables

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

// command is an iptables command line.
type command struct {
	table, verb, chain string
	// operand is a rule's number, or a policy.
	operand string
	rule    []string
}

var (
	verbs = takes("-A|--append -I|--insert -D|--delete -R|--replace -P|--policy -F|--flush -N|--new-chain|--new -X|--delete-chain")
	// otherVerbs are refused by name.
	otherVerbs = takes("-L|--list -S|--list-rules -C|--check -Z|--zero -E|--rename-chain")
)

func parseCommand(args []string) (c command, err error) {
	c.table = "filter"
	operand := func() (word string) {
		if len(args) > 0 && args[0] != "!" && !strings.HasPrefix(args[0], "-") {
			word, args = args[0], args[1:]
		}
		return word
	}
	for args = splitEquals(args); len(args) > 0; {
		word := args[0]
		switch args = args[1:]; {
		case word == "-t" || word == "--table":
			c.table = operand()
		case word == "-w" || word == "--wait" || word == "-W" || word == "--wait-interval":
			operand()
		case strings.HasPrefix(word, "-w") && strings.Trim(word[2:], "0123456789") == "":
		case otherVerbs[word].name != "":
			err = fmt.Errorf("iptables %s is not supported; -A, -I, -D, -R, -P, -F, -N and -X are", word)
		case verbs[word].name != "" && c.verb != "":
			err = fmt.Errorf("%s cannot be combined with %s", word, c.verb)
		case verbs[word].name != "":
			c.verb = verbs[word].name
			c.chain = operand()
			c.operand = operand()
		case freeText[word].args > 0 && len(args) > 0:
			c.rule, args = append(c.rule, word, args[0]), args[1:]
		default:
			c.rule = append(c.rule, word)
		}
	}
	if err == nil && c.verb == "" {
		err = errors.New("the command has none of -A, -I, -D, -R, -P, -F, -N and -X")
	}
	return c, err
}

// splitEquals turns --option=value into two words.
func splitEquals(args []string) (split []string) {
	for i, arg := range args {
		if name, value, found := strings.Cut(arg, "="); found && strings.HasPrefix(arg, "--") && (i == 0 || freeText[args[i-1]].args == 0) {
			split = append(split, name, value)
		} else {
			split = append(split, arg)
		}
	}
	return split
}

// TableOf names the table that a command changes. The arguments are those
// after the program's name.
func TableOf(args []string) string {
	c, _ := parseCommand(args) // Apply reports what is wrong with it
	return c.table
}

// Apply returns the table as it would be after a command, and leaves t as it
// is. The arguments are those after the program's name.
func Apply(t *ruleset.Table, args []string) (*ruleset.Table, error) {
	c, err := parseCommand(args)
	switch {
	case err != nil:
		return nil, err
	case c.table != t.Name:
		return nil, fmt.Errorf("the command is for table %.40q, not %s", c.table, t.Name)
	case len(c.rule) > 0 && slices.Contains([]string{"-P", "-F", "-N", "-X"}, c.verb):
		return nil, fmt.Errorf("%s does not take %.40q", c.verb, c.rule[0])
	case c.operand != "" && slices.Contains([]string{"-A", "-F", "-N", "-X"}, c.verb):
		return nil, fmt.Errorf("%s does not take %.40q", c.verb, c.operand)
	case c.verb == "-F" && c.chain == "":
		return flushed(t), nil
	case c.verb == "-X":
		return c.deleteChains(t)
	case c.chain == "":
		return nil, fmt.Errorf("%s needs a chain", c.verb)
	}
	edited, chain := t.Edit(c.chain)
	switch {
	case c.verb == "-N":
		err = c.create(edited)
	case chain == nil && t.Partial:
		err = fmt.Errorf("the input does not show chain %.40q of table %s", c.chain, t.Name)
	case chain == nil:
		err = fmt.Errorf("table %s has no chain %.40q", t.Name, c.chain)
	case c.verb == "-F":
		chain.Rules = nil
	case c.verb == "-P":
		err = c.setPolicy(chain)
	case c.verb == "-D":
		err = c.delete(edited, chain)
	default:
		err = c.add(edited, chain)
	}
	if err != nil {
		return nil, err
	}
	return edited, nil
}

func flushed(t *ruleset.Table) *ruleset.Table {
	edited, _ := t.Edit("")
	for c := range t.Chains.All() {
		edited.Chains.Put(&ruleset.Chain{Name: c.Name, Base: c.Base, Line: c.Line})
	}
	return edited
}

// deleteChains deletes the command's chain, or all that are not built in. Each must be empty, and nothing may jump to it.
func (c command) deleteChains(t *ruleset.Table) (*ruleset.Table, error) {
	if named := t.Chains.Get(c.chain); c.chain != "" && (named == nil || named.Base != nil) {
		return nil, fmt.Errorf("table %s has no chain %.40q that can be deleted", t.Name, c.chain)
	}
	jumpedTo := map[string]bool{}
	for chain := range t.Chains.All() {
		for _, listed := range chain.Rules {
			jumpedTo[jumpTarget(listed.Rule)] = true
		}
	}
	edited, _ := t.Edit("")
	for chain := range t.Chains.All() {
		isMeant := c.chain == "" || c.chain == chain.Name
		if !isMeant || chain.Base != nil {
			continue
		}
		if len(chain.Rules) > 0 || jumpedTo[chain.Name] {
			return nil, fmt.Errorf("chain %.40q has rules, or a rule jumps to it", chain.Name)
		}
		edited.Chains.Delete(chain.Name)
	}
	return edited, nil
}

func (c command) create(t *ruleset.Table) error {
	const longest = 28
	switch {
	case t.Chains.Get(c.chain) != nil:
		return fmt.Errorf("table %s already has chain %s", t.Name, c.chain)
	case targets[c.chain] != nil || slices.Contains(builtinChains[t.Name], c.chain),
		len(c.chain) > longest || strings.ContainsAny(c.chain, " \t\n"):
		return fmt.Errorf("a chain cannot be named %.40q", c.chain)
	}
	t.Chains.Put(&ruleset.Chain{Name: c.chain})
	return nil
}

func (c command) setPolicy(chain *ruleset.Chain) error {
	policy, known := policies[c.operand]
	switch {
	case chain.Base == nil:
		return fmt.Errorf("%s is no built-in chain, so it has no policy", c.chain)
	case !known:
		return fmt.Errorf("a policy is ACCEPT or DROP, not %.40q", c.operand)
	case c.table == "nat" && c.operand == "DROP":
		return errors.New("iptables refuses DROP in table nat")
	}
	chain.Base.Policy, chain.Base.Text, chain.Line = policy, policyText(c.chain, c.operand), 0
	return nil
}

// position reads the rule's number, which may be up to last, and counts from 0.
func (c command) position(chain *ruleset.Chain, last int) (int, error) {
	n, err := strconv.Atoi(c.operand)
	switch {
	case err != nil || n < 1:
		return 0, fmt.Errorf("%s needs a rule's number, not %.40q", c.verb, c.operand)
	case (n > 1 || c.verb != "-I") &&
		slices.ContainsFunc(chain.Rules[:min(n, len(chain.Rules))], func(l ruleset.Listed) bool { return l.IsGap() }):
		return 0, fmt.Errorf("the input does not show which is rule %d of %s", n, c.chain)
	case n > last:
		return 0, fmt.Errorf("%s has %d rules, so there is no place %d", c.chain, len(chain.Rules), n)
	}
	return n - 1, nil
}

// build reads the command's rule. The builder is left with its spec.
func (c command) build(b *builder, t *ruleset.Table) (*rule, error) {
	r := b.fromArgs("", c.rule)
	if r.problem != "" {
		return nil, errors.New(r.problem)
	}
	if r.family != "" && r.family != t.Family {
		return nil, fmt.Errorf("the rule is for family %s, but the table is of %s", r.family, t.Family)
	}
	for _, s := range r.Statements {
		switch s := s.(type) {
		case ruleset.UnknownMatch:
			return nil, fmt.Errorf("the rule cannot be simulated: %s", s.Why)
		case ruleset.UnknownAction:
			return nil, fmt.Errorf("the rule cannot be simulated: %s", s.Why)
		}
	}
	r.Text = strings.TrimSpace("-A " + c.chain + " " + b.spec.String())
	return r, nil
}

func (c command) add(t *ruleset.Table, chain *ruleset.Chain) error {
	var b builder
	r, err := c.build(&b, t)
	if err == nil {
		err = refusal(t, chain, &b.spec, r)
	}
	at, replaced := len(chain.Rules), 0
	switch {
	case err != nil:
	case c.verb == "-R":
		at, err = c.position(chain, len(chain.Rules))
		replaced = 1
	case c.verb == "-I" && c.operand != "":
		at, err = c.position(chain, len(chain.Rules)+1)
	case c.verb == "-I":
		at = 0
	}
	if err == nil {
		chain.Rules = slices.Replace(chain.Rules, at, at+replaced, ruleset.Listed{Rule: &r.Rule})
	}
	return err
}

// refusal says why iptables or the kernel would not take a rule into a chain.
func refusal(t *ruleset.Table, chain *ruleset.Chain, s *spec, r *rule) error {
	target, protocol := jumpTarget(&r.Rule), s.basic[protocolOption]
	implied := protocolMatch(protocol.arg)
	hasPorts := !protocol.not && (implied == "tcp" || implied == "udp" || implied == "sctp")
	for _, m := range s.matches {
		if slices.Contains([]string{"tcp", "udp", "sctp", "icmp", "icmp6"}, m.name) && (m.name != implied || protocol.not) ||
			m.name == "multiport" && !hasPorts {
			return fmt.Errorf("the %s match needs -p with its protocol", m.name)
		}
	}
	for _, statement := range r.Statements {
		if nat, ok := statement.(*ruleset.NAT); ok && nat.Port != nil && !hasPorts {
			return fmt.Errorf("%s to a port needs -p with a protocol that has ports", s.target.name)
		}
	}
	switch {
	case r.table != "" && r.table != t.Name:
		return fmt.Errorf("%s works only in table %s", s.target.name, r.table)
	case t.Name == "nat" && s.target.name == "DROP":
		return errors.New("iptables refuses DROP in table nat")
	case s.target.options.arg("--reject-with", "") == "tcp-reset" && (implied != "tcp" || protocol.not):
		return errors.New("tcp-reset needs -p tcp")
	case slices.Contains(notIn[s.target.name], chain.Name):
		return fmt.Errorf("%s does not work in %s", s.target.name, chain.Name)
	case target == "":
	case t.Chains.Get(target) == nil && !t.Partial:
		return fmt.Errorf("%.40q is neither a known target nor a chain of table %s", target, t.Name)
	case slices.Contains(builtinChains[t.Name], target) || reaches(t, target, chain.Name):
		return fmt.Errorf("a jump from %s to %s would make a loop", chain.Name, target)
	}
	for _, o := range s.basic {
		if slices.Contains(notIn[o.name], chain.Name) {
			return fmt.Errorf("%s does not work in %s", o.name, chain.Name)
		}
	}
	return nil
}

// notIn lists the built-in chains that refuse an option or a target.
var notIn = map[string][]string{
	"-i": {"OUTPUT", "POSTROUTING"}, "-o": {"PREROUTING", "INPUT"},
	"DNAT": {"INPUT", "POSTROUTING"}, "REDIRECT": {"INPUT", "POSTROUTING"},
	"SNAT": {"PREROUTING", "OUTPUT"}, "MASQUERADE": {"PREROUTING", "INPUT", "OUTPUT"},
}

func reaches(t *ruleset.Table, from, to string) bool {
	seen := map[string]bool{from: true}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		if c := t.Chains.Get(queue[0]); c != nil {
			for _, listed := range c.Rules {
				if next := jumpTarget(listed.Rule); next != "" && !seen[next] {
					seen[next], queue = true, append(queue, next)
				}
			}
		}
	}
	return seen[to]
}

func (c command) delete(t *ruleset.Table, chain *ruleset.Chain) error {
	find := c.findRule
	if c.operand != "" {
		find = func(*ruleset.Table, *ruleset.Chain) (int, error) { return c.position(chain, len(chain.Rules)) }
		if len(c.rule) > 0 {
			return errors.New("-D takes a rule or its number, not both")
		}
	}
	at, err := find(t, chain)
	if err == nil {
		chain.Rules = slices.Delete(chain.Rules, at, at+1)
	}
	return err
}

// findRule gives the first rule with the same meaning and the same comment.
func (c command) findRule(t *ruleset.Table, chain *ruleset.Chain) (int, error) {
	var b builder
	want, err := c.build(&b, t)
	if err != nil {
		return 0, err
	}
	for i, have := range chain.Rules {
		// A target such as LOG leaves no statement to compare.
		if have.Comment == want.Comment && sameStatements(have.Statements, want.Statements) &&
			(b.spec.target.extension == nil || b.spec.target.extension.build != nil || strings.Contains(have.Text, b.spec.target.name)) {
			return i, nil
		}
	}
	return 0, fmt.Errorf("%s has no rule %.200q", c.chain, b.spec.String())
}

// sameStatements ignores the order of matches, and interfaces that a listing hides.
func sameStatements(have, want []ruleset.Statement) bool {
	have = slices.DeleteFunc(slices.Clone(have), func(s ruleset.Statement) bool { return s == ruleset.Statement(hiddenLinks) })
	for _, w := range want {
		i := slices.IndexFunc(have, func(h ruleset.Statement) bool { return sameStatement(h, w) })
		if i < 0 {
			return false
		}
		have = slices.Delete(have, i, i+1)
	}
	return len(have) == 0
}

func sameStatement(a, b ruleset.Statement) bool {
	switch a := a.(type) {
	case *ruleset.Member: // a set that has been searched holds an index too
		b, ok := b.(*ruleset.Member)
		return ok && a.Not == b.Not && slices.Equal(a.Key, b.Key) && reflect.DeepEqual(a.Set.Elements, b.Set.Elements)
	case ruleset.Chance: // the kernel keeps 31 bits of it
		b, ok := b.(ruleset.Chance)
		return ok && max(a-b, b-a) < 1e-9
	}
	return reflect.DeepEqual(a, b)
}
