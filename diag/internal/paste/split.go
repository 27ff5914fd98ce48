// Package paste finds tools' output in free text: among prose, shell prompts,
// Markdown, quoting and HTML. It says where each piece is, what printed it on
// which host, and whether lines may be missing, so that the parsers can stay strict.
package paste

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/attempt"
)

// Kind says which reader a piece is for.
type Kind uint8

// The kinds of piece.
const (
	HostState   Kind = iota + 1 // rules, addresses, routes, settings or sockets
	JSON                        // host state or API objects
	YAML                        // API objects
	Table                       // kubectl get
	Description                 // kubectl describe
	Firewalld                   // firewall-cmd --list-all
	UFW                         // ufw status
	Cilium                      // the text that Cilium's agent prints
	Attempt                     // a line that runs curl, wget, nc, telnet or nmap, then its output
)

// Piece is the output of one command.
type Piece struct {
	Kind Kind
	// Line is the number of Text's first line. What is left out of Text
	// leaves a blank line, so the others keep their numbers too.
	Line int
	Text string
	// Command printed it, if the text shows that. It has no sudo, and no pipe except in an Attempt.
	Command string
	// Host is from a prompt. Pod is NAMESPACE/NAME, or /NAME, after kubectl
	// exec or run. It is "/" for an Attempt in a pod whose name is not shown.
	Host, Pod string
	// Caption is the short line of prose above the piece, and Hint the word by
	// which that or an earlier one seems to name a node.
	Caption, Hint string
	// Fragment says that lines may be missing, as after grep or "...". Of an
	// Attempt it says that nothing marks the output off from prose.
	Fragment bool
}

// Skip is text that was left out, though a reader might expect it to count.
type Skip struct {
	Line  int
	Cause string
	// Lost says that it may be a rule of a host, which is now unknown.
	Lost bool
}

const (
	// matchLength is how much of a line the patterns see.
	matchLength = 1000
	// captionLength is the longest line of prose that counts as a caption.
	captionLength = 160
	// remarkLines is how much prose may stand inside a listing, or between a
	// command and its output.
	remarkLines = 3
)

type splitter struct {
	text string
	// number is that of the line at hand, which spans text[start:end].
	number, start, end int

	open    *draft
	attempt *attemptDraft
	pieces  []Piece
	skips   []Skip

	command command
	// outputs counts the pieces since the command; prose, the lines of prose
	// since the command or the last line of a piece.
	outputs, prose int
	// login is the command that opened a shell elsewhere, for the prompts after it.
	login         command
	caption, hint string
	// elided says that the last line stood for lines left out.
	elided bool
}

// Split returns the pieces of a text that Clean has been through, in order. It
// takes linear time, and a piece that needs no mending shares the text's memory.
func Split(text string) ([]Piece, []Skip) {
	if hasHTML(text) {
		text = stripHTML(text)
	}
	s := &splitter{text: text}
	for s.end < len(text) {
		s.number++
		s.start, s.end = s.end, len(text)
		if i := strings.IndexByte(text[s.start:], '\n'); i >= 0 {
			s.end = s.start + i + 1
		}
		raw := strings.TrimSuffix(text[s.start:s.end], "\n")
		if s.open != nil && s.prose == 0 && s.open.surelyHas(raw) {
			s.add(raw)
			continue
		}
		line, fenceBefore, fenceAfter := unwrap(raw)
		if fenceBefore {
			s.fence()
		}
		s.take(line)
		if fenceAfter {
			s.fence()
		}
	}
	s.close()
	s.endAttempt(false)
	return s.pieces, s.skips
}

var (
	grepNumbers = regexp.MustCompile(`grep (?:-\w+ )*-\w*n`)
	ansibleHost = regexp.MustCompile(`^([\w.-]+) \| (?:CHANGED|SUCCESS|success) \| rc=0 >>$`)
	grepNumber  = regexp.MustCompile(`^\d+[:-]`)
	procFile    = regexp.MustCompile(`^(?:cat /proc/sys/|sysctl -n )(net[\w./-]+)$`)
)

