package paste

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/attempt"
)

// This file follows a terminal session: which command the lines at hand are
// the output of, and on which host or in which pod that ran.

var (
	ansibleHost  = regexp.MustCompile(`^([\w.-]+) \| (?:CHANGED|SUCCESS|success) \| rc=0 >>$`)
	changesRules = regexp.MustCompile(`^(?:ip6?tables\S* .*-[AIDPF]\b|nft (?:add|insert|delete|flush) )`)
	// printsNothing matches the commands whose empty output means that there are no rules.
	printsNothing = regexp.MustCompile(`^(?:ip6?tables(?:-legacy|-nft)?-save|nft list ruleset|ipset (?:save|list))$`)
)

// takeCommand reports whether a line says what prints the lines after it, and takes it if so.
func (s *splitter) takeCommand(line, head string) bool {
	if s.takeBlockLine(head) || s.continueAttempt(head) {
		return true
	}
	if m := ansibleHost.FindStringSubmatch(head); m != nil {
		s.endOutput()
		s.setCommand(newCommand(m[1], s.command.line))
		return true
	}
	if s.open != nil && s.open.shape.freeText && indentOf(line) > s.open.indent {
		return false
	}
	c, ok := parsePrompt(head)
	if ok {
		s.run(c, head)
	}
	return ok
}

// endOutput ends whatever the last command printed.
func (s *splitter) endOutput() {
	s.close()
	s.endAttempt(true)
}

func (s *splitter) setCommand(c command) {
	s.command = c
	s.outputs = 0
	s.prose = 0
	s.lastFind = s.end
}

// forgetCommand says that what follows is not the last command's output. In a
// block, everything up to the next heading is.
func (s *splitter) forgetCommand() {
	if s.block == nil {
		s.command = command{}
		s.outputs = 0
	}
}

// run takes a command, which stands on the given line.
func (s *splitter) run(c command, line string) {
	s.endOutput()
	s.cutBlock()
	// Without hosts in the prompts, this may be a mere list of commands.
	printedNothing := s.outputs == 0 && s.prose == 0 && s.command.host != "" && c.host != ""
	if printedNothing && printsNothing.MatchString(s.command.line) {
		s.pieces = append(s.pieces, Piece{Kind: HostState, Line: s.number - 1, Command: s.command.line, Host: s.command.host})
	}
	if changesRules.MatchString(c.line) {
		s.skip(s.number, "this command changes rules, and is not applied; to try it, pass it to --what-if")
	}
	if strings.HasPrefix(line, "└") || strings.HasPrefix(line, "╰") {
		c.host = cmp.Or(c.host, s.command.host) // from the prompt's upper line
	}
	c = s.followLogin(c)
	if attempt.IsCommand(c.line) {
		s.beginAttempt(c, line)
	}
	if c.onManyHosts {
		c.host = ""
		s.caption = ""
	} else if i := strings.IndexAny(c.line, "(#"); i >= 0 {
		s.setCaption(c.line[i:])
	}
	s.setCommand(c)
}

// followLogin keeps track of shells opened by ssh or kubectl, and places a command in the open one.
func (s *splitter) followLogin(c command) command {
	switch {
	case c.line == "exit" || c.line == "logout":
		s.login = command{}
	case c.opensShell:
		s.login = c
	case s.login.pod != "" && kubectl.MatchString(c.line):
		s.login = command{} // the paste does not show the exit from the pod
	}
	switch {
	case c.pod != "":
	case c.host == "":
		c.host = s.login.host
		c.pod = s.login.pod
	case strings.HasSuffix(s.login.pod, "/"+c.host):
		c.pod = s.login.pod
	}
	return c
}
