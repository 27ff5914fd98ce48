package change

import (
	"errors"
	"fmt"
	"path"
	"slices"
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
// Anything that a shell would expand is an error, and so are most redirections.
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
			foldRedirection(n)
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

// foldRedirection turns the file of "iptables-restore < FILE" into an argument, and so
// the operator and the file of "echo TEXT > FILE" or ">> FILE".
func foldRedirection(statement *syntax.Stmt) {
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) == 0 || len(statement.Redirs) != 1 || statement.Redirs[0].N != nil {
		return
	}
	redirection := statement.Redirs[0]
	writes := redirection.Op == syntax.RdrOut || redirection.Op == syntax.AppOut
	restores := slices.ContainsFunc(call.Args, func(word *syntax.Word) bool { return restoreProgram.MatchString(path.Base(word.Lit())) })
	switch {
	case writes && call.Args[0].Lit() == "echo":
		operator := &syntax.Word{Parts: []syntax.WordPart{&syntax.SglQuoted{Value: redirection.Op.String()}}}
		call.Args = append(call.Args, operator, redirection.Word)
	case restores && redirection.Op == syntax.RdrIn:
		call.Args = append(call.Args, redirection.Word)
	default:
		return
	}
	statement.Redirs = nil
}

// appendIf appends words to a command's arguments if the condition holds.
func appendIf(args []string, condition bool, words ...string) []string {
	if condition {
		return append(args, words...)
	}
	return args
}

// Arguments undoes Line. For any other text it returns that text as the only argument.
func Arguments(line string) []string {
	commands, err := split(line)
	if err != nil || len(commands) != 1 || len(commands[0]) == 0 {
		return []string{line}
	}
	return commands[0]
}
