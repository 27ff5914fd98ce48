package paste

import (
	"regexp"
	"strings"
)

const (
	// matchLength is how much of a line the patterns see.
	matchLength = 1000
	// remarkLines is how much prose may stand inside a listing, or between a
	// command and its output.
	remarkLines = 3
)

type splitter struct {
	text string
	// plain says that no line needs repair. isHTML says that some have tags or entities.
	plain, isHTML bool
	// number is that of the line at hand, which spans text[start:end].
	number, start, end int
	// quoteDepth counts the ">" that the line at hand is quoted with.
	quoteDepth int
	// lastFind is where the last piece or command ends. See skim.go.
	lastFind int

	// Each of these is nil unless the line at hand may belong to one.
	open    *draft
	attempt *attemptDraft
	block   *blockDraft

	pieces []Piece
	skips  []Skip

	// command is the one whose output the line at hand may be.
	command command
	// login is the command that opened a shell elsewhere, for the prompts after it.
	login command
	// outputs counts the pieces since the command.
	outputs int
	// prose counts the lines of prose since the command, or since the last line of a piece.
	prose         int
	caption, hint string
	// elided says that the last line stood for lines left out.
	elided bool
}

// Split returns the pieces of a text that Clean has been through, in order. It
// takes linear time, and a piece that needs no repair shares the text's memory.
func Split(text string) ([]Piece, []Skip) {
	s := &splitter{text: text, isHTML: hasHTML(text)}
	s.plain = !s.isHTML && isASCII(text)
	for s.end < len(text) {
		s.takeRaw(s.advance())
	}
	s.close()
	s.endAttempt(false)
	s.cutBlock()
	return s.pieces, s.skips
}

// advance moves to the next line, and returns it.
func (s *splitter) advance() string {
	s.number++
	s.start = s.end
	s.end = len(s.text)
	if i := strings.IndexByte(s.text[s.start:], '\n'); i >= 0 {
		s.end = s.start + i + 1
	}
	return strings.TrimSuffix(s.text[s.start:s.end], "\n")
}

// takeRaw takes a line as it stands in the text.
func (s *splitter) takeRaw(raw string) {
	if s.passesOver(raw) {
		return
	}
	inPiece := s.open != nil && s.prose == 0
	if inPiece && s.open.inScalar(raw) {
		s.add(raw)
		return
	}
	repaired := s.repair(raw)
	if inPiece && repaired == raw && (s.open.surelyHas(raw) || s.isBulk(raw)) {
		s.add(raw)
		return
	}
	// A <br> makes several lines of one.
	for {
		line, rest, more := strings.Cut(repaired, "\n")
		s.takeWrapped(line)
		if !more {
			return
		}
		repaired = rest
		s.number++
	}
}

// takeWrapped takes a line that may be quoted, or start or end with a fence.
func (s *splitter) takeWrapped(line string) {
	line, s.quoteDepth = unquote(line, s.open)
	line, fenceBefore, fenceAfter := unfence(line)
	if fenceBefore {
		s.fence()
	}
	s.take(line)
	if fenceAfter {
		s.fence()
	}
}

