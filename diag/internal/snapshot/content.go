package snapshot

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// content is what one file holds.
type content struct {
	name  string
	place place
	// input counts the inputs before the one that it is from.
	input  int
	reader *rules.Reader

	parts []*part
	// problems are those that belong to no part.
	problems []packet.Problem
	notes    []string
	// failed gives, by file name, why a file of this node is missing.
	failed map[string]string
	// hostname is set by the file in which a collector names its host.
	hostname string
	skipped  bool
	// lines counts those of a file that is read as a paste.
	lines int

	// boot is the text of a file that is loaded at boot. It is nil for any other.
	boot     *string
	manifest *bundle.Manifest
	// refusal says that the whole input must not be read.
	refusal error
	// podSockets are by the pod's UID.
	podSockets map[string][]rules.Socket
}

// kernelFiles matches the start of tables from /proc and /sys, which nobody pastes.
var kernelFiles = regexp.MustCompile(`^/(proc|sys/class)/net/`)

func (c *content) read(ctx context.Context, f file) {
	if c.place.namesHost {
		c.readHostname(f)
		return
	}
	text, ok := c.load(ctx, f)
	if !ok {
		return
	}
	text = paste.Clean(text)
	isClusterInfoDump := jsonObjects.MatchString(headOf(text)) && strings.Contains(text, objects.LogsStart)
	switch {
	case c.place.bootPath != "":
		c.boot = &text
	case c.place.base == bundle.ErrorsFile && c.place.node != "":
		c.readErrors(text)
	case c.place.base == bundle.ManifestFile && c.place.found:
		c.readManifest(text)
	case c.place.base == bundle.PodSocketsFile:
		c.readPodSockets(text)
	case c.place.node != "" && kernelFiles.MatchString(headOf(text)):
		c.readPiece(paste.Piece{Kind: paste.HostState, Line: 1, Text: text}, c.place.owner())
	case strings.TrimSpace(text) == "":
		c.readEmpty()
	case isClusterInfoDump:
		c.readPiece(paste.Piece{Kind: paste.JSON, Line: 1, Text: text}, owner{})
	default:
		c.readPaste(text)
	}
}

// headOf returns as much of a text as tells what it is.
func headOf(text string) string { return text[:min(len(text), headSize)] }

// maxHostname is the length of the longest name in DNS, and a line end.
const maxHostname = 256

func (c *content) readHostname(f file) {
	r, err := f.open()
	if err != nil {
		return
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, maxHostname))
	if words := strings.Fields(string(text)); err == nil && len(words) == 1 {
		c.hostname = words[0]
	}
}

// readEmpty reads an empty file. Under a tool's name it says that there is nothing to list.
func (c *content) readEmpty() {
	format, known := rules.Recognize("", c.place.command)
	switch {
	case c.place.base == bundle.ObjectsFile:
		c.fail("is empty")
	case !known, c.place.collected && !c.place.emptyMeansNone:
		c.skipped = true
	case format == "sysctl", format == "ss" && c.place.pod == "":
		c.failed = map[string]string{c.place.base: printedNothing} // every node has settings, and a kubelet that listens
	default:
		c.readPiece(paste.Piece{Kind: paste.HostState, Line: 1}, c.place.owner())
	}
}

const printedNothing = "the command printed nothing"

// readErrors reads a node's list of the files that could not be collected.
func (c *content) readErrors(text string) {
	c.failed = map[string]string{}
	for line := range strings.Lines(text) {
		if name, why, ok := strings.Cut(line, ":"); ok {
			c.failed[strings.TrimSpace(name)] = strings.TrimSpace(why)
		}
	}
}

func (c *content) readPaste(text string) {
	pieces, skips := paste.Split(text)
	c.lines = countLines(text)
	severalHosts := countHosts(pieces) > 1
	for _, piece := range pieces {
		o := c.ownerAt(piece.Host)
		// A lone caption may be a mere title, so it counts only if it names a known node.
		if o.name == "" && piece.Hint != "" && severalHosts {
			o = owner{hint: strings.Clone(piece.Hint), captioned: true}
		}
		c.readPiece(piece, o)
	}
	for _, skip := range skips {
		if skip.Lost {
			c.addUnreadable(&part{line: skip.Line, owner: c.ownerAt(skip.Host)}, skip.Line, skip.Cause)
		} else {
			c.skip(skip.Line, skip.Cause)
		}
	}
	switch {
	case len(c.parts)+len(c.problems)+len(c.notes) > 0:
	case c.place.collected && commandFailed.MatchString(headOf(text)):
		c.notes = append(c.notes, fmt.Sprintf("%s: not read, as its command failed: %s", c.name, firstLine(text)))
	case c.place.found:
		// Something before every line, such as a time stamp, is plain to see from the first.
		c.reject("holds no output that can be read; it starts with " + firstLine(text))
	default:
		c.reject("holds nothing that is recognised")
	}
}

// countLines leaves out the blank lines at a text's end.
func countLines(text string) int { return strings.Count(strings.TrimRight(text, " \t\n"), "\n") + 1 }

// commandFailed matches the errors that collectors save in place of a command's output.
var commandFailed = regexp.MustCompile(`Error while running '|Permission denied|Operation not permitted|: (?:command )?not found|` +
	`can't initialize|Could not fetch`)

// quoteLength is how much of a line a message quotes.
const quoteLength = 80

// firstLine quotes the start of a text.
func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return fmt.Sprintf("%.*q", quoteLength, line)
}

// countHosts counts the hosts that a paste's prompts and captions give its dumps to.
func countHosts(pieces []paste.Piece) int {
	hosts := map[string]bool{}
	for _, p := range pieces {
		switch p.Kind {
		case paste.HostState, paste.Firewalld, paste.UFW, paste.Cilium:
			if p.Host != "" {
				hosts[p.Host] = true
			} else {
				hosts[p.Hint] = true
			}
		}
	}
	return len(hosts)
}

// ownerAt returns the owner of what this file shows at a host's prompt. The host may be "".
func (c *content) ownerAt(host string) owner {
	if c.place.node == "" && host != "" {
		return owner{name: strings.Clone(host)}
	}
	return c.place.owner()
}

func (c *content) at(line int) packet.Source { return packet.Source{File: c.name, Line: line} }

func (c *content) skip(line int, cause string) {
	c.notes = append(c.notes, fmt.Sprintf("%v: skipped: %s", c.at(line), cause))
}

// fail records that the file could not be read.
func (c *content) fail(cause string) {
	c.problems = append(c.problems, packet.Problem{Source: c.at(0), Cause: cause})
	c.failed = map[string]string{c.place.base: cause}
}

// reject sets aside a file that is of no use. That is a Problem only if the file should have been of use.
func (c *content) reject(cause string) {
	if c.place.expected {
		c.fail(cause)
	} else {
		c.skipped = true
	}
}
