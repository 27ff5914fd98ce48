package snapshot

import (
	"cmp"
	"errors"
	"net/netip"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cilium"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// part is one command's output, once it has been read.
type part struct {
	// in is the file that holds it.
	in   *content
	line int
	// kind is that of its entry in Snapshot.Inputs. A part with none could not be read.
	kind string
	// file is the name that it has, or would have, in a node's folder.
	file     string
	problems []packet.Problem

	owner owner
	// host is that of the prompt, as typed.
	host string
	// pod is NAMESPACE/NAME or /NAME if the command ran in a pod.
	pod string
	// caption is prose that may name the node.
	caption string
	// addresses are the host's own, if the part shows them.
	addresses []string
	// block is nil unless it is from the output of a report's next step.
	block *paste.Block
	// warnsOfLegacy says that it has iptables-nft's warning that legacy tables exist.
	warnsOfLegacy bool
	// isEmptyFile says that it is a whole file with nothing in it.
	isEmptyFile bool

	// At most one of these is set.
	dump      *rules.Dump
	objects   *objects.Batch
	firewalld *Firewalld
	ufw       *UFW
	cilium    *cilium.Agent
	attempts  []Attempt
	// withNames is a listing that may give hosts by name. It is read once the Nodes are known.
	withNames *rules.Listing
	// failure is why a command of a block gave no listing.
	failure string

	// node is whose state it is. It is set once all files have been read.
	node resolution
	// dropped says that it is not used after all, and that a note says why.
	dropped bool
}

// isOfNode reports whether the part is, or should have been, the state of a node or pod.
func (p *part) isOfNode() bool { return p.objects == nil && p.attempts == nil }

// isUnreadable reports whether the part has nothing but problems. It is no reason to add a node.
func (p *part) isUnreadable() bool { return p.kind == "" && p.failure == "" }

func (c *content) add(p *part, kind string) {
	p.in = c
	p.kind = kind
	c.parts = append(c.parts, p)
}

// addUnreadable records that a listing, or a line that looks like part of one, could not be read.
func (c *content) addUnreadable(p *part, line int, cause string) {
	c.add(p, "")
	p.fail(line, cause)
}

func (p *part) fail(line int, cause string) {
	p.kind = ""
	p.problems = append(p.problems, packet.Problem{Source: p.in.at(line), Cause: cause})
	p.in.failed = map[string]string{p.in.place.base: cause}
}

func (c *content) readPiece(piece paste.Piece, o owner) {
	// The clones let go of the file's text.
	p := &part{
		line: piece.Line, file: c.place.base, owner: o, block: piece.Block,
		host:    strings.Clone(piece.Host),
		pod:     cmp.Or(c.place.pod, strings.Clone(piece.Pod)),
		caption: strings.Clone(piece.Caption),
	}
	if piece.Block != nil {
		p.file = fileOf(piece.Command)
	}
	p.isEmptyFile = piece.Text == "" && piece.Command == ""
	origin := objects.Origin{Source: c.at(piece.Line), Command: piece.Command, Fragment: piece.Fragment}
	command := cmp.Or(piece.Command, c.place.command)
	switch piece.Kind {
	case paste.YAML:
		c.addObjects("kubernetes-yaml", p.line, objects.ReadManifests(piece.Text, origin))
	case paste.Table:
		c.addObjects("kubectl-get", p.line, objects.ReadTable(piece.Text, origin))
	case paste.Description:
		c.addObjects("kubectl-describe", p.line, objects.ReadDescription(piece.Text, origin))
	case paste.Firewalld:
		c.readFirewalld(piece, p, command)
	case paste.UFW:
		c.readUFW(piece, p)
	case paste.Cilium:
		c.readCilium(piece, p, command)
	case paste.Attempt:
		c.readAttempt(piece, p)
	case paste.Failure:
		c.addFailure(p, piece.Command, piece.Text)
	case paste.HostState:
		c.readHostState(piece, p, command)
	case paste.JSON:
		if c.readToolJSON(piece, p, command) {
			return
		}
		if strings.Contains(piece.Text, `"kind"`) || strings.Contains(piece.Text, `"items"`) {
			c.addObjects("kubernetes-json", p.line, objects.ReadJSON(strings.NewReader(piece.Text), origin))
		}
	}
}

// readToolJSON reports whether JSON is from Cilium's agent or a host's tools, and reads it if so.
func (c *content) readToolJSON(piece paste.Piece, p *part, command string) bool {
	if jsonObjects.MatchString(headOf(piece.Text)) {
		return false
	}
	format, known := rules.Recognize(piece.Text, command)
	// nft's JSON is long, and to tell Cilium's takes a search of it all.
	isNFT := format == "nft-json" && strings.HasPrefix(piece.Text, "{")
	if !isNFT && c.readCilium(piece, p, command) {
		return true
	}
	if known {
		c.readHostState(piece, p, command)
	}
	return known
}

var shortenedAddress = regexp.MustCompile(`inet \S+ *\.\.\.`)

func (c *content) readHostState(piece paste.Piece, p *part, command string) {
	format, known := rules.Recognize(piece.Text, command)
	listing := rules.Listing{Source: c.at(piece.Line), Text: piece.Text, Command: command, Fragment: piece.Fragment}
	emptySection := piece.Block != nil && piece.Text == ""
	// Our own collector asks for numbers, and its files can be many and large.
	mayHaveNames := format == "route" || strings.HasPrefix(string(format), "ipvsadm")
	isOurs := c.place.found && c.place.expected
	switch {
	case c.place.settingsFile:
		c.skip(p.line, paste.ConfigurationText)
	case format == "ifconfig" && shortenedAddress.MatchString(piece.Text):
		c.skip(p.line, "this output of ifconfig is shortened before the netmask")
	case emptySection && !known, emptySection && format == "sysctl":
		p.failure = printedNothing
		c.add(p, "")
	case c.place.collected && !known:
	case mayHaveNames && !isOurs:
		p.withNames = &listing
		c.add(p, string(format))
	default:
		c.add(p, string(format))
		p.readDump(listing)
	}
}

// ownAddress matches an address of the host in the output of ip addr, ip route or ifconfig.
var ownAddress = regexp.MustCompile(`(?:\binet6? (?:addr: ?)?|\bsrc |"(?:local|prefsrc)": ?")([0-9a-f.:]{3,})`)

// maxOwnAddresses is how many of them are tried against the Nodes.
const maxOwnAddresses = 64

func (p *part) readDump(l rules.Listing) {
	dump, err := p.in.reader.Read(l)
	if err != nil {
		problem := packet.Problem{Source: l.Source, Cause: err.Error()}
		errors.As(err, &problem)
		p.fail(problem.Line, problem.Cause)
		return
	}
	p.dump = dump
	p.problems = dump.Problems
	p.warnsOfLegacy = p.block != nil && strings.Contains(l.Text, "tables-legacy tables present")
	showsAddresses := strings.HasPrefix(p.kind, "ip-addr") || strings.HasPrefix(p.kind, "ip-route") || p.kind == "ifconfig"
	if showsAddresses && p.in.place.node == "" {
		for _, m := range ownAddress.FindAllStringSubmatch(l.Text, maxOwnAddresses) {
			p.addresses = append(p.addresses, strings.Clone(m[1]))
		}
	}
}

// readListingsWithNames reads the listings that waited for the addresses of the Nodes.
func readListingsWithNames(parts []*part, o *Objects) {
	var addrs map[string]netip.Addr
	for _, p := range parts {
		if p.withNames == nil {
			continue
		}
		if addrs == nil {
			addrs = addressesByName(o.Nodes)
		}
		p.withNames.HostNames = &rules.HostNames{Addrs: addrs}
		p.readDump(*p.withNames)
		p.withNames = nil
	}
}

func (c *content) addObjects(kind string, line int, batch *objects.Batch) {
	c.problems = append(c.problems, batch.Problems...)
	if batch.Usable() {
		c.add(&part{line: line, objects: batch}, kind)
	} else if batch.Ignored > 0 && !c.place.found {
		c.skip(line, "none of the whole objects here is of a kind that affects traffic")
	}
}

// readCilium reports whether a piece is the output of Cilium's agent, and reads it if so.
func (c *content) readCilium(piece paste.Piece, p *part, command string) bool {
	format, ok := cilium.Recognize(piece.Text, command)
	if !ok {
		return false
	}
	output := cilium.Output{Source: c.at(piece.Line), Text: piece.Text, Fragment: piece.Fragment}
	// A collector saves whole outputs. Elsewhere, only what follows an output shows that it has ended.
	output.EndUnmarked = !c.place.collected && piece.Line-1+countLines(piece.Text) >= c.lines
	p.cilium, p.problems = cilium.Read(format, output)
	if p.cilium != nil {
		for _, addr := range p.cilium.OwnAddresses() {
			p.addresses = append(p.addresses, addr.String())
		}
		c.add(p, string(format))
	} else if p.problems != nil {
		c.add(p, "")
	}
	return true
}
