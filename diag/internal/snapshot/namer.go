package snapshot

import (
	"cmp"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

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
	// hostnames are those that collectors wrote down, by their root folders.
	hostnames map[string]string
	resolved  map[owner]resolution
	// madeUp counts how often each made-up name has been given.
	madeUp map[string]int
}

// resolution is the node that an owner stands for.
type resolution struct {
	name string
	// unnamed says that the name is made up.
	unnamed bool
	// matched says that the name is also known from elsewhere.
	matched bool
}

func newNamer(o *Objects, contents []*content) *namer {
	n := &namer{
		known: map[string]bool{}, aliases: map[string][]string{}, hasNodes: len(o.Nodes) > 0,
		addresses: map[owner][]string{}, hostnames: map[string]string{},
		resolved: map[owner]resolution{}, madeUp: map[string]int{},
	}
	for _, node := range o.Nodes {
		n.learn(node.Name, node.Name, node.Labels[corev1.LabelHostname], path.Base(node.Spec.ProviderID))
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
		if c.hostname != "" {
			n.hostnames[c.place.folder] = c.hostname
		}
		for _, p := range c.parts {
			if p.owner.name != "" && p.isOfNode() && !p.isUnreadable() && n.byName(p.owner.name) == "" {
				n.learn(p.owner.name)
			}
		}
	}
	return n
}

// addAddresses notes the addresses that a part shows its owner to have.
func (n *namer) addAddresses(p *part) {
	n.addresses[p.owner] = append(n.addresses[p.owner], p.addresses...)
}

func (n *namer) learn(node string, aliases ...string) {
	n.known[node] = true
	for _, given := range aliases {
		for _, alias := range []string{strings.ToLower(given), shortName(given)} {
			if alias != "" && alias != "." && !slices.Contains(n.aliases[alias], node) {
				n.aliases[alias] = append(n.aliases[alias], node)
			}
		}
	}
}

// addressesByName gives the internal address of each Node, by its full and its short name.
func addressesByName(nodes []*corev1.Node) map[string]netip.Addr {
	addrs := map[string]netip.Addr{}
	for _, node := range nodes {
		addr := internalAddress(node)
		if !addr.IsValid() {
			continue
		}
		for _, name := range []string{node.Name, shortName(node.Name), node.Labels[corev1.LabelHostname]} {
			if name != "" {
				addrs[name] = addr
			}
		}
	}
	return addrs
}

func internalAddress(node *corev1.Node) netip.Addr {
	for _, a := range node.Status.Addresses {
		addr, err := netip.ParseAddr(a.Address)
		if err == nil && a.Type == corev1.NodeInternalIP {
			return addr
		}
	}
	return netip.Addr{}
}

// shortName returns a host name without its domain, and an address as it is.
func shortName(name string) string {
	short, _, _ := strings.Cut(name, ".")
	if _, err := strconv.Atoi(short); err == nil {
		return name
	}
	return strings.ToLower(short)
}

func (n *namer) resolve(o owner, caption string) resolution {
	r, ok := n.resolved[o]
	if !ok {
		r = n.match(o)
		n.resolved[o] = r
	}
	captionMayTell := o.captioned || !r.matched
	if o.name == "" && captionMayTell {
		if name := n.mentionedIn(caption); name != "" {
			return resolution{name: name, matched: true}
		}
	}
	return r
}

func (n *namer) match(o owner) resolution {
	label := cmp.Or(o.name, o.hint, n.hostnames[o.folder], path.Base(o.folder))
	name := cmp.Or(n.byName(label), n.byAddress(n.addresses[o]))
	if name == "" && o.name == "" {
		name = n.byWords(label)
	}
	switch {
	case name != "":
		return resolution{name: name, matched: true}
	case o.name != "" || n.hostnames[o.folder] != "":
		return resolution{name: label}
	case o.hint != "":
		if strings.Trim(label, digits) == "" {
			label = "node-" + label
		}
		// With no Nodes to go by, what has a number in it passes for a node's name.
		return resolution{name: label, unnamed: n.hasNodes || !strings.ContainsAny(label, digits)}
	case label == "." || label == "/":
		label = "node"
	}
	label = archiveName.ReplaceAllString(label, "")
	n.madeUp[label]++
	if n.madeUp[label] > 1 {
		label += "-" + strconv.Itoa(n.madeUp[label])
	}
	return resolution{name: label, unnamed: true}
}

var hostWord = regexp.MustCompile(`\w[\w.-]*\w`)

// mentionedIn returns the node that a caption names, if it names just one.
func (n *namer) mentionedIn(caption string) string {
	var nodes []string
	for _, w := range hostWord.FindAllString(caption, -1) {
		if node := n.byName(w); node != "" {
			nodes = append(nodes, node)
		} else if n.known[w] {
			nodes = append(nodes, w)
		}
	}
	return only(nodes)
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
// longest: worker-1 in "sosreport-worker-1-2024-05-01".
func (n *namer) byWords(label string) string {
	words := word.FindAllStringIndex(label, 16)
	for length := len(words); length > 0; length-- {
		var nodes []string
		for i := range len(words) - length + 1 {
			run := label[words[i][0]:words[i+length-1][1]]
			nodes = append(nodes, n.aliases[strings.ToLower(run)]...)
			if n.known[run] {
				nodes = append(nodes, run)
			}
		}
		if len(nodes) > 0 {
			return only(nodes)
		}
	}
	return n.byEnding(label)
}

// byEnding finds the node whose name ends with a label: kube-node232 for "232".
func (n *namer) byEnding(label string) string {
	var nodes []string
	for node := range n.known {
		rest, ok := strings.CutSuffix(shortName(node), strings.ToLower(label))
		if !ok || rest == "" || label == "" {
			continue
		}
		startsNumber := isDigit(label[0]) && !isDigit(rest[len(rest)-1])
		if startsNumber || strings.HasSuffix(rest, "-") {
			nodes = append(nodes, node)
		}
	}
	return only(nodes)
}

const digits = "0123456789"

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// only returns the one name in a list, however often it is there, or nothing.
func only(names []string) string {
	if len(names) == 0 || slices.ContainsFunc(names, func(s string) bool { return s != names[0] }) {
		return ""
	}
	return names[0]
}