// nextLine returns the next line that is not blank, trimmed.
func (s *splitter) nextLine() string {
	for raw := range strings.Lines(s.text[s.end:]) {
		line, _ := unquote(s.repair(strings.TrimSuffix(raw, "\n")), nil)
		line, _, _ = unfence(line)
		if line != "" {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

var (
	// elision matches what people write for lines that they leave out.
	elision = regexp.MustCompile(`(?i)^(?:#\s*|//\s*)?(?:[(\[<{]?\s*(?:\.\s?){2,}.{0,60}|snip|etc\.?|[.:⋮]|` +
		`[(\[<-]+.{0,30}\b(?:snip(?:ped)?|truncated|omitted|cut|trimmed|skipped|more)\b.{0,30}[)\]>-])$`)
	// noise is what a terminal shows amid a command's output.
	noise = re(`\[sudo] password|Password:$|Defaulted container|Warning: (?:v1 Endpoints|Permanently added)|` +
		`--More--|\(END\)$|lines \d+-\d+|% Total\s+% Received`)
)

// take takes a bare line: output, a command, or prose.
func (s *splitter) take(line string) {
	line = s.command.withoutLineNumber(line)
	trimmed := strings.TrimSpace(line)
	head := trimmed[:min(len(trimmed), matchLength)]
	if head == "" {
		return
	}
	if noise.MatchString(head) {
		s.addToAttempt(head) // a gap there would look like the end of the output
		return
	}
	betweenMatches := head == "--" && s.command.filtered() // as grep -A prints
	if betweenMatches || elision.MatchString(head) {
		s.elide()
		return
	}
	if !s.takeCommand(line, head) {
		if setting := s.command.asSetting(head); setting != "" && s.outputs == 0 {
			line, head = setting, setting
		}
		s.place(line, head)
	}
	s.elided = false
}

// elide records that lines are left out here.
func (s *splitter) elide() {
	s.elided = true
	if s.block != nil {
		s.block.elided = true
	}
	switch {
	case s.open == nil || s.prose > 0:
	case s.open.inTable:
		s.add("...") // the parser keeps the gap to this table, and the others stay whole
	default:
		s.open.Fragment = true
	}
}

// place adds a line to the open piece, starts another with it, or takes it for prose.
func (s *splitter) place(line, head string) {
	d := s.open
	// Only a new table ends nft's output while a brace is still open.
	if d != nil && d.depth > 0 {
		newTable := strings.HasPrefix(head, "table ") && s.starts(d.shape, head)
		if !newTable {
			s.add(line)
			return
		}
	}
	found := s.shapeOf(head)
	if d != nil && s.extend(d, found, line, head) {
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

// shapeOf returns the first shape that a line marks, or nil.
func (s *splitter) shapeOf(head string) *shape {
	for _, sh := range shapes {
		if s.starts(sh, head) {
			return sh
		}
	}
	return nil
}

func (s *splitter) starts(sh *shape, head string) bool {
	if !sh.start.MatchString(head) {
		return false
	}
	return sh.second == nil || sh.second.MatchString(s.nextLine())
}

// extend adds a line to the open piece if it belongs there. Found is the shape that it marks, if any.
func (s *splitter) extend(d *draft, found *shape, line, head string) bool {
	var belongs bool
	switch {
	case found == d.shape:
		otherHost := s.prose > 0 && s.hint != d.Hint
		// A table's header goes with the table, which may be the first of another listing.
		repeatsTable := generator.MatchString(head) && d.headings[d.heading(s.nextLine())]
		belongs = !otherHost && !repeatsTable && d.accepts(head)
	case found == iptablesList && d.onlyWarns():
		d.shape = found
		belongs = true
	case s.prose > 0:
	case found == nil && d.rejoin(head, s.number):
		return true
	default:
		belongs = d.carriesOn(line, head, found, s.number)
	}
	if belongs {
		s.add(line)
	}
	return belongs
}

// fence takes the start or end of a code block. It ends the open piece, and
// what follows is no longer taken for the output of that piece's command.
func (s *splitter) fence() {
	s.close()
	s.fenceAttempt()
	s.lastFind = s.end
	if s.outputs > 0 {
		s.forgetCommand()
	}
}

func (s *splitter) begin(sh *shape, line string) {
	c := s.command
	d := &draft{shape: sh, indent: indentOf(line), quoteDepth: s.quoteDepth, start: s.start, end: s.start, last: s.number - 1}
	d.Piece = Piece{Line: s.number, Host: c.host, Pod: c.pod, Caption: s.caption, Hint: s.hint, Fragment: s.elided || c.filtered()}
	// With several calls on one line, nothing says which printed what.
	followsCommand := s.outputs == 0 || s.prose == 0 || s.block != nil
	if calls := c.calls(sh.tool); len(calls) == 1 && followsCommand {
		d.Command = calls[0]
	}
	if s.block != nil {
		d.Block = s.block.Block
	}
	if sh.kind == HostState {
		d.unwanted = s.whyUnwanted(d, line)
	}
	s.open = d
	s.prose = 0
	s.outputs++
	s.add(line)
}

// bsdLink matches the first line of a link in the ifconfig of macOS.
var bsdLink = regexp.MustCompile(`^\s*(?:lo0|gif0|utun\d+):|SIMPLEX`)

// whyUnwanted says why a listing that starts with a line is not a node's state, or returns "".
func (s *splitter) whyUnwanted(d *draft, line string) string {
	c := s.command
	captionNamesConfig := c.line == "" && configPath.MatchString(s.caption)
	// sysctl prints spaces around "=", and sysctl.conf usually has none.
	looksLikeSysctlConf := d.shape == sysctl && d.Command == "" && !strings.Contains(line, " = ") && !strings.Contains(line, "/proc/")
	switch {
	case c.onManyHosts && hostIn(s.caption) == "":
		return "this is from a loop over hosts, and nothing says which of them printed it"
	case c.otherNamespace:
		return "this is from another network namespace than the node's"
	case c.showsConfig(), captionNamesConfig, looksLikeSysctlConf:
		return ConfigurationText
	case d.shape == ifconfig && bsdLink.MatchString(line):
		return "this is from macOS or BSD, so it is not a node's"
	}
	return ""
}

// ConfigurationText is the reason for skipping a file such as sysctl.conf.
const ConfigurationText = "this is the text of a configuration file, and what is running may differ"

func (s *splitter) add(line string) {
	d := s.open
	if s.prose > 0 && !d.between {
		d.Fragment = true // the remark may stand for lines left out
	}
	s.prose = 0
	d.add(s.text, s.start, s.end, s.number, line)
	mayBeLogEntry := d.shape == jsonText && d.lines == 1 && len(line) < logEntryLength
	if !mayBeLogEntry {
		s.lastFind = s.end
	}
}

// close ends the open piece, if there is one.
func (s *splitter) close() {
	d := s.open
	if d == nil {
		return
	}
	s.open = nil
	if d.unwanted != "" {
		s.skip(d.Line, d.unwanted)
		return
	}
	d.Kind = d.shape.kind
	d.Text = d.text(s.text)
	s.pieces = append(s.pieces, d.Piece)
}

func (s *splitter) skip(line int, cause string) {
	s.skips = append(s.skips, Skip{Line: line, Cause: cause})
}

// lose records that rules may be missing because of the line at hand.
func (s *splitter) lose(cause string) {
	s.skips = append(s.skips, Skip{Line: s.number, Cause: cause, Lost: true, Host: s.command.host})
}
