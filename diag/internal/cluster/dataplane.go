package cluster

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Dataplane is something other than netfilter that decides a node's traffic.
type Dataplane struct {
	*platform.Dataplane
	// Sign says how it was detected, and Source where.
	Sign   string
	Source packet.Source
	// Agent is its pod on the node, if that is known.
	Agent *Pod
}

func (c *Cluster) detectDataplanes() {
	for _, n := range c.Nodes {
		n.Dataplane = c.detectDataplane(n, c.Host(n))
	}
}

// detectDataplane returns nil for a node whose packets netfilter handles.
func (c *Cluster) detectDataplane(n *Node, h *rules.Host) *Dataplane {
	if n.Object != nil && platform.IsWindows(n.Object) {
		return &Dataplane{Dataplane: platform.Windows.Dataplane, Sign: "the Node runs Windows", Source: c.Objects.Sources[n.Object]}
	}
	for _, plugin := range platform.PodNetworks {
		known := plugin.Dataplane
		if known == nil {
			continue
		}
		found := &Dataplane{Dataplane: known, Agent: c.Agent(n, plugin)}
		if l := h.Link(known.Link); l != nil {
			found.Sign, found.Source = "it has the link "+l.Name, l.Source
			return found
		}
		if found.Agent != nil && (!known.Optional || c.lacksKubeProxy(n, h)) {
			found.Sign, found.Source = "it runs "+found.Agent.String(), c.Objects.Sources[found.Agent.Object]
			return found
		}
		if len(known.Chains) == 0 {
			continue
		}
		if chains := h.Chains(func(p packet.Place) bool { return slices.Contains(known.Chains, p.Chain) }); len(chains) > 0 {
			found.Sign, found.Source = "it has "+plugin.Name+"'s chains", chains[0].Policy.Source
			return found
		}
	}
	return nil
}

// lacksKubeProxy reports whether a node is known to run no kube-proxy. Having no
// pod is not enough: k3s, for one, runs kube-proxy inside its own process.
func (c *Cluster) lacksKubeProxy(n *Node, h *rules.Host) bool {
	hasNoRules := h.Shows(false).AllBackends && !n.HasProxyRules(false) && !n.HasProxyRules(true)
	return hasNoRules && c.Objects.Listed["Pod"] && c.Agent(nil, platform.KubeProxy) == nil
}

// HasProxyRules reports whether the node's own rules serve any Service.
func (n *Node) HasProxyRules(ipv6 bool) bool {
	for m := range n.own.EachMapping(0) {
		if m.IPv6 == ipv6 && m.To.IsValid() && !m.Detached && platform.OwnerOfMapping(m) == platform.KubeProxy {
			return true
		}
	}
	return false
}
