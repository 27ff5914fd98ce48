package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// owner is what the input says of the node that a part is from. Parts with
// equal owners are from one node.
type owner struct {
	// name is from the user, the layout or a prompt.
	name string
	// hint is from a file's name, a pod's or a caption, so it may mean something else.
	hint string
	// captioned says that hint is from a caption.
	captioned bool
	// folder tells hosts apart when there is neither.
	folder string
}

func (p place) owner() owner {
	switch {
	case p.node != "":
		return owner{name: p.node}
	case p.stem != "":
		return owner{hint: p.stem}
	}
	return owner{folder: p.folder}
}

// assignParts says of each part whose state it is. Those of pods go to PodSockets.
func (s *Snapshot) assignParts(parts []*part, names *namer, pods podIndex) {
	var ofNodes []*part
	for _, p := range parts {
		if !p.isOfNode() {
			continue
		}
		pod := pods.ownerOf(p, names)
		if pod == "" {
			ofNodes = append(ofNodes, p)
			names.addAddresses(p)
		} else if !p.isUnreadable() && !s.addSockets(pod, p) {
			p.drop("of a pod's own network, only a whole list of listening sockets is used")
		}
	}
	for _, p := range ofNodes {
		p.node = names.resolve(p.owner, p.caption)
	}
	if node := s.onlyNode(ofNodes, names); node != "" {
		s.giveUnnamedTo(node, ofNodes, names)
	} else if s.showsEveryNode(ofNodes) {
		for _, p := range ofNodes {
			if p.node.unnamed {
				p.drop("this does not say which node it is from, and the input has the rules of every node by name")
			}
		}
	}
}

// showsEveryNode reports whether each of the cluster's Nodes has run a report's next step, and shown all of its iptables rules.
func (s *Snapshot) showsEveryNode(parts []*part) bool {
	partsOf := map[string][]*part{}
	for _, p := range parts {
		partsOf[p.node.name] = append(partsOf[p.node.name], p)
	}
	for _, node := range s.Objects.Nodes {
		if own := partsOf[node.Name]; lastWholeBlock(own) < 0 || !showsBothBackends(own) {
			return false
		}
	}
	return s.Objects.Listed["Node"] && len(s.Objects.Nodes) > 0
}

// onlyNode returns the node that a dump with no name must be from, or "". That is
// the cluster's only Node. If the input names no node but that of a block, it is that one.
func (s *Snapshot) onlyNode(parts []*part, names *namer) string {
	if s.Objects.Listed["Node"] && len(s.Objects.Nodes) == 1 {
		return s.Objects.Nodes[0].Name
	}
	if i := lastWholeBlock(parts); i >= 0 && len(names.known) == 1 {
		return parts[i].node.name
	}
	return ""
}

// giveUnnamedTo gives a node the parts that have only a made-up name.
func (s *Snapshot) giveUnnamedTo(node string, parts []*part, names *namer) {
	hasOwn := slices.ContainsFunc(parts, func(p *part) bool { return p.node.name == node })
	hasAddress := addressesByName(s.Objects.Nodes)[node].IsValid()
	var files []string
	for _, p := range parts {
		if !p.node.unnamed || p.owner.captioned {
			continue
		}
		// Had one of these addresses been the node's, the part would have its name.
		if hasOwn && hasAddress && len(names.addresses[p.owner]) > 0 {
			p.drop(fmt.Sprintf("this is from a host that has none of the addresses of %s, the only node", node))
			continue
		}
		p.node = resolution{name: node, matched: true}
		if !slices.Contains(files, p.in.name) {
			files = append(files, p.in.name)
		}
	}
	for _, file := range files {
		s.Notes = append(s.Notes, fmt.Sprintf("%s: what does not name its node is taken to be from %s, the only node", file, node))
	}
}

