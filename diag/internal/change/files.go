package change

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file simulates the two ways in which a fix edits the boot configuration.

var (
	errEditFile = errors.New(`only "echo TEXT >> FILE", also with >, and "sed -i -e /WORD/d FILE" can be simulated, ` +
		"for a file of sysctls, modules, or rules for nft or iptables-restore in /etc")
	editableFile = regexp.MustCompile(`^/etc/((sysctl|modules-load)\.d/[-\w.]+\.conf|sysctl\.conf|modules|` +
		`(sysconfig/)?nftables\.conf|iptables/rules\.v[46]|sysconfig/ip6?tables)$`)
	deleteLines = regexp.MustCompile(`^/([-\w]+)/d$`)
)

func (m *machine) editFile(args []string) error {
	file := args[len(args)-1]
	if len(args) < 4 || !editableFile.MatchString(file) {
		return fmt.Errorf("%s: %w", args[0], errEditFile)
	}
	edit := echoInto
	if args[0] == "sed" {
		edit = sedInPlace
	}
	text, understood := edit(m.files[file[1:]], args[1:len(args)-1])
	if !understood {
		return fmt.Errorf("%s: %w", args[0], errEditFile)
	}
	m.setFiles(m.files.With(file[1:], text))
	return nil
}

// echoInto takes echo's arguments, and last the redirection's operator.
func echoInto(text string, args []string) (edited string, understood bool) {
	operator := args[len(args)-1]
	line := strings.Join(args[:len(args)-1], " ")
	if strings.HasPrefix(line, "-") || strings.Contains(line, `\`) { // shells differ on those
		return "", false
	}
	if operator == ">" {
		return line + "\n", true
	}
	return text + line + "\n", operator == ">>"
}

func sedInPlace(text string, args []string) (edited string, understood bool) {
	lines := slices.Collect(strings.Lines(text))
	for _, arg := range args[1:] {
		script := deleteLines.FindStringSubmatch(arg)
		if script != nil {
			lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, script[1]) })
		} else if arg != "-e" {
			return "", false
		}
	}
	return strings.Join(lines, ""), args[0] == "-i"
}
