// Package iptables reads what iptables and ipset print into the model of
// package ruleset, and applies their commands to it.
//
// Every form of a rule becomes arguments, then a spec, then statements; the
// tables "matches" and "targets" hold all that is known of each extension.
// Every form of a listing becomes sections, and then tables with a gap
// wherever rules may have been left out. regular.go is a shortcut for the large,
// undamaged dumps of a cluster's nodes.
package iptables

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Input is the output of one command.
type Input struct {
	Text  string
	Start packet.Source
	// Command is the command line, or the file's name.
	Command string
	// Fragment says that lines may be missing anywhere.
	Fragment bool
}

// Result is what a listing of rules shows.
type Result struct {
	Tables   []*ruleset.Table
	Problems []packet.Problem
	// Rules counts the rules read; Opaque, those that cannot be evaluated in full.
	Rules, Opaque int
	Backend       packet.Backend
	Family        packet.Family
	// Whole says that the backend has no other table in this family.
	Whole bool
	// LostTable says that the text has the start or the end of a table, and nothing else of it.
	LostTable bool
	// IPSetsUsed has the names of the ipsets that the rules match.
	IPSetsUsed map[string]bool
	// LegacyHint is where iptables-nft warns that legacy tables exist.
	LegacyHint packet.Source
	// Dates has the tables whose header says when they were saved. It names no time zone, so UTC stands in.
	Dates map[*ruleset.Table]time.Time
}

// Parser reads listings. Those that it reads share the rules and chains they have in
// common. Its zero value is ready, and it is safe for concurrent use.
type Parser struct {
	rules  cache[*rule]
	names  cache[*versions]
	chains ruleset.Sharer
	loops  loopFinder
	// first guards the reading of the first large dump, and remember puts what
	// that holds into the caches. Both are for regular.go.
	first    sync.Once
	remember func()
}

// reading is the state of one listing that is being read.
type reading struct {
	Input
	Result
	builder builder
	line    int32
	// announced is the family that the last header named.
	announced packet.Family
	// date is that of the last header, until a table begins.
	date     time.Time
	sections []*section
	open     *section
}

var (
	backendInName = regexp.MustCompile(`tables(?:[-_.]save)?[-_.](legacy|nft)`)
	tableOption   = regexp.MustCompile(`(?:\s(?:-[vnw]*t\s*|--table[= ]\s*)|tables[\w.-]*[-_.])` +
		`(filter|nat|mangle|raw|security)(?:$|[^a-z])`)
	incompatible = regexp.MustCompile(`^# Table .(\w+)' (?:is|contains) incompatible`)
)

func newReading(in Input) *reading {
	r := &reading{Input: in}
	r.IPSetsUsed = map[string]bool{}
	r.Dates = map[*ruleset.Table]time.Time{}
	r.noteProgram(in.Command)
	return r
}

// noteProgram takes the backend and the family from a program's name.
func (r *reading) noteProgram(text string) {
	if m := backendInName.FindStringSubmatch(text); m != nil {
		r.Backend = packet.Backend("iptables-" + m[1])
	}
	if strings.Contains(text, "ip6tables") {
		r.announced = packet.IPv6
	}
}

// commandTable gives the table that the command or the file's name names.
func (r *reading) commandTable() string {
	if m := tableOption.FindStringSubmatch(r.Command); m != nil {
		return strings.Clone(m[1])
	}
	return ""
}

// endOfWarning is how iptables-nft's warning of legacy tables ends.
const endOfWarning = " to see them"

// lines yields the lines that hold something, and counts them in r.line.
func (r *reading) lines() iter.Seq[string] {
	return func(yield func(string) bool) {
		r.line = int32(max(r.Start.Line, 1)) - 1
		begun, count := "", r.line
		for line := range strings.Lines(normalise(r.Text)) {
			count++
			r.line = count
			// The warning goes to stderr, so it may land in the middle of a line.
			if strings.HasSuffix(line, endOfWarning+"\n") {
				i := max(strings.LastIndex(line, "# Warning: ip"), 0)
				begun, line = line[:i], line[i:]
			} else if begun != "" {
				begun, line, r.line = "", begun+line, count-1
			}
			line = strings.TrimSpace(line)
			if line != "" && !yield(line) {
				return
			}
		}
		if strings.TrimSpace(begun) != "" {
			yield("...")
		}
	}
}

