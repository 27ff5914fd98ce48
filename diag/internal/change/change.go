// Package change applies a shell command, from a fix or from --what-if, to the
// model of a cluster. It also writes such commands, so that what is printed is
// exactly what was tried.
package change

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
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

// plainCharacters mean nothing to a shell inside an argument.
const plainCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@"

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
				err = errors.New("commands can be joined only by && or ;")
			}
		case *syntax.BinaryCmd:
			if n.Op != syntax.AndStmt {
				err = errors.New("commands can be joined only by && or ;")
			}
		case *syntax.CallExpr:
			args, _ := expand.Fields(&expand.Config{}, n.Args...) // an expansion fails below, at its own node
			commands = append(commands, args)
		default:
			err = errors.New("variables, substitutions and redirections cannot be simulated")
		}
		return err == nil
	})
	if err == nil && len(commands) == 0 {
		err = errors.New("there is no command")
	}
	return commands, err
}

// Apply returns the cluster as it would be after a line is run on a node.
func Apply(c *cluster.Cluster, n *cluster.Node, line string) (*cluster.Cluster, error) {
	commands, err := split(line)
	if err != nil {
		return nil, err
	}
	host := c.State(n).Own
	for _, args := range commands {
		if host, err = run(host, args); err != nil {
			return nil, err
		}
	}
	return c.WithHost(n, host)
}

func run(host *rules.Host, args []string) (*rules.Host, error) {
	if len(args) > 0 && args[0] == "sudo" {
		args = args[1:]
	}
	if len(args) == 0 {
		return nil, errors.New("there is no command")
	}
	args[0] = path.Base(args[0])
	switch args[0] {
	case "firewall-cmd":
		return firewallCmd(host, args[1:])
	case "ufw":
		return ufw(host, args[1:])
	case "kubectl":
		return nil, errors.New("kubectl: what controllers do in answer cannot be simulated; run it, and check again")
	}
	return host.Apply(args)
}

// WhatIf applies a user's command, written "COMMAND" for every node or
// "NODE: COMMAND" for one.
func WhatIf(c *cluster.Cluster, spec string) (*cluster.Cluster, error) {
	nodes, line := c.Nodes, spec
	if name, rest, found := strings.Cut(spec, ": "); found && !strings.ContainsAny(name, " \t") {
		if c.Node(name) == nil {
			return nil, fmt.Errorf("--what-if %q: there is no node %q", spec, name)
		}
		nodes, line = []*cluster.Node{c.Node(name)}, rest
	}
	for _, n := range nodes {
		var err error
		if c, err = Apply(c, n, line); err != nil {
			return nil, fmt.Errorf("--what-if %q on %s: %w", spec, n.Name, err)
		}
	}
	return c, nil
}
