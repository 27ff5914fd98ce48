package snapshot

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// owner is what the input says of the node that a part is from. Parts with
// equal owners are from one node.
type owner struct {
	// name is from the user, the layout or a prompt; hint, from a file name or
	// a caption, which may mean something else.
	name, hint string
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

// addNodes hands each part to its node or pod, and lists it as an input.
func (s *Snapshot) addNodes(contents []*content) {
	names := newNamer(&s.Objects, contents)
	pods := podsByName(s.Objects.Pods)
	nodes := map[string]*Node{}
	nodeOf := func(r resolution) *Node {
		if nodes[r.name] == nil {
			nodes[r.name] = &Node{Name: r.name, Unnamed: r.unnamed, Failed: map[string]string{}}
		}
		return nodes[r.name]
	}
	nodeOfHost := map[string]string{}
	files := map[*Node][]string{}
	rank, inputOf := map[*rules.Dump]int{}, map[*rules.Dump]int{}
	for _, c := range contents {
		for _, p := range c.parts {
			input := report.Input{File: c.name, Kind: p.kind}
			if len(c.parts) > 1 || p.line > 1 {
				input.Line = p.line
			}
			if p.dump != nil {
				input.Rules, input.OpaqueRules = p.dump.Rules, p.dump.OpaqueRules
				rank[p.dump], inputOf[p.dump] = c.rank(p), len(s.Inputs)
			}
			switch pod := pods.ownerOf(&p, names); {
			case p.objects != nil, p.attempts != nil:
			case pod != "":
				if !s.addSockets(pod, p) {
					c.skip(p.line, "of a pod's own network, only a whole list of listening sockets is used")
					continue
				}
			default:
				node := nodeOf(names.resolve(p.owner, p.caption))
				node.add(p)
				input.Node = node.Name
				if p.host != "" {
					nodeOfHost[p.host] = node.Name
				}
				files[node] = append(files[node], c.place.base)
			}
			s.Inputs = append(s.Inputs, input)
		}
		if len(c.failed) > 0 && c.place.node != "" {
			maps.Copy(nodeOf(names.resolve(c.place.owner(), "")).Failed, c.failed)
		}
	}
	s.addAttempts(contents, names, pods, nodeOfHost)
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		node.Whole = slices.Contains(files[node], "iptables-nft-save.txt") && slices.Contains(files[node], "iptables-legacy-save.txt")
		slices.SortStableFunc(node.Dumps, func(a, b *rules.Dump) int { return cmp.Compare(rank[a], rank[b]) })
		s.Nodes = append(s.Nodes, node)
		repeated, opaque := rules.Repeats(node.Dumps)
		for i, d := range node.Dumps {
			s.Inputs[inputOf[d]].RepeatedRules, s.Inputs[inputOf[d]].RepeatedOpaqueRules = repeated[i], opaque[i]
		}
	}
}

// rank orders a node's dumps, of which the later wins. The order of a folder's
// files means nothing, so there iptables -L, which shows least, comes first.
func (c *content) rank(p part) int {
	if c.place.found && strings.HasPrefix(p.kind, "iptables-L") {
		return 2 * c.input
	}
	return 2*c.input + 1
}

func (s *Snapshot) addSockets(pod string, p part) bool {
	if p.dump == nil {
		return false
	}
	sockets, whole := p.dump.Sockets()
	if whole = whole || p.dump.ListsAllTCP() && !slices.ContainsFunc(s.Objects.Services, servesUDP); whole {
		s.PodSockets[pod] = sockets
	}
	return whole
}

// servesUDP leaves cluster DNS aside, which every cluster has.
func servesUDP(s *corev1.Service) bool {
	return s.Name != "kube-dns" && slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return p.Protocol == corev1.ProtocolUDP })
}

// podIndex has each pod under NAMESPACE/NAME and under /NAME.
type podIndex map[string]*corev1.Pod

func podsByName(pods []*corev1.Pod) podIndex {
	index := make(podIndex, 2*len(pods))
	for _, pod := range pods {
		index[pod.Namespace+"/"+pod.Name], index["/"+pod.Name] = pod, pod
	}
	return index
}

// solePodOf returns the pod that "kubectl exec deploy/NAME" ran in, if only one can be.
func (index podIndex) solePodOf(workload string) (sole *corev1.Pod) {
	if workload == "" {
		return nil
	}
	for name, pod := range index {
		if !strings.HasPrefix(name, workload+"-") {
			continue
		}
		if sole != nil {
			return nil
		}
		sole = pod
	}
	return sole
}

// find returns the pod that kubectl exec named, if the input has it.
func (index podIndex) find(name string) *corev1.Pod {
	if pod := index[name]; pod != nil {
		return pod
	}
	return index.solePodOf(name)
}

// onHostNetwork goes by a pod's name too, as kubectl's tables do not show hostNetwork.
func onHostNetwork(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && (pod.Spec.HostNetwork || platform.IsNodeAgent(pod.Name))
}

// addressOwner returns the owner whose addresses a part shows.
func (p *part) addressOwner() owner {
	if p.pod != "" && p.owner.name == "" {
		return owner{hint: path.Base(p.pod)}
	}
	return p.owner
}

// ownerOf returns the pod whose own network a part shows, if any. What was run
// in a pod on the host's network is handed to that pod's node.
func (index podIndex) ownerOf(p *part, names *namer) string {
	name := p.pod
	if host := p.owner.name; name == "" && index["/"+host] != nil && names.byName(host) == "" {
		name = "/" + host // a pod's prompt
	}
	pod := index.find(name)
	if pod != nil {
		name = pod.Namespace + "/" + pod.Name
	}
	switch {
	case name == "":
	case p.pod == name && name[0] != '/' && p.kind == "ss":
		return name
	case pod != nil && (onHostNetwork(pod) || p.cilium != nil && pod.Spec.NodeName != ""):
		p.owner = owner{name: pod.Spec.NodeName}
	case platform.IsNodeAgent(path.Base(name)), p.cilium != nil:
		p.owner = owner{hint: path.Base(name)}
	case pod != nil:
		return pod.Namespace + "/" + pod.Name
	case name[0] == '/':
		return corev1.NamespaceDefault + name
	default:
		return name
	}
	return ""
}

func (n *Node) add(p part) {
	switch {
	case p.dump != nil:
		n.Dumps = append(n.Dumps, p.dump)
	case p.firewalld != nil:
		n.Firewalld = n.Firewalld.with(p.firewalld)
	case p.ufw != nil:
		n.UFW = p.ufw
	case p.cilium != nil:
		n.Cilium = n.Cilium.With(p.cilium)
	}
}