func (s *splitter) take(line string) {
	if grepNumber.MatchString(line) && grepNumbers.MatchString(s.command.line) {
		line = grepNumber.ReplaceAllString(line, "")
	}
	trimmed := strings.TrimSpace(line)
	head := trimmed[:min(len(trimmed), matchLength)]
	if head == "" || noise.MatchString(head) {
		return
	}
	if elision.MatchString(head) || head == "--" && s.command.filtered() {
		switch s.elided = true; {
		case s.open == nil || s.prose > 0:
		case s.open.inTable:
			s.add("...") // the parser keeps the gap to this table, and the others stay whole
		default:
			s.open.Fragment = true
		}
		return
	}
	defer func() { s.elided = false }()
	inManifest := s.open != nil && (s.open.shape == yamlText || s.open.shape == ciliumStatus) && indentOf(line) > s.open.indent
	if m := ansibleHost.FindStringSubmatch(head); m != nil {
		s.close()
		s.endAttempt(true)
		s.command, s.outputs, s.prose = newCommand(m[1], s.command.line), 0, 0
		return
	}
	if command, ok := parsePrompt(head); ok && !inManifest {
		s.run(command, head)
		return
	}
	if strings.Trim(head, "0123456789") == "" && s.outputs == 0 {
		if m := procFile.FindStringSubmatch(s.command.line); m != nil {
			line = procSetting(m[1]) + " = " + head
			head = line
		}
	}
	s.place(line, head)
}

// procSetting spells a path under /proc/sys as sysctl does, which swaps dots and slashes.
func procSetting(name string) string {
	if !strings.HasPrefix(name, "net/") {
		return name
	}
	return strings.NewReplacer("/", ".", ".", "/").Replace(name)
}

// place adds a line to the open piece, starts another with it, or takes it for prose.
func (s *splitter) place(line, head string) {
	d := s.open
	var found *shape
	if d != nil && s.starts(d.shape, head) {
		found = d.shape
	}
	if d != nil && d.depth > 0 && (found == nil || !strings.HasPrefix(head, "table ")) {
		s.add(line)
		return
	}
	// Routes and neighbours look alike, so the order of shapes decides for them.
	for _, sh := range shapes {
		if sh == found || s.starts(sh, head) {
			found = sh
			break
		}
	}
	switch {
	case d == nil:
	case found == d.shape && d.accepts(head, s.prose, s.hint):
		s.add(line)
		return
	case found == iptablesList && d.onlyWarns():
		d.shape = found
		s.add(line)
		return
	case found == nil && s.prose == 0 && d.rejoin(head, s.number):
		return
	case found != d.shape && s.prose == 0 && d.carriesOn(line, head, found, s.number):
		s.add(line)
		return
	}
	if found == nil {
		s.addToAttempt(head)
		s.takeProse(head)
		return
	}
	s.close()
	if found == jsonText {
		s.addToAttempt(head) // it may be the server's answer
	}
	s.endAttempt(false)
	s.begin(found, line)
}

func (s *splitter) starts(sh *shape, head string) bool {
	return sh.start.MatchString(head) && (sh.second == nil || sh.second.MatchString(s.nextLine()))
}

