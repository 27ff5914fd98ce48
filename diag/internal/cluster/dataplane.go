package cluster

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cilium"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Dataplane is something other than netfilter that decides a node's traffic.
type Dataplane struct {
	*platform.Dataplane
	// Plugin is the component that it belongs to.
	Plugin *platform.Component
	// Sign says how it was detected, and Source where.
	Sign   string
	Source packet.Source
	// Agent is its pod on the node, if that is known.
	Agent *Pod
	// BesideProxy says that it is known to leave node ports to kube-proxy's rules.
	BesideProxy bool
}

// detectDataplane returns nil for a node whose packets netfilter handles.
func (c *Cluster) detectDataplane(n *Node, s *NodeState) *Dataplane {
	if n.Object != nil && platform.IsWindows(n.Object) {
		windows := platform.Windows
		return &Dataplane{Dataplane: windows.Dataplane, Plugin: windows, Sign: "the Node runs Windows", Source: c.Objects.Sources[n.Object]}
	}
	for _, plugin := range platform.PodNetworks {
		if plugin.Dataplane == nil {
			continue
		}
		d := &Dataplane{Dataplane: plugin.Dataplane, Plugin: plugin, Agent: c.Agent(n, plugin)}
		d.Sign, d.Source = c.findSign(d, n, s)
		if d.Sign != "" {
			d.BesideProxy = c.leavesNodePortsToProxy(d, n)
			return d
		}
	}
	return nil
}

// findSign says what shows that a data plane is in use on a node, or returns "".
func (c *Cluster) findSign(d *Dataplane, n *Node, s *NodeState) (string, packet.Source) {
	if l := s.Own.Link(d.Link); l != nil {
		return "it has the link " + l.Name, l.Source
	}
	if d.Agent != nil && (!d.Optional || c.lacksNetfilterMode(d.Plugin, s)) {
		return "it runs " + d.Agent.String(), c.Objects.Sources[d.Agent.Object]
	}
	if d.Plugin == platform.Cilium && n.Cilium() != nil {
		return "the input has its agent's output", packet.Source{}
	}
	// Chains outlive the plugin. They count only if they hold rules, and only if its link or pod may be unseen.
	knownAbsent := s.Own.Shows(false).Addresses && c.Objects.Listed["Pod"]
	if len(d.Chains) == 0 || knownAbsent {
		return "", packet.Source{}
	}
	for _, chain := range s.Own.Chains(func(p packet.Place) bool { return slices.Contains(d.Chains, p.Chain) }) {
		if len(chain.Rules()) > 0 {
			return "it has " + d.Plugin.Name + "'s chains", chain.Policy.Source
		}
	}
	return "", packet.Source{}
}

// lacksNetfilterMode reports whether a plugin with two modes is known not to run in
// its netfilter mode, which needs kube-proxy and writes chains for each pod.
func (c *Cluster) lacksNetfilterMode(plugin *platform.Component, s *NodeState) bool {
	hasNoRules := s.Own.Shows(false).AllBackends && !s.hasAnyProxyRules()
	return hasNoRules && c.LacksKubeProxy() && !plugin.HasPolicyRules(s.Own)
}

// LacksKubeProxy reports whether the pods and the distribution show that no kube-proxy runs.
func (m *Model) LacksKubeProxy() bool {
	return m.Lists("Pod", metav1.NamespaceSystem) && len(m.AgentObjects(platform.KubeProxy)) == 0 && !m.EmbedsProxy()
}

// leavesNodePortsToProxy goes by the agent's own status. Its ConfigMap is only
// second best, because an agent reads that when it starts.
func (c *Cluster) leavesNodePortsToProxy(d *Dataplane, n *Node) bool {
	if agent := n.Cilium(); agent != nil && agent.Status != nil && agent.Status.NodePort != cilium.NotShown {
		return agent.Status.NodePort == cilium.Disabled
	}
	for _, setting := range d.ReplacesProxy {
		if on, shown := setting.In(c.Objects.ConfigMaps); on || !shown {
			return false
		}
	}
	return len(d.ReplacesProxy) > 0
}

// Cilium returns what Cilium's agent has printed of the node, or nil.
func (n *Node) Cilium() *cilium.Agent {
	if n.Saved == nil {
		return nil
	}
	return n.Saved.Cilium
}
