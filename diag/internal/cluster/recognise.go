package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// This file tells which of the products in package platform the cluster is made of.

// nodesSampled is how many nodes' chains are searched. Searching all would be slow, and say no more.
const nodesSampled = 3

// recognise finds the distribution and the network plugins.
func (c *Cluster) recognise() {
	for _, n := range c.Nodes {
		if n.Object != nil && c.Distribution == nil {
			c.Distribution = platform.DistributionOf(n.Object)
		}
	}
	owners := platform.OwnersOfChains(c.sampleHosts()...)
	for _, plugin := range platform.PodNetworks {
		annotated := slices.ContainsFunc(plugin.NodeAnnotations, func(key string) bool { return c.nodeAnnotation(key) != "" })
		hasChains := len(plugin.Chains) > 0 && slices.Contains(owners, plugin)
		if annotated || c.Agent(nil, plugin) != nil || hasChains {
			c.PodNetworks = append(c.PodNetworks, plugin)
		}
	}
}

// sampleHosts returns the hosts of the first few nodes that have dumps.
func (c *Cluster) sampleHosts() (hosts []*rules.Host) {
	for _, n := range c.Nodes {
		if n.Saved != nil && len(hosts) < nodesSampled {
			hosts = append(hosts, c.State(n).Own)
		}
	}
	return hosts
}

// EmbedsProxy reports whether the distribution runs kube-proxy without a pod.
func (m *Model) EmbedsProxy() bool {
	return m.Distribution != nil && len(m.Distribution.ProxyUnits) > 0
}

// InCloud reports whether a cloud provider has registered any of the nodes.
func (m *Model) InCloud() bool {
	return slices.ContainsFunc(m.Nodes, func(n *Node) bool { return n.Object != nil && platform.InCloud(n.Object) })
}

// Platform says what was recognised, for reports.
func (c *Cluster) Platform() report.Platform {
	return report.Platform{
		Distribution: c.Distribution.String(),
		PodNetwork:   c.podNetworkName(),
		ProxyMode:    c.proxyMode(),
		PolicyEngine: c.PolicyEngine().String(),
		LoadBalancer: c.loadBalancerNames(),
	}
}

// podNetworkName prefers a plugin whose agent runs. Canal, for one, also shows the signs of Calico and flannel.
func (c *Cluster) podNetworkName() string {
	for _, plugin := range c.PodNetworks {
		if c.Agent(nil, plugin) != nil {
			return plugin.Name
		}
	}
	if len(c.PodNetworks) > 0 {
		return c.PodNetworks[0].Name
	}
	return ""
}

func (c *Cluster) proxyMode() string {
	for _, h := range c.sampleHosts() {
		for m := range h.EachMapping(0) {
			if mode := platform.ProxyModeOfMapping(m); mode != "" {
				return mode
			}
		}
	}
	return ""
}

// policyEngineInRules finds an engine that runs without a pod of its own, as in k3s.
func (c *Cluster) policyEngineInRules() *platform.Component {
	hosts := c.sampleHosts()
	for _, engine := range platform.All {
		if len(hosts) > 0 && engine.HasPolicyRules(hosts[0]) {
			return engine
		}
	}
	return nil
}

func (c *Cluster) loadBalancerNames() string {
	var names []string
	for _, s := range c.Services {
		name := s.LoadBalancer.String()
		if name == "" && s.Type == corev1.ServiceTypeLoadBalancer && c.InCloud() {
			name = "the cloud provider"
		}
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return english.List(names, len(names))
}
