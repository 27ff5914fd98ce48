package rules

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file merges two copies of a table when it is not known which is newer.
// A rule that only one of them has gets a condition that cannot be decided, so
// just the packets that it matches become unknown.

// comparison is two copies of a table. The lines of the result are those of used.
type comparison struct{ used, other tableCopy }

// doubtDifferences returns the merged table, or nil if the copies agree.
func doubtDifferences(used, other tableCopy) *ruleset.Table {
	c := comparison{used, other}
	chains := c.mergeChains()
	sets := c.mergeSets()
	if len(chains) == 0 && len(sets) == 0 {
		return nil
	}
	merged := *used.Table
	merged.Chains = used.Chains.Clone()
	for _, chain := range chains {
		merged.Chains.Put(chain)
	}
	merged.Sets = maps.Clone(used.Sets)
	maps.Copy(merged.Sets, sets)
	return &merged
}

// mergeChains returns a replacement for each chain that differs.
func (c comparison) mergeChains() (merged []*ruleset.Chain) {
	compare := func(mine, theirs *ruleset.Chain) {
		if !hasGap(mine) && !hasGap(theirs) && !c.agree(mine, theirs) {
			merged = append(merged, c.mergeChain(mine, theirs))
		}
	}
	for mine := range c.used.Chains.All() {
		theirs := c.other.Chains.Get(mine.Name)
		if theirs == nil {
			theirs = &ruleset.Chain{}
		}
		compare(mine, theirs)
	}
	for theirs := range c.other.Chains.All() {
		if c.used.Chains.Get(theirs.Name) == nil && !c.used.Partial {
			compare(&ruleset.Chain{Name: theirs.Name}, theirs)
		}
	}
	return merged
}

func (c comparison) agree(mine, theirs *ruleset.Chain) bool {
	sameRule := func(a, b ruleset.Listed) bool {
		if a.Rule == b.Rule {
			return true
		}
		keyA, keyB := c.key(a.Rule), c.key(b.Rule)
		verdictHidden := c.onlyVerdicts() && min(keyA, keyB) == ""
		return keyA == keyB || verdictHidden
	}
	return dropsByDefault(mine) == dropsByDefault(theirs) && slices.EqualFunc(mine.Rules, theirs.Rules, sameRule)
}

func dropsByDefault(chain *ruleset.Chain) bool {
	return chain.Base != nil && chain.Base.Policy == packet.Dropped
}

// onlyVerdicts reports whether a copy is from iptables -L, which spells conditions in its own way and hides some.
func (c comparison) onlyVerdicts() bool {
	return c.used.dump.Format == iptablesList || c.other.dump.Format == iptablesList
}

var counters = regexp.MustCompile(` -c \d+ \d+| packets \d+ bytes \d+| used \S+( [km]?bytes)?`)

// key is equal for two listings of one rule. It is empty if there is nothing to compare.
func (c comparison) key(r *ruleset.Rule) string {
	if !c.onlyVerdicts() {
		return counters.ReplaceAllString(strings.Join(strings.Fields(r.Text), " "), "")
	}
	for _, s := range r.Statements {
		if verdict, ok := s.(ruleset.Verdict); ok {
			return fmt.Sprint(verdict)
		}
	}
	return ""
}

// mergeChain interleaves two lists of rules, and keeps the order of each.
func (c comparison) mergeChain(mine, theirs *ruleset.Chain) *ruleset.Chain {
	merged := &ruleset.Chain{Name: mine.Name, Base: mine.Base, Line: mine.Line, Anonymous: mine.Anonymous}
	theirsLeft := map[string]int{}
	for _, r := range theirs.Rules {
		theirsLeft[c.key(r.Rule)]++
	}
	next := 0 // in theirs
	takeTheirs := func() *ruleset.Rule {
		rule := theirs.Rules[next].Rule
		theirsLeft[c.key(rule)]--
		next++
		return rule
	}
	for i, listed := range mine.Rules {
		// A chain that hosts share keeps its lines in the table.
		step := c.used.Describe(mine, i+1)
		listed.Line = int32(step.Source.Line)
		listed.Handle = int32(step.Place.Handle)

		key := c.key(listed.Rule)
		if theirsLeft[key] == 0 {
			listed.Rule = withDoubt(listed.Rule, fmt.Sprintf("the rule is not in %s, which may be newer", c.other.Source))
		} else {
			for rule := takeTheirs(); c.key(rule) != key; rule = takeTheirs() {
				merged.Rules = append(merged.Rules, c.onlyTheirs(rule, listed.Line))
			}
		}
		merged.Rules = append(merged.Rules, listed)
	}
	for next < len(theirs.Rules) {
		merged.Rules = append(merged.Rules, c.onlyTheirs(takeTheirs(), int32(c.used.Source.Line)))
	}
	c.mergePolicy(merged, theirs)
	return merged
}

// onlyTheirs has no text, as the file that the merged table cites does not have the rule.
func (c comparison) onlyTheirs(r *ruleset.Rule, line int32) ruleset.Listed {
	doubted := withDoubt(r, fmt.Sprintf("%s, which may be newer, has another rule here: %s", c.other.Source, r.Text))
	doubted.Text = ""
	return ruleset.Listed{Rule: doubted, Line: line}
}

func withDoubt(r *ruleset.Rule, why string) *ruleset.Rule {
	doubt := []ruleset.Statement{ruleset.UnknownMatch{Why: why, Hidden: true}}
	return &ruleset.Rule{Statements: slices.Concat(doubt, r.Statements), Text: r.Text, Comment: r.Comment}
}

// mergePolicy turns a DROP policy that only one copy has into a last rule that may drop.
func (c comparison) mergePolicy(merged, theirs *ruleset.Chain) {
	differ := dropsByDefault(merged) != dropsByDefault(theirs)
	if merged.Base == nil && theirs.Base != nil {
		merged.Base = new(*theirs.Base)
		merged.Base.Text = ""
		merged.Line = int32(c.used.Source.Line)
	}
	if !differ {
		return
	}
	merged.Base = new(*merged.Base)
	merged.Base.Policy = packet.Accepted
	drop := &ruleset.Rule{Statements: []ruleset.Statement{ruleset.Verdict{Kind: ruleset.Drop}}, Text: merged.Base.Text}
	why := fmt.Sprintf("%s has another policy in %s, which may be newer", merged.Name, c.other.Source)
	merged.Rules = append(merged.Rules, ruleset.Listed{Rule: withDoubt(drop, why), Line: merged.Line})
}

// mergeSets returns a replacement for each of nft's sets that differs, with the elements that both copies have.
func (c comparison) mergeSets() map[string]*ruleset.Set {
	merged := map[string]*ruleset.Set{}
	for name, theirs := range c.other.Sets {
		mine := c.used.Sets[name]
		if mine == nil || mine == theirs || reflect.DeepEqual(mine.Elements, theirs.Elements) {
			continue
		}
		inTheirs := map[string]bool{}
		for _, e := range theirs.Elements {
			inTheirs[fmt.Sprint(e)] = true
		}
		common := slices.DeleteFunc(slices.Clone(mine.Elements), func(e ruleset.Element) bool { return !inTheirs[fmt.Sprint(e)] })
		if len(common) < max(len(mine.Elements), len(theirs.Elements)) {
			why := fmt.Sprintf("set %s has other elements in %s, which may be newer", name, c.other.Source)
			merged[name] = &ruleset.Set{Elements: common, Type: mine.Type, Intervals: mine.Intervals, Incomplete: why}
		}
	}
	return merged
}
