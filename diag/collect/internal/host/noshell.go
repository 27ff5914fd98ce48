package host

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// noShell runs each command as an exec of its own, in an image that has no shell.
//
// An exec can lose the end of its output and still report success, and there is
// no shell to print a mark after it. So an output counts as whole if the dumps
// before it confirm that. Otherwise the command is run again, and must print as many lines.
type noShell struct {
	stream Stream
	// missing are the programs that could not be started. Each try costs an exec.
	missing map[string]bool

	// nftTables has the tables that nft has listed, as in "ip6 nat". It is nil until nft has run.
	nftTables []string
	// noLegacy has "iptables" or "ip6tables" once its nft backend has run without a warning of legacy tables.
	noLegacy map[string]bool
	// usesSets says that a rule refers to an ipset.
	usesSets bool
}

func newNoShell(stream Stream) *noShell {
	return &noShell{stream: stream, missing: map[string]bool{"sh": true}, noLegacy: map[string]bool{}}
}

func (n *noShell) run(ctx context.Context, argv []string, stdout io.Writer) error {
	if n.missing[argv[0]] {
		return &ExitError{Status: StatusNotFound}
	}
	var dump outline
	first := &tally{out: io.MultiWriter(stdout, &dump)}
	stderr, err := n.stream.run(ctx, argv, nil, first)
	if err != nil {
		n.missing[argv[0]] = IsNotFound(err)
		return err
	}
	if !n.confirms(argv[0], &dump, first.size == 0) {
		second := &tally{out: io.Discard}
		if _, err := n.stream.run(ctx, argv, nil, second); err != nil {
			return err
		}
		if first.lines != second.lines {
			return fmt.Errorf("%w, or kept changing", ErrCut)
		}
	}
	n.learn(argv[0], &dump, stderr)
	return nil
}

// confirms reports whether a program's output is whole, by how it ends and by what was read before.
func (n *noShell) confirms(program string, dump *outline, empty bool) bool {
	tool, backend, _ := strings.Cut(program, "-")
	switch {
	case program == "nft":
		return dump.lastLine == "}" && len(dump.line) == 0
	case program == "ipset":
		return empty && !n.usesSets
	case backend == "legacy-save":
		return empty && n.noLegacy[tool]
	case backend == "nft-save" && n.nftTables != nil:
		family := strings.TrimSuffix(tool, "tables")
		for _, table := range []string{"filter", "nat", "mangle", "raw", "security"} {
			if slices.Contains(n.nftTables, family+" "+table) && !slices.Contains(dump.committed, table) {
				return false
			}
		}
		return true
	}
	return false
}

func (n *noShell) learn(program string, dump *outline, stderr string) {
	n.usesSets = n.usesSets || dump.usesSets
	if program == "nft" {
		n.nftTables = append([]string{}, dump.nftTables...)
	}
	if tool, ok := strings.CutSuffix(program, "-nft-save"); ok {
		n.noLegacy[tool] = stderr == "" && !dump.warns
	}
}

// outline notes, of a dump that is written to it, the little that noShell needs.
type outline struct {
	// nftTables are those that nft names, and committed those of iptables-save that reached their COMMIT.
	nftTables, committed []string
	usesSets, warns      bool
	lastLine             string

	// line is the one that has not ended yet, and table the last that iptables-save began.
	line  []byte
	table string
}

var nftTableLine = regexp.MustCompile(`^table (\S+ \S+) \{`)

func (o *outline) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		o.line = append(o.line, piece...)
		if line, ended := bytes.CutSuffix(o.line, []byte("\n")); ended {
			o.note(string(line))
			o.line = o.line[:0]
		}
	}
	return len(p), nil
}

func (o *outline) note(line string) {
	o.lastLine = line
	if table := nftTableLine.FindStringSubmatch(line); table != nil {
		o.nftTables = append(o.nftTables, table[1])
	}
	switch {
	case strings.HasPrefix(line, "*"):
		o.table = line[1:]
	case line == "COMMIT":
		o.committed = append(o.committed, o.table)
	case strings.HasPrefix(line, "# Warning"):
		o.warns = true
	case strings.Contains(line, " --match-set "):
		o.usesSets = true
	}
}
