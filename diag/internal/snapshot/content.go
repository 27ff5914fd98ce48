package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cilium"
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

	parts    []part
	problems []packet.Problem
	notes    []string
	// failed gives, by file name, why a file of this node is missing.
	failed map[string]string
	// hostname is set by the file in which a collector names its host.
	hostname string
	skipped  bool

	manifest *bundle.Manifest
	// refusal says that the whole input must not be read.
	refusal error
	// podSockets are by the pod's UID.
	podSockets map[string][]rules.Socket
}

// part is one command's output. One field of the last group is set.
type part struct {
	kind  string
	line  int
	owner owner
	// pod is NAMESPACE/NAME or /NAME if the command ran in a pod.
	pod string
	// host is that of the prompt, as typed.
	host string
	// caption is prose that may name the node.
	caption string
	// addresses are the host's own, if the part shows them.
	addresses []string

	dump      *rules.Dump
	objects   *objects.Batch
	firewalld *Firewalld
	ufw       *UFW
	cilium    *cilium.Agent
	attempts  []Attempt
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
	trimmed := strings.TrimSpace(text)
	whole := paste.Piece{Kind: paste.HostState, Line: 1, Text: text}
	switch {
	case c.place.base == "errors.txt" && c.place.node != "":
		c.readErrors(text)
	case c.place.base == bundle.ManifestFile && c.place.found:
		c.readManifest(text)
	case c.place.base == bundle.PodSocketsFile:
		c.readPodSockets(text)
	case c.place.node != "" && kernelFiles.MatchString(text[:min(len(text), headSize)]):
		c.readPiece(whole, c.place.owner())
	case trimmed == "":
		if _, ok := rules.Recognize(text, c.place.base); ok {
			c.readPiece(whole, c.place.owner())
		} else if c.place.base == "cluster.json" {
			c.fail(0, "is empty")
		} else {
			c.skipped = true
		}
	case jsonObjects.MatchString(trimmed[:min(len(trimmed), headSize)]) && strings.Contains(text, objects.LogsStart):
		whole.Kind = paste.JSON
		c.readPiece(whole, owner{})
	default:
		c.readPaste(text)
	}
}

func (c *content) readHostname(f file) {
	if r, err := f.open(); err == nil {
		defer r.Close()
		if name, err := io.ReadAll(io.LimitReader(r, 256)); err == nil && len(strings.Fields(string(name))) == 1 {
			c.hostname = strings.TrimSpace(string(name))
		}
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

func (c *content) readPaste(text string) {
	pieces, skips := paste.Split(text)
	hosts := map[string]bool{}
	for _, p := range pieces {
		if p.Kind == paste.HostState || p.Kind == paste.Firewalld || p.Kind == paste.UFW || p.Kind == paste.Cilium {
			hosts[cmp.Or(p.Host, p.Hint)] = true
		}
	}
	for _, p := range pieces {
		o := c.place.owner()
		switch {
		case o.name != "":
		case p.Host != "":
			o = owner{name: strings.Clone(p.Host)}
		case p.Hint != "" && len(hosts) > 1:
			// A lone caption may be a mere title, so it counts only if it names a known node.
			o = owner{hint: strings.Clone(p.Hint), captioned: true}
		}
		c.readPiece(p, o)
	}
	for _, skip := range skips {
		if skip.Lost {
			c.fail(skip.Line, skip.Cause)
		} else {
			c.skip(skip.Line, skip.Cause)
		}
	}
	if len(c.parts)+len(c.problems)+len(c.notes) == 0 {
		c.reject("holds nothing that is recognised")
	}
}

func (c *content) readPiece(piece paste.Piece, o owner) {
	at := c.at(piece.Line)
	origin := objects.Origin{Source: at, Command: piece.Command, Fragment: piece.Fragment}
	p := part{line: piece.Line, owner: o, pod: cmp.Or(c.place.pod, strings.Clone(piece.Pod)), caption: strings.Clone(piece.Caption)}
	command := cmp.Or(piece.Command, c.place.base)
	p.host = strings.Clone(piece.Host)
	mayBeCilium := piece.Kind == paste.JSON && !jsonObjects.MatchString(piece.Text[:min(len(piece.Text), headSize)])
	if mayBeCilium && c.readCilium(piece, p, command) {
		return
	}
	switch piece.Kind {
	case paste.Attempt:
		c.readAttempt(piece, p)
	case paste.Cilium:
		c.readCilium(piece, p, command)
	case paste.YAML:
		c.addObjects("kubernetes-yaml", p.line, objects.ReadManifests(piece.Text, origin))
	case paste.Table:
		c.addObjects("kubectl-get", p.line, objects.ReadTable(piece.Text, origin))
	case paste.Description:
		c.addObjects("kubectl-describe", p.line, objects.ReadDescription(piece.Text, origin))
	case paste.Firewalld:
		if p.kind, p.firewalld = "firewalld", readFirewalld(piece.Text, at); strings.Contains(command, "--permanent") {
			c.skip(p.line, "firewalld's permanent configuration need not be what is running")
		} else if p.firewalld == nil || piece.Fragment {
			c.skip(p.line, "these firewalld zones are not shown whole, as by firewall-cmd --list-all")
		} else {
			c.parts = append(c.parts, p)
		}
	case paste.UFW:
		if p.kind, p.ufw = "ufw", readUFW(piece.Text, at); piece.Fragment && p.ufw.Active {
			c.skip(p.line, "ufw's rules are not shown whole, as by ufw status verbose")
		} else {
			c.parts = append(c.parts, p)
		}
	default:
		switch _, known := rules.Recognize(piece.Text, command); {
		case piece.Kind == paste.JSON && (!known || jsonObjects.MatchString(piece.Text[:min(len(piece.Text), headSize)])):
			if strings.Contains(piece.Text, `"kind"`) || strings.Contains(piece.Text, `"items"`) {
				c.addObjects("kubernetes-json", p.line, objects.ReadJSON(strings.NewReader(piece.Text), origin))
			}
		case c.place.settingsFile:
			c.skip(p.line, "this is a configuration file's text, which need not be what is running")
		case !known && c.place.collected:
		default:
			c.addDump(p, rules.Listing{Source: at, Text: piece.Text, Command: command, Fragment: piece.Fragment})
		}
	}
}

var ownAddress = regexp.MustCompile(`(?:\binet6? |\bsrc |"(?:local|prefsrc)": ?")([0-9a-f.:]{3,})`)

func (c *content) addDump(p part, l rules.Listing) {
	dump, err := c.reader.Read(l)
	if err != nil {
		problem := packet.Problem{Source: l.Source, Cause: err.Error()}
		errors.As(err, &problem)
		c.fail(problem.Line, problem.Cause)
		return
	}
	c.problems = append(c.problems, dump.Problems...)
	p.kind, p.dump = string(dump.Format), dump
	if c.place.node == "" && (strings.HasPrefix(p.kind, "ip-addr") || strings.HasPrefix(p.kind, "ip-route")) {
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
	} else if batch.Ignored > 0 && !c.place.found {
		c.skip(line, "no whole object here is of a kind that bears on traffic")
	}
}

func (c *content) at(line int) packet.Source { return packet.Source{File: c.name, Line: line} }

func (c *content) skip(line int, cause string) {
	c.notes = append(c.notes, fmt.Sprintf("%v: skipped: %s", c.at(line), cause))
}

// fail records that the file, or a listing in it, could not be read.
func (c *content) fail(line int, cause string) {
	c.problems = append(c.problems, packet.Problem{Source: c.at(line), Cause: cause})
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
