package rulegen

import "fmt"

// Table is a program's part of an iptables table that it shares with others.
// Rules are written as iptables-save has them, after "-A CHAIN".
type Table struct {
	// Chains are those that the program writes anew each time.
	Chains map[string][]string
	// Fixed are the chains that depend only on its version and settings.
	Fixed map[string][]string
	// Jumps lead to its chains from others.
	Jumps []Jump
}

// Jump is a rule that a program adds to a chain that lacks it. It goes to the top, unless Last is set.
type Jump struct {
	From, Match, To string
	Last            bool
}

// newTable returns a table with some empty chains.
func newTable(chains ...string) *Table {
	t := &Table{Chains: map[string][]string{}, Fixed: map[string][]string{}}
	for _, chain := range chains {
		t.Chains[chain] = nil
	}
	return t
}

func (t *Table) add(chain, format string, args ...any) {
	t.Chains[chain] = append(t.Chains[chain], fmt.Sprintf(format, args...))
}

func (t *Table) jump(from, match, to string) {
	t.Jumps = append(t.Jumps, Jump{From: from, Match: match, To: to})
}

func comment(format string, args ...any) string {
	return `-m comment --comment "` + fmt.Sprintf(format, args...) + `"`
}