// nextLine returns the next line that is not blank, trimmed.
func (s *splitter) nextLine() string {
	for raw := range strings.Lines(s.text[s.end:]) {
		if line, _, _ := unwrap(raw); line != "" {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

var changesRules = regexp.MustCompile(`^(?:ip6?tables\S* .*-[AIDPF]\b|nft (?:add|insert|delete|flush) )`)

func (s *splitter) run(c command, line string) {
	s.close()
	s.endAttempt(true)
	if s.outputs == 0 && s.prose == 0 && s.command.host != "" && c.host != "" && printsNothing.MatchString(s.command.line) {
		s.pieces = append(s.pieces, Piece{Kind: HostState, Line: s.number - 1, Command: s.command.line, Host: s.command.host})
	}
	switch {
	case c.line == "exit" || c.line == "logout":
		s.login = command{}
	case c.opensShell:
		s.login = c
	case s.login.pod != "" && kubectl.MatchString(c.line):
		s.login = command{} // the pod's shell was left without a word
	case changesRules.MatchString(c.line):
		s.skip(s.number, false, "a command that changes rules is not applied; --what-if tries one")
	}
	if strings.HasPrefix(line, "└") || strings.HasPrefix(line, "╰") {
		c.host = cmp.Or(c.host, s.command.host) // from the prompt's upper line
	}
	if c.host == "" && c.pod == "" {
		c.host, c.pod = s.login.host, s.login.pod
	} else if c.pod == "" && strings.HasSuffix(s.login.pod, "/"+c.host) {
		c.pod = s.login.pod
	}
	if attempt.IsCommand(c.line) {
		s.beginAttempt(c, line)
	}
	if c.onManyHosts {
		c.host, s.caption = "", ""
	} else if i := strings.IndexAny(c.line, "(#"); i >= 0 {
		s.setCaption(c.line[i:])
	}
	s.command, s.outputs, s.prose = c, 0, 0
}

// printsNothing matches the commands whose empty output means that there are no rules.
var printsNothing = regexp.MustCompile(`^(?:ip6?tables(?:-legacy|-nft)?-save|nft list ruleset|ipset (?:save|list))$`)

// fence ends a piece, and with it the reach of its command.
func (s *splitter) fence() {
	s.close()
	s.fenceAttempt()
	if s.outputs > 0 {
		s.command, s.outputs = command{}, 0
	}
}

func (s *splitter) takeProse(line string) {
	// A sentence that quotes a command has the tool's name before the rule.
	if ruleLike.MatchString(line) && !quotesCommand.MatchString(line) {
		s.skip(s.number, true, "this looks like a rule, but is not part of a listing that can be read")
		if s.open != nil {
			s.open.Fragment = true
		}
	}
	s.prose++
	if c := mentioned(line); c.line != "" && len(line) <= captionLength && !changesRules.MatchString(c.line) && (s.outputs > 0 || s.command.line == "" || s.prose > 1) {
		s.command, s.outputs = c, 0
		s.prose = min(s.prose, remarkLines)
	} else if s.outputs > 0 && strings.HasSuffix(line, ":") || s.prose > remarkLines {
		s.command, s.outputs = command{}, 0
	}
	if s.open != nil && (s.prose > remarkLines || s.open.shape.kind != HostState) {
		s.close()
	}
	// Of a long paragraph, only the last sentence leads into what follows.
	if i := strings.LastIndex(line, ". "); i >= 0 && len(line) > captionLength {
		line = line[i+2:]
	}
	s.setCaption(line)
}

var quotesCommand = regexp.MustCompile(`\b(?:ip6?tables\S*|nft|firewall-cmd)\s+(?:-|add|insert)`)

func (s *splitter) setCaption(line string) {
	if strings.Trim(line, "=-_*#~ ") == "" {
		return // an underline
	}
	if s.caption = ""; len(line) <= captionLength {
		s.caption = line
	}
	if hint := hostIn(s.caption); hint != "" {
		s.hint = hint
	}
}

func (s *splitter) begin(sh *shape, line string) {
	c := s.command
	d := &draft{shape: sh, indent: indentOf(line), start: s.start, end: s.start, last: s.number - 1, Piece: Piece{
		Line: s.number, Host: c.host, Pod: c.pod, Caption: s.caption, Hint: s.hint, Fragment: s.elided || c.filtered(),
	}}
	// With several calls on one line, nothing says which printed what.
	if calls := c.calls(sh.tool); len(calls) == 1 && (s.outputs == 0 || s.prose == 0) {
		d.Command = calls[0]
	}
	switch {
	case sh.kind != HostState:
	case sh.instead != "":
		d.unwanted = "this form is not read; " + sh.instead + " shows the same and more"
	case c.onManyHosts && hostIn(s.caption) == "":
		d.unwanted = "this is from a loop over hosts, and nothing says which printed it"
	case c.otherNamespace:
		d.unwanted = "this is from another network namespace than the node's"
	case c.showsConfig(), c.line == "" && configPath.MatchString(s.caption),
		sh == sysctl && d.Command == "" && !strings.Contains(line, " = ") && !strings.Contains(line, "/proc/"):
		d.unwanted = "this is a configuration file's text, which need not be what is running"
	}
	s.open, s.prose = d, 0
	s.outputs++
	s.add(line)
}

func (s *splitter) add(line string) {
	d := s.open
	if s.prose > 0 && !d.between {
		d.Fragment = true // the remark may stand for lines left out
	}
	s.prose = 0
	d.add(s.text, s.start, s.end, s.number, line)
}

func (s *splitter) close() {
	d := s.open
	if d == nil {
		return
	}
	s.open = nil
	if d.unwanted != "" {
		s.skip(d.Line, false, d.unwanted)
		return
	}
	d.Kind, d.Text = d.shape.kind, d.text(s.text)
	s.pieces = append(s.pieces, d.Piece)
}

func (s *splitter) skip(line int, lost bool, cause string) {
	s.skips = append(s.skips, Skip{Line: line, Cause: cause, Lost: lost})
}
