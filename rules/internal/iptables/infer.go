package iptables

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

var listsOneTable = regexp.MustCompile(`\bip6?tables(-legacy|-nft)?\s+-`)

// tableOf names the table of a section that has no header. A file's name may
// mention a table that it does not hold, so the content has the last word.
func (r *reading) tableOf(s *section) string {
	table := r.commandTable()
	foreign := func(c *ruleset.Chain) bool { return c.Base != nil && !slices.Contains(builtinChains[table], c.Name) }
	if table == "" || slices.ContainsFunc(s.chains, foreign) ||
		slices.ContainsFunc(s.hints, func(hint string) bool { return hint != "" && hint != table }) {
		return s.inferTable(r.Command, r.Fragment)
	}
	return table
}

// inferTable tells a section's table from its built-in chains and its targets.
// It gives up on lines that may come from several tables.
func (s *section) inferTable(command string, fragment bool) string {
	var hinted string
	for _, hint := range s.hints {
		if hint != "" && hinted != "" && hint != hinted {
			return ""
		}
		hinted = cmp.Or(hinted, hint)
	}
	declared, builtin := s.declared, []string{}
	for _, c := range s.chains {
		if c.Base != nil {
			builtin = append(builtin, c.Name)
		}
	}
	hasUndeclared := slices.ContainsFunc(s.runs, func(r run) bool { return r.chain != "" && !declared[r.chain] })
	loose := fragment || hasUndeclared
	candidates := []string{"filter", "nat", "mangle"}
	switch {
	case hinted != "" && !loose:
		candidates = []string{hinted}
	case listsOneTable.MatchString(command) && hinted != "nat" && hinted != "raw" && !declared["PREROUTING"] && !declared["POSTROUTING"]:
		return "filter"
	case loose:
		return ""
	case slices.Equal(builtin, builtinChains["raw"]):
		return "raw"
	}
	for _, table := range candidates {
		if !slices.ContainsFunc(builtin, func(chain string) bool { return !slices.Contains(builtinChains[table], chain) }) {
			return table
		}
	}
	return ""
}

// splitByTable sorts loose lines into tables. A rule belongs where its target
// is allowed, or with the chain that it jumps to, or with the rest of its own
// chain. The guess decides no packet's fate, since gaps surround each rule.
func (s *section) splitByTable() []*section {
	tableOf := s.tablesOfChains()
	otherwise := "filter"
	if slices.Contains(s.hints, "nat") {
		otherwise = "nat"
	}
	var parts []*section
	partFor := func(table, chain string) *section {
		if _, builtin := hooks[chain]; builtin && !slices.Contains(builtinChains[table], chain) {
			table = "mangle"
		}
		i := slices.IndexFunc(parts, func(p *section) bool { return p.table == table })
		if i < 0 {
			i = len(parts)
			parts = append(parts, &section{table: table, family: s.family, line: s.line})
		}
		return parts[i]
	}
	for _, c := range s.chains {
		part := partFor(cmp.Or(tableOf[c.Name], otherwise), c.Name)
		part.chains = append(part.chains, c)
	}
	for _, r := range s.runs {
		for i := r.from; i < r.to; i++ {
			listed := s.rules[i]
			part := partFor(cmp.Or(s.hints[i], tableOf[jumpTarget(listed.Rule)], tableOf[r.chain], otherwise), r.chain)
			n := int32(len(part.rules))
			part.rules = append(part.rules, listed)
			part.runs = append(part.runs, run{chain: r.chain, from: n, to: n + 1, line: listed.Line})
		}
	}
	return parts
}

// tablesOfChains spreads what targets betray to the chains that jump to them.
func (s *section) tablesOfChains() map[string]string {
	tableOf, callers := map[string]string{}, map[string][]string{}
	var queue []string
	settle := func(chain, table string) {
		if tableOf[chain] == "" && table != "" {
			tableOf[chain] = table
			queue = append(queue, chain)
		}
	}
	s.eachRule(func(chain, hint string, r *ruleset.Rule) {
		settle(chain, hint)
		if jumpTarget(r) != "" {
			callers[jumpTarget(r)] = append(callers[jumpTarget(r)], chain)
		}
	})
	for ; len(queue) > 0; queue = queue[1:] {
		for _, caller := range callers[queue[0]] {
			settle(caller, tableOf[queue[0]])
		}
	}
	for chain, table := range map[string]string{"PREROUTING": "nat", "POSTROUTING": "nat", "INPUT": "filter", "FORWARD": "filter"} {
		settle(chain, table)
	}
	return tableOf
}

func (s *section) eachRule(visit func(chain, hint string, r *ruleset.Rule)) {
	for _, r := range s.runs {
		for i := r.from; i < r.to; i++ {
			visit(r.chain, s.hints[i], s.rules[i].Rule)
		}
	}
}
