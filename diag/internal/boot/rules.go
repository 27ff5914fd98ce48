package boot

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// This file reads the files that iptables-restore and nft load.

// SavedRules names, for each service that runs iptables-restore at boot, its file for IPv4 and for IPv6.
var SavedRules = map[string][2]string{
	"netfilter-persistent": {"etc/iptables/rules.v4", "etc/iptables/rules.v6"},
	"iptables":             {"etc/sysconfig/iptables", "etc/sysconfig/ip6tables"},
}

// Table is one table of a file for iptables-restore.
type Table struct {
	Name string
	// Chains are the lines that start with a colon, and Rules the others.
	Chains, Rules []string
}

// String writes the table for iptables-restore.
func (t Table) String() string {
	var text strings.Builder
	for _, part := range [][]string{{"*" + t.Name}, t.Chains, t.Rules, {"COMMIT"}} {
		for _, line := range part {
			text.WriteString(line + "\n")
		}
	}
	return text.String()
}

// ParseTables splits a file for iptables-restore.
func ParseTables(text string) (tables []Table, err error) {
	var open *Table
	for _, line := range lines(text) {
		switch {
		case open == nil && line[0] == '*':
			open = &Table{Name: line[1:]}
		case open == nil:
			return nil, fmt.Errorf("%.60q is outside any table", line)
		case line == "COMMIT":
			tables = append(tables, *open)
			open = nil
		case line[0] == ':':
			open.Chains = append(open.Chains, line)
		default:
			open.Rules = append(open.Rules, line)
		}
	}
	if open != nil {
		return nil, fmt.Errorf("table %.60q has no COMMIT", open.Name)
	}
	return tables, nil
}

// NFTablesConf names the file that nftables.service loads.
func (f Files) NFTablesConf() string {
	if f["etc/nftables.conf"] != "" {
		return "etc/nftables.conf"
	}
	return "etc/sysconfig/nftables.conf"
}

var (
	// nftCode matches a line up to a # outside quotes.
	nftCode     = regexp.MustCompile(`^(?:[^"#]|"[^"]*")*`)
	nftQuoted   = regexp.MustCompile(`"[^"]*"`)
	nftInclude  = regexp.MustCompile(`(?m)^[ \t]*include[ \t]+"([^"]*)";?`)
	nftDefine   = regexp.MustCompile(`(?s)^define\s+(\w+)\s*=\s*(.*?);?$`)
	nftVariable = regexp.MustCompile(`\$\w+`)
	// collectedNFT matches the paths and patterns that name only files which are collected.
	collectedNFT = regexp.MustCompile(`^/etc/nftables(\.d)?/[^/]*\.nft$`)
)

// NFTCommands splits a file for nft -f into its commands, of which a table with its block
// is one. Included files and variables are put in their places.
func (f Files) NFTCommands(text string) (commands []string, err error) {
	text, err = f.withIncludes(text)
	if err != nil {
		return nil, err
	}
	variables := map[string]string{}
	var command strings.Builder
	depth := 0
	for _, line := range lines(strings.ReplaceAll(text, "\\\n", " ")) {
		line = nftVariable.ReplaceAllStringFunc(nftCode.FindString(line), func(name string) string {
			if value, defined := variables[name]; defined {
				return value
			}
			return name
		})
		command.WriteString(line + "\n")
		unquoted := nftQuoted.ReplaceAllString(line, "")
		depth += strings.Count(unquoted, "{") - strings.Count(unquoted, "}")
		if depth > 0 {
			continue
		}
		whole := strings.TrimRight(command.String(), "; \t\n")
		command.Reset()
		if defined := nftDefine.FindStringSubmatch(whole); defined != nil {
			variables["$"+defined[1]] = strings.ReplaceAll(defined[2], "\n", " ")
		} else {
			commands = append(commands, whole)
		}
	}
	if depth != 0 {
		return nil, errors.New("its braces do not match")
	}
	return commands, nil
}

// withIncludes goes one level deep, which also ends any loop.
func (f Files) withIncludes(text string) (_ string, err error) {
	text = nftInclude.ReplaceAllStringFunc(text, func(line string) (included string) {
		pattern := nftInclude.FindStringSubmatch(line)[1]
		if !collectedNFT.MatchString(pattern) {
			err = fmt.Errorf("it includes %q, which was not read", pattern)
			return ""
		}
		for _, name := range f.Glob(pattern[1:]) {
			included += f[name] + "\n"
		}
		return included
	})
	if err == nil && nftInclude.MatchString(text) {
		err = errors.New("a file that it includes has includes of its own, which are not followed")
	}
	return text, err
}
