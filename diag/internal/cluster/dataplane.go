package cluster

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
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

// detectDataplane returns nil for a node whose packets netfilter handles.
func (c *Cluster) detectDataplane(n *Node, s *NodeState) *Dataplane {
	h := s.Own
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
		if found.Agent != nil && (!known.Optional || c.lacksKubeProxy(s)) {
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
func (c *Cluster) lacksKubeProxy(s *NodeState) bool {
	hasNoRules := s.Own.Shows(false).AllBackends && !s.hasAnyProxyRules()
	return hasNoRules && c.Objects.Listed["Pod"] && c.Agent(nil, platform.KubeProxy) == nil
}