// normalise drops a byte-order mark, and takes a bare carriage return for the
// end of a line.
func normalise(text string) string {
	text = strings.TrimPrefix(text, "\ufeff")
	if i := strings.IndexByte(text, '\r'); i >= 0 && !strings.HasPrefix(strings.TrimLeft(text[i:], "\r"), "\n") {
		return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	}
	return text
}

func (r *reading) at(line int32) packet.Source {
	return packet.Source{File: r.Start.File, Line: int(line)}
}

func (r *reading) problem(line int32, format string, args ...any) {
	r.Problems = append(r.Problems, packet.Problem{Source: r.at(line), Cause: fmt.Sprintf(format, args...)})
}

// comment reads a line that starts with "#".
func (r *reading) comment(line string) {
	switch {
	case strings.HasPrefix(line, "# Generated by "):
		if strings.Contains(line, " iptables") {
			r.announced = packet.IPv4
		}
		r.noteProgram(line)
		r.date = dateOf(line)
		if strings.Contains(line, "(nf_tables)") || strings.Contains(line, " xtables-save") {
			r.Backend = packet.IPTablesNFT
		}
	case strings.Contains(line, "tables-legacy tables present"):
		r.Backend, r.LegacyHint = packet.IPTablesNFT, r.at(r.line)
		if strings.Contains(line, "ip6tables") {
			r.announced = packet.IPv6
		}
	case strings.HasPrefix(line, "# Table "):
		if m := incompatible.FindStringSubmatch(line); m != nil {
			r.Backend = packet.IPTablesNFT
			r.problem(r.line, "iptables cannot show all of table %s; nft list ruleset can", m[1])
			r.sections = append(r.sections, &section{table: strings.Clone(m[1]), line: r.line, family: r.announced, hidden: true})
		}
	}
}

// dateOf returns the date at the end of a "Generated by" line, or zero.
func dateOf(header string) time.Time {
	_, text, _ := strings.Cut(header, " on ")
	date, _ := time.Parse(time.ANSIC, text)
	return date
}

// isEllipsis reports whether a line says that others were left out.
func isEllipsis(line string) bool {
	line = strings.TrimLeft(line, "#[(< ")
	return strings.HasPrefix(line, "..") || strings.HasPrefix(line, "…") || strings.HasPrefix(line, "snip") ||
		strings.HasPrefix(line, ". . ")
}

// stray handles a line within a table that is neither a chain nor a rule.
func (r *reading) stray(line string) {
	if isEllipsis(line) {
		r.problem(r.line, "lines are left out here")
	} else {
		r.problem(r.line, "%.60q is neither a chain nor a rule", line)
	}
	r.Whole = false
	if r.open != nil {
		r.open.elide(r.line)
	}
}

func (r *reading) begin(table string) *section {
	r.open = &section{table: table, family: r.announced, line: r.line, declared: map[string]bool{}}
	r.open.date, r.date = r.date, time.Time{}
	r.sections = append(r.sections, r.open)
	return r.open
}

func (r *reading) add(chain string, parsed *rule) {
	if parsed.problem != "" {
		r.problem(r.line, "%s", parsed.problem)
	}
	if parsed.opaque {
		r.Opaque++
	}
	if parsed.usesIPSet {
		r.noteIPSets(&parsed.Rule)
	}
	r.open.add(chain, parsed, r.line)
}

func (r *reading) noteIPSets(rule *ruleset.Rule) {
	for _, s := range rule.Statements {
		if match, ok := s.(*ruleset.InIPSet); ok {
			r.IPSetsUsed[match.Name] = true
		}
	}
}

// settle decides on the backend and the family, once all has been read.
func (r *reading) settle() {
	r.Backend = cmp.Or(r.Backend, packet.IPTables)
	for _, s := range r.sections {
		r.Family = cmp.Or(r.Family, s.family)
	}
	r.Family = cmp.Or(r.Family, r.announced, packet.IPv4)
}

// finish turns the sections into tables.
func (r *reading) finish(p *Parser) Result {
	r.settle()
	for _, s := range r.sections {
		r.build(s, p)
		r.Rules += len(s.rules)
	}
	for _, t := range r.Tables {
		r.Whole = r.Whole && !t.Partial
		p.chains.Share(t)
	}
	return r.Result
}
