package snapshot

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// owner is what the input says of the node that a part is from. Parts with
// equal owners are from one node.
type owner struct {
	// name is from the user, the layout or a prompt; hint, from a file name or
	// a caption, which may mean something else.
	name, hint string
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

// addNodes hands each part to its node or pod, and lists it as an input.
func (s *Snapshot) addNodes(contents []*content) {
	names := newNamer(&s.Objects, contents)
	nodes := map[string]*Node{}
	nodeOf := func(o owner) *Node {
		name, unnamed := names.resolve(o)
		if nodes[name] == nil {
			nodes[name] = &Node{Name: name, Unnamed: unnamed, Failed: map[string]string{}}
		}
		return nodes[name]
	}
	files := map[*Node][]string{}
	for _, c := range contents {
		for _, p := range c.parts {
			input := report.Input{File: c.name, Kind: p.kind}
			if len(c.parts) > 1 || p.line > 1 {
				input.Line = p.line
			}
			switch {
			case p.objects != nil:
			case p.pod != "":
				sockets, _ := p.dump.Sockets()
				s.PodSockets[p.pod] = sockets
			default:
				node := nodeOf(p.owner)
				node.add(p)
				input.Node = node.Name
				files[node] = append(files[node], c.place.base)
			}
			if p.dump != nil {
				input.Rules, input.OpaqueRules = p.dump.Rules, p.dump.OpaqueRules
			}
			s.Inputs = append(s.Inputs, input)
		}
		if len(c.failed) > 0 && c.place.node != "" {
			maps.Copy(nodeOf(c.place.owner()).Failed, c.failed)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		node.Whole = slices.Contains(files[node], "iptables-nft-save.txt") && slices.Contains(files[node], "iptables-legacy-save.txt")
		s.Nodes = append(s.Nodes, node)
	}
}

func (n *Node) add(p part) {
	switch {
	case p.dump != nil:
		n.Dumps = append(n.Dumps, p.dump)
	case p.firewalld != nil:
		n.Firewalld = n.Firewalld.with(p.firewalld)
	case p.ufw != nil:
		n.UFW = p.ufw
	}
}

// namer matches owners to the cluster's nodes.
type namer struct {
	// known has the names of Nodes, and of the nodes that pods run on.
	known map[string]bool
	// aliases gives the nodes that go by a short name, host name or address.
	aliases map[string][]string
	// hasNodes says that there are Node objects to match against.
	hasNodes bool
	// addresses are those that each owner's own dumps show it to have.
	addresses map[owner][]string
	resolved  map[owner]resolution
	madeUp    map[string]int
}

type resolution struct {
	name    string
	unnamed bool
}

func newNamer(o *Objects, contents []*content) *namer {
	n := &namer{
		known: map[string]bool{}, aliases: map[string][]string{}, hasNodes: len(o.Nodes) > 0,
		addresses: map[owner][]string{}, resolved: map[owner]resolution{}, madeUp: map[string]int{},
	}
	for _, node := range o.Nodes {
		n.learn(node.Name, node.Name, node.Labels["kubernetes.io/hostname"], path.Base(node.Spec.ProviderID))
		for _, a := range node.Status.Addresses {
			n.learn(node.Name, a.Address)
		}
	}
	for _, pod := range o.Pods {
		if name := pod.Spec.NodeName; name != "" && !n.known[name] {
			n.learn(name, name)
		}
	}
	for _, c := range contents {
		for _, p := range c.parts {
			n.addresses[p.owner] = append(n.addresses[p.owner], p.addresses...)
			if p.owner.name != "" && n.byName(p.owner.name) == "" {
				n.learn(p.owner.name)
			}
		}
	}
	return n
}

func (n *namer) learn(node string, aliases ...string) {
	n.known[node] = true
	for _, alias := range aliases {
		for _, alias := range []string{strings.ToLower(alias), shortName(alias)} {
			if alias != "" && alias != "." && !slices.Contains(n.aliases[alias], node) {
				n.aliases[alias] = append(n.aliases[alias], node)
			}
		}
	}
}

// shortName returns a host name without its domain, and an address as it is.
func shortName(name string) string {
	short, _, _ := strings.Cut(name, ".")
	if _, err := strconv.Atoi(short); err == nil {
		return name
	}
	return strings.ToLower(short)
}

func (n *namer) resolve(o owner) (name string, unnamed bool) {
	r, ok := n.resolved[o]
	if !ok {
		r = n.match(o)
		n.resolved[o] = r
	}
	return r.name, r.unnamed
}

func (n *namer) match(o owner) resolution {
	label := cmp.Or(o.name, o.hint, path.Base(o.folder))
	name := cmp.Or(n.byName(label), n.byAddress(n.addresses[o]))
	if name == "" && o.name == "" {
		name = n.byWords(label)
	}
	switch {
	case name != "":
		return resolution{name: name}
	case o.name != "" || o.hint != "":
		return resolution{label, o.name == "" && n.hasNodes}
	case label == "." || label == "/" || n.known[label]:
		label = "node"
	}
	if n.madeUp[label]++; n.madeUp[label] > 1 {
		label += "#" + strconv.Itoa(n.madeUp[label])
	}
	return resolution{label, true}
}

func (n *namer) byName(name string) string {
	if slices.Contains(n.aliases[strings.ToLower(name)], name) {
		return name
	}
	if nodes := n.aliases[strings.ToLower(name)]; len(nodes) > 0 {
		return only(nodes)
	}
	// Two full names with different domains are different hosts.
	if node := only(n.aliases[shortName(name)]); !strings.Contains(node, ".") {
		return node
	}
	return ""
}

func (n *namer) byAddress(addresses []string) string {
	var nodes []string
	for _, address := range addresses {
		nodes = append(nodes, n.aliases[address]...)
	}
	return only(nodes)
}

// byWords finds the node that a run of a label's words names, preferring the
// longest: worker-1 in "sosreport-worker-1-2024-05-01". Failing that, it takes
// the label for the end of a name: "232" for kube-node232.
func (n *namer) byWords(label string) string {
	words := word.FindAllStringIndex(label, 16)
	for length := len(words); length > 0; length-- {
		var nodes []string
		for i := range len(words) - length + 1 {
			run := label[words[i][0]:words[i+length-1][1]]
			if nodes = append(nodes, n.aliases[strings.ToLower(run)]...); n.known[run] {
				nodes = append(nodes, run)
			}
		}
		if len(nodes) > 0 {
			return only(nodes)
		}
	}
	var nodes []string
	for node := range n.known {
		rest, ok := strings.CutSuffix(shortName(node), strings.ToLower(label))
		if ok && rest != "" && (strings.HasSuffix(rest, "-") || isDigit(label[0]) && !isDigit(rest[len(rest)-1])) {
			nodes = append(nodes, node)
		}
	}
	return only(nodes)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// only returns the one name in a list, however often it is there, or nothing.
func only(names []string) string {
	if len(names) == 0 || slices.ContainsFunc(names, func(s string) bool { return s != names[0] }) {
		return ""
	}
	return names[0]
}
