package change

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// This file writes and reads lines for a POSIX shell.

// plainCharacters mean nothing to a shell inside an argument.
const plainCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@"

var (
	errNoCommand = errors.New("there is no command")
	errOperator  = errors.New("commands can be joined only by && or ;")
	errExpansion = errors.New("variables, substitutions and redirections cannot be simulated")
)

// Line joins arguments into a line for a POSIX shell, quoted so that each stays
// one argument. Text that a terminal would act on is refused.
func Line(args ...string) (string, error) {
	quoted := make([]string, len(args))
	for i, arg := range args {
		if strings.ContainsFunc(arg, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
			return "", fmt.Errorf("%q has characters that cannot be typed", arg)
		}
		quoted[i] = arg
		if arg == "" || strings.Trim(arg, plainCharacters) != "" {
			quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " "), nil
}

// split reads a line as a shell would: simple commands, joined by && or ";".
// Anything that a shell would expand or redirect is an error.
func split(line string) (commands [][]string, err error) {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(line), "")
	if err != nil {
		return nil, err
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case nil, *syntax.File, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		case *syntax.Stmt:
			if n.Background || n.Negated {
				err = errOperator
			}
		case *syntax.BinaryCmd:
			if n.Op != syntax.AndStmt {
				err = errOperator
			}
		case *syntax.CallExpr:
			args, _ := expand.Fields(&expand.Config{}, n.Args...) // an expansion is refused when the walk gets to it
			commands = append(commands, args)
		default:
			err = errExpansion
		}
		return err == nil
	})
	if err == nil && len(commands) == 0 {
		err = errNoCommand
	}
	return commands, err
}

// appendIf appends words to a command's arguments if the condition holds.
func appendIf(args []string, condition bool, words ...string) []string {
	if condition {
		return append(args, words...)
	}
	return args
}