// addNodes makes a Node of the parts and files that have one name.
func (s *Snapshot) addNodes(contents []*content, parts []*part, names *namer) {
	nodes := map[string]*Node{}
	nodeOf := func(r resolution) *Node {
		if nodes[r.name] == nil {
			nodes[r.name] = &Node{Name: r.name, Unnamed: r.unnamed, Failed: map[string]string{}}
		}
		return nodes[r.name]
	}
	for _, c := range contents {
		if c.place.node == "" || (len(c.failed) == 0 && c.boot == nil) {
			continue
		}
		node := nodeOf(names.resolve(c.place.owner(), ""))
		maps.Copy(node.Failed, c.failed)
		node.addBoot(c)
	}
	partsOf := map[string][]*part{}
	for _, p := range parts {
		if p.node.name == "" || p.dropped {
			continue
		}
		partsOf[p.node.name] = append(partsOf[p.node.name], p)
		if !p.isUnreadable() {
			nodeOf(p.node)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		nodes[name].fill(partsOf[name])
		s.Nodes = append(s.Nodes, nodes[name])
	}
}

func (n *Node) addBoot(c *content) {
	if c.boot == nil {
		return
	}
	if n.Boot == nil {
		n.Boot = map[string]string{}
	}
	n.Boot[c.place.bootPath] = *c.boot
}

// fill takes the node's parts, which are in input order.
func (n *Node) fill(parts []*part) {
	supersede(parts)
	for _, p := range parts {
		// A shell's redirection leaves an empty file behind when its command fails.
		if why, failed := n.Failed[p.file]; failed && p.isEmptyFile && !p.dropped {
			p.drop("its command failed: " + why)
		}
	}
	parts = slices.DeleteFunc(parts, func(p *part) bool { return p.dropped })
	slices.SortStableFunc(parts, func(a, b *part) int { return cmp.Compare(a.rank(), b.rank()) })
	for _, p := range parts {
		switch {
		case p.dump != nil:
			n.Dumps = append(n.Dumps, p.dump)
			if p.block != nil {
				delete(n.Failed, p.file) // a stand-in has listed what a missing program could not
			}
		case p.firewalld != nil:
			n.Firewalld = n.Firewalld.with(p.firewalld)
		case p.ufw != nil:
			n.UFW = p.ufw
		case p.cilium != nil:
			n.Cilium = n.Cilium.With(p.cilium)
		case p.failure != "":
			n.addFailure(p)
		}
	}
	n.RanNextStep = lastWholeBlock(parts) >= 0
	// Without nft, nothing says that there are no other nftables rules.
	n.Whole = showsBothBackends(parts) && !slices.Contains(n.NotInstalled, fileOf("nft"))
}

// rank orders a node's dumps, of which the later wins. The order of a folder's
// files means nothing, so there iptables -L, which shows least, comes first.
func (p *part) rank() int {
	if p.in.place.found && strings.HasPrefix(p.kind, "iptables-L") {
		return 2 * p.in.input
	}
	return 2*p.in.input + 1
}

// addInputs lists the parts that are used.
func (s *Snapshot) addInputs(parts []*part) {
	inputOf := map[*rules.Dump]int{}
	for _, p := range parts {
		if p.dropped || p.kind == "" {
			continue
		}
		input := report.Input{File: p.in.name, Kind: p.kind, Node: p.node.name}
		if len(p.in.parts) > 1 || p.line > 1 {
			input.Line = p.line
		}
		if p.dump != nil {
			input.Rules = p.dump.Rules
			input.OpaqueRules = p.dump.OpaqueRules
			inputOf[p.dump] = len(s.Inputs)
		}
		s.Inputs = append(s.Inputs, input)
	}
	for _, node := range s.Nodes {
		repeated, opaque := rules.Repeats(node.Dumps)
		for i, dump := range node.Dumps {
			input := &s.Inputs[inputOf[dump]]
			input.RepeatedRules = repeated[i]
			input.RepeatedOpaqueRules = opaque[i]
		}
	}
}

// HasNFTRuleset reports whether any of the node's dumps is nft's.
func (n *Node) HasNFTRuleset() bool {
	return slices.ContainsFunc(n.Dumps, func(d *rules.Dump) bool { return strings.HasPrefix(string(d.Format), "nft") })
}
