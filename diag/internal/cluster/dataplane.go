package cluster

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Dataplane is something other than netfilter that decides a node's traffic.
type Dataplane struct {
	Name string
	// Sign is what gives it away.
	Sign   string
	Source packet.Source
	// Command shows its view of Services, when run in Agent or on the node.
	Command []string
	Agent   *Pod
}

// dataplanes has, for each, the link and the prefixes of pod names that give it away.
var dataplanes = []struct {
	name, link      string
	agents, command []string
}{
	{cilium, "cilium_host", []string{"cilium-", "anetd-"}, []string{"cilium-dbg", "service", "list"}},
	{calicoBPF, "bpfin.cali", []string{"calico-node"}, []string{"calico-node", "-bpf", "nat", "dump"}},
	{"OVN-Kubernetes (Open vSwitch)", "ovn-k8s-mp0", []string{"ovnkube-node"}, []string{"ovn-nbctl", "lb-list"}},
	{"Kube-OVN (Open vSwitch)", "ovn0", []string{"kube-ovn-cni", "ovs-ovn"}, []string{"ovs-vsctl", "show"}},
	{"Antrea (Open vSwitch)", "antrea-gw0", []string{"antrea-agent"}, []string{"antctl", "get", "ovsflows"}},
}

const (
	cilium    = "Cilium (eBPF)"
	calicoBPF = "Calico (eBPF)"
)

func (c *Cluster) detectDataplanes() {
	withoutKubeProxy := c.Objects.Listed["Pod"] && c.RunsPod(nil, "kube-proxy") == nil
	for _, n := range c.Nodes {
		if n.Object != nil && (n.Object.Labels[corev1.LabelOSStable] == "windows" || n.Object.Status.NodeInfo.OperatingSystem == "windows") {
			n.Dataplane = &Dataplane{Name: "Windows", Sign: "the Node runs Windows", Source: c.Objects.Sources[n.Object],
				Command: []string{"hnsdiag", "list", "loadbalancers"}}
			continue
		}
		h := c.Host(n)
		for _, known := range dataplanes {
			found := &Dataplane{Name: known.name, Command: known.command, Agent: c.RunsPod(n, known.agents...)}
			switch {
			case h.Link(known.link) != nil:
				found.Sign, found.Source = "it has the link "+known.link, h.Link(known.link).Source
			case found.Agent != nil && (known.name != calicoBPF || withoutKubeProxy && lacksProxyRules(n, h)):
				found.Sign, found.Source = "it runs "+found.Agent.String(), c.Objects.Sources[found.Agent.Object]
			case known.name == cilium && len(h.Chains(isCiliumChain)) > 0:
				found.Sign, found.Source = "it has Cilium's chains", h.Chains(isCiliumChain)[0].Policy.Source
			default:
				continue
			}
			n.Dataplane = found
			break
		}
	}
}

func isCiliumChain(p packet.Place) bool {
	return p.Chain == "CILIUM_INPUT" || p.Chain == "CILIUM_PRE_nat"
}

// lacksProxyRules tells Calico's eBPF mode from a distribution such as k3s,
// which runs kube-proxy without a pod.
func lacksProxyRules(n *Node, h *rules.Host) bool {
	return h.Shows(false).AllBackends && !n.HasProxyRules(false) && !n.HasProxyRules(true)
}

// HasProxyRules reports whether the node's own rules serve any Service.
func (n *Node) HasProxyRules(ipv6 bool) bool {
	for m := range n.own.EachMapping(0) {
		if m.IPv6 == ipv6 && m.To.IsValid() && !m.Detached && platform.OfMapping(m) == platform.KubeProxy {
			return true
		}
	}
	return false
}
