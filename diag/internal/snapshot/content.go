package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const (
	// maxText is the most text that is held at once: one dump or paste.
	maxText = 256 << 20
	// headSize is how much of a file decides whether it is text, and is streamed.
	headSize = 8 << 10
)

// content is what one file holds.
type content struct {
	name   string
	place  place
	reader *rules.Reader

	parts    []part
	problems []packet.Problem
	notes    []string
	// failed gives, by file name, why a file of this node is missing.
	failed  map[string]string
	skipped bool
}

// part is one command's output. One of dump, objects, firewalld and ufw is set.
type part struct {
	kind  string
	line  int
	owner owner
	// pod is set instead of owner for a pod's sockets.
	pod string
	// addresses are the host's own, if the part shows them.
	addresses []string

	dump      *rules.Dump
	objects   *objects.Batch
	firewalld *Firewalld
	ufw       *UFW
}

var (
	jsonObjects = regexp.MustCompile(`^[\s\[]*\{\s*"(apiVersion|kind|items|metadata)"\s*:`)
	yamlObjects = regexp.MustCompile(`^(\s*(#.*|---.*)\n)*(apiVersion|kind|items):`)
	ownAddress  = regexp.MustCompile(`(?:\binet6? |\bsrc |"(?:local|prefsrc)": ?")([0-9a-f.:]{3,})`)
)

func (c *content) read(ctx context.Context, f file) {
	r, err := f.open()
	if err != nil {
		c.fail(0, withoutPath(err).Error())
		return
	}
	defer r.Close()
	in := bufio.NewReaderSize(r, headSize)
	head, _ := in.Peek(headSize) // an error comes again with the next read
	origin := objects.Origin{Source: packet.Source{File: c.name, Line: 1}}
	switch {
	case ctx.Err() != nil:
	case bytes.IndexByte(head, 0) >= 0:
		c.reject("is binary, not text")
	case jsonObjects.Match(head):
		c.addObjects("kubernetes-json", 1, objects.ReadJSON(in, origin))
	case yamlObjects.Match(head):
		c.addObjects("kubernetes-yaml", 1, objects.ReadYAML(in, origin))
	case f.size > maxText:
		c.reject("is larger than the limit of 256 MiB")
	default:
		var text strings.Builder
		text.Grow(int(f.size))
		if _, err := io.Copy(&text, io.LimitReader(in, maxText)); err != nil {
			c.fail(0, withoutPath(err).Error())
			return
		}
		c.readText(text.String())
	}
}

func (c *content) readText(text string) {
	at := packet.Source{File: c.name, Line: 1}
	head := text[:min(len(text), headSize)]
	if c.place.base == "errors.txt" && c.place.node != "" {
		c.readErrors(text)
	} else if _, ok := rules.Recognize(text, c.place.base); ok {
		c.addDump(rules.Listing{Source: at, Text: text, Command: c.place.base})
	} else if f := readFirewalld(text, at); zoneStart.MatchString(head) && f != nil {
		c.parts = append(c.parts, part{kind: "firewalld", line: 1, owner: c.place.owner(), firewalld: f})
	} else if ufwStart.MatchString(head) {
		c.parts = append(c.parts, part{kind: "ufw", line: 1, owner: c.place.owner(), ufw: readUFW(text, at)})
	} else {
		c.reject("holds nothing that is recognised")
	}
}

// readErrors reads a node's list of the files that could not be collected.
func (c *content) readErrors(text string) {
	c.failed = map[string]string{}
	for line := range strings.Lines(text) {
		if name, why, ok := strings.Cut(line, ":"); ok {
			c.failed[strings.TrimSpace(name)] = strings.TrimSpace(why)
		}
	}
}

func (c *content) addDump(l rules.Listing) {
	dump, err := c.reader.Read(l)
	if problem, ok := errors.AsType[packet.Problem](err); ok {
		c.fail(problem.Line, problem.Cause)
		return
	} else if err != nil {
		c.fail(l.Source.Line, err.Error())
		return
	}
	c.problems = append(c.problems, dump.Problems...)
	p := part{kind: string(dump.Format), line: l.Source.Line, owner: c.place.owner(), pod: c.place.pod, dump: dump}
	if _, whole := dump.Sockets(); p.pod != "" && !whole {
		c.notes = append(c.notes, fmt.Sprintf("%v: skipped: of a pod, only a whole list of sockets is used", l.Source))
		return
	}
	if strings.Contains(p.kind, "addr") || strings.Contains(p.kind, "route") {
		for _, m := range ownAddress.FindAllStringSubmatch(l.Text, 64) {
			p.addresses = append(p.addresses, strings.Clone(m[1]))
		}
	}
	c.parts = append(c.parts, p)
}

func (c *content) addObjects(kind string, line int, batch *objects.Batch) {
	c.problems = append(c.problems, batch.Problems...)
	if batch.Usable() {
		c.parts = append(c.parts, part{kind: kind, line: line, objects: batch})
	}
}

// fail records that the file, or a listing in it, could not be read.
func (c *content) fail(line int, cause string) {
	c.problems = append(c.problems, packet.Problem{Source: packet.Source{File: c.name, Line: line}, Cause: cause})
	c.failed = map[string]string{c.place.base: cause}
}

// reject sets aside a file that is of no use: a Problem only if it should have been.
func (c *content) reject(cause string) {
	if c.place.expected {
		c.fail(0, cause)
	} else {
		c.skipped = true
	}
}
