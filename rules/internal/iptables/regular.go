package iptables

import (
	"cmp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file is a shortcut for regular dumps: those that are as iptables-save prints them. Each
// table has its declarations, then its rules, then COMMIT. At anything
// else, and at anything that would be a problem, it gives up, and the dump is read line by line.

// largeDumpSize is the size in bytes from which the shortcut is tried.
const largeDumpSize = 32 << 10

// parseRegular reports false if the dump is not regular. The first dump is read on all
// cores while the others wait, since they mostly repeat it.
func (p *Parser) parseRegular(in Input) (result Result, ok bool) {
	if in.Fragment {
		return Result{}, false
	}
	r := regularReading{saveReading: p.newSaveReading(in)}
	p.first.Do(func() {
		r.isFirst = true
		result, ok = r.readDump()
		if !ok {
			r.tables = nil
		}
		tables := r.tables
		p.remember = sync.OnceFunc(func() { p.addToCaches(tables) })
	})
	if r.isFirst {
		return result, ok
	}
	p.remember()
	return r.readDump()
}

func (p *Parser) addToCaches(tables []*regularTable) {
	for _, t := range tables {
		for _, b := range t.blocks {
			p.names.put(b.chain.Name, new(versions)).value.add(b.block)
			for _, r := range b.rules {
				p.rules.put(r.Text, r)
			}
		}
	}
}

type regularReading struct {
	*saveReading
	isFirst bool
	tables  []*regularTable
}

// regularTable is a table that is being read. Its section has only the built-in chains, and no rules.
type regularTable struct {
	*ruleset.Table
	section  *section
	assembly *ruleset.Assembly
	blocks   []placedBlock
	summary
}

func (r *regularReading) readDump() (Result, bool) {
	r.line = int32(max(r.Start.Line, 1)) - 1
	for text := r.Text; text != ""; {
		line, rest, _ := strings.Cut(text, "\n")
		r.line++
		// Between tables, iptables' warning has a line of its own.
		ok := isRegularLine(line) || strings.HasPrefix(line, "# Warning: ip") && isWholeWarning(line)
		switch {
		case line == "":
		case line[0] == '#':
			r.read(line)
		case line[0] == '*' && builtinChains[line[1:]] != nil:
			r.read(line)
			rest, ok = r.readTable(rest)
		default:
			ok = false
		}
		if !ok || len(r.Problems) > 0 {
			return Result{}, false
		}
		text = rest
	}
	if r.awaitsTable || r.mayBeChopped() {
		return Result{}, false
	}
	return r.finishTables()
}

func isWholeWarning(line string) bool {
	return strings.Count(line, "# Warning: ip") == 1 && strings.HasSuffix(line, endOfWarning) && !strings.Contains(line, "\r")
}

// readTable reads what follows a table's header, and returns what follows its COMMIT.
func (r *regularReading) readTable(text string) (rest string, ok bool) {
	s := r.open
	t := &regularTable{section: s, Table: ruleset.NewTable("", cmp.Or(s.family, packet.IPv4), s.table, r.at(s.line))}
	r.tables = append(r.tables, t)
	declarations, count := cutDeclarations(text)
	t.assembly = r.parser.chains.Assemble(t.Table, count)
	waitForRules := r.readRules(t, text[len(declarations):], r.line+int32(count)+1)
	declared := r.declareAll(t, declarations)
	rest, hasRules := waitForRules()
	rest, committed := strings.CutPrefix(rest, "COMMIT\n")
	for _, b := range t.blocks {
		t.add(&b.summary)
		r.line += int32(len(b.rules))
		r.Rules += len(b.rules)
	}
	s.family = cmp.Or(s.family, t.family)
	r.line++
	r.open = nil
	return rest, declared && hasRules && committed
}

func cutDeclarations(text string) (declarations string, count int) {
	rest := text
	for ; strings.HasPrefix(rest, ":"); count++ {
		_, rest, _ = strings.Cut(rest, "\n")
	}
	return text[:len(text)-len(rest)], count
}

func (r *regularReading) declareAll(t *regularTable, declarations string) bool {
	builtins := builtinChains[t.Name]
	for line := range strings.Lines(declarations) {
		r.line++
		line = strings.TrimSuffix(line, "\n")
		name, rest, _ := strings.Cut(line[1:], " ")
		word, _ := cutWord(rest)
		if !isRegularLine(line) || !isOneWord(name) || !t.assembly.Declare(name) {
			return false
		}
		if !slices.Contains(builtins, name) {
			if word != "-" {
				return false
			}
			continue
		}
		policy, known := policies[word]
		if !known {
			return false
		}
		t.section.declare(strings.Clone(name), policy, strings.Clone(line), r.line)
	}
	return true
}

// readRules starts to read the blocks with which a text begins. The function that
// it returns waits for them, and gives the rest of the text.
func (r *regularReading) readRules(t *regularTable, text string, line int32) (wait func() (rest string, ok bool)) {
	if r.isFirst {
		return readOnAllCores(t, text, line)
	}
	return func() (rest string, ok bool) {
		reader := blockReader{parser: r.parser}
		t.blocks, rest, ok = reader.readAll(make([]placedBlock, 0, t.Chains.Len()), text, line)
		return rest, ok
	}
}

func readOnAllCores(t *regularTable, text string, line int32) (wait func() (rest string, ok bool)) {
	end := strings.Index(text, "COMMIT\n")
	if end < 0 {
		return func() (string, bool) { return "", false }
	}
	pieces := cutBetweenChains(text[:end], 4*runtime.GOMAXPROCS(0))
	blocks := make([][]placedBlock, len(pieces))
	regular := make([]bool, len(pieces))
	var running sync.WaitGroup
	for i, piece := range pieces {
		start := line
		running.Go(func() {
			read, rest, ok := new(blockReader).readAll(nil, piece, start)
			blocks[i] = read
			regular[i] = ok && rest == "" && strings.HasSuffix(piece, "\n")
		})
		line += int32(strings.Count(piece, "\n"))
	}
	return func() (string, bool) {
		running.Wait()
		t.blocks = slices.Concat(blocks...)
		return text[end:], !slices.Contains(regular, false)
	}
}

// cutBetweenChains cuts rules into about so many pieces.
func cutBetweenChains(text string, count int) (pieces []string) {
	size := len(text) / count
	for text != "" {
		_, rest, _ := strings.Cut(text[min(size, len(text)):], "\n")
		for name := chainAtStart(rest); name != "" && startsWithRuleOf(rest, name); {
			_, rest, _ = strings.Cut(rest, "\n")
		}
		pieces = append(pieces, text[:len(text)-len(rest)])
		text = rest
	}
	return pieces
}

// mayBeChopped reports whether widestRules might doubt some rule, whatever counters the lines have.
func (r *regularReading) mayBeChopped() bool {
	var all summary
	for _, t := range r.tables {
		all.add(&t.summary)
	}
	return all.widestWithoutTarget > 0 && all.widestWithoutTarget+maxCounters+1 >= max(all.widest, narrowestScreen)
}

func (r *regularReading) finishTables() (Result, bool) {
	r.settle()
	for _, t := range r.tables {
		t.Backend = r.Backend
		t.Family = cmp.Or(t.section.family, r.Family)
		var searching sync.WaitGroup
		var loop string
		searching.Go(func() { _, loop = r.parser.loops.findOnce(t.jumps, t.findLoop) })
		assembled := r.assemble(t)
		searching.Wait()
		if !assembled || loop != "" {
			return Result{}, false
		}
		r.Opaque += int(t.opaque)
		if !t.section.date.IsZero() {
			r.Dates[t.Table] = t.section.date
		}
		r.Tables = append(r.Tables, t.Table)
	}
	for _, t := range r.Tables {
		r.parser.chains.Share(t)
	}
	return r.Result, true
}

// assemble reports false if a chain is not declared.
func (r *regularReading) assemble(t *regularTable) bool {
	for _, b := range t.blocks {
		if !t.assembly.Add(b.chain, b.line-b.chain.Rules[0].Line) {
			return false
		}
		for i := 0; b.usesIPSet && i < len(b.rules); i++ {
			r.noteIPSets(&b.rules[i].Rule)
		}
	}
	for _, c := range t.section.chains {
		c.Base = baseOf(t.Table, c.Name, c.Base.Policy, c.Base.Text)
	}
	t.assembly.Finish(t.section.chains)
	return true
}

func (t *regularTable) findLoop() (rule int32, cause string) {
	s := section{runs: make([]run, 0, len(t.blocks))}
	for _, b := range t.blocks {
		from := int32(len(s.targets))
		for _, r := range b.rules {
			s.targets = append(grown(s.targets), r.target)
		}
		s.runs = append(s.runs, run{chain: b.chain.Name, from: from, to: int32(len(s.targets))})
	}
	return s.findLoop()
}
