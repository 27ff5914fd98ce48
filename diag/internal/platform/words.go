package platform

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// This file tells the collector what it must keep, so that a saved or masked
// bundle gives the same findings as the cluster.

// NodeAnnotations returns the annotations of a Node that the analysis reads.
func NodeAnnotations() (keys []string) {
	for _, c := range All {
		keys = append(keys, c.NodeAnnotations...)
		for _, tunnel := range c.Tunnels {
			keys = append(keys, tunnel.Annotation)
		}
	}
	return sortedSet(keys)
}

// ServiceAnnotations returns the annotations of a Service that the analysis reads.
func ServiceAnnotations() (keys []string) {
	for _, c := range LoadBalancers {
		keys = append(keys, c.LoadBalancer.Annotations...)
	}
	for _, c := range PodNetworks {
		if c.Dataplane != nil {
			keys = append(keys, c.Dataplane.Exemptions...)
		}
	}
	return sortedSet(keys)
}

// PodAnnotations returns the annotations of a pod that the analysis reads.
func PodAnnotations() []string { return []string{corev1.MirrorPodAnnotationKey} }

// ContainerFlags returns the flags of containers that the analysis reads.
func ContainerFlags() (names []string) {
	for _, c := range All {
		for _, flag := range c.flags() {
			names = append(names, flag.Name)
		}
	}
	return sortedSet(names)
}

func (c *Component) flags() (flags []*Flag) {
	if c.PolicyFlag != nil {
		flags = append(flags, c.PolicyFlag)
	}
	if c.LoadBalancer != nil && c.LoadBalancer.IgnoreExclusion != nil {
		flags = append(flags, c.LoadBalancer.IgnoreExclusion)
	}
	return flags
}

// ConfigMapKeys returns, by the name of a ConfigMap in kube-system, the keys that the analysis reads.
func ConfigMapKeys() map[string][]string {
	keys := map[string][]string{}
	for _, c := range All {
		for _, setting := range c.settings() {
			keys[setting.ConfigMap] = append(keys[setting.ConfigMap], setting.Key)
		}
	}
	return keys
}

func (c *Component) settings() []Setting {
	if c.Dataplane == nil {
		return nil
	}
	return c.Dataplane.ReplacesProxy
}

// Words returns every name by which something is recognised.
func Words() []string {
	words := slices.Concat(
		virtualTaints, leavingTaints, joiningTaints, ForwardChains, proxyPrograms, proxyWords, writerWords,
		PortmapChainsNFT, []string{corev1.LabelNodeExcludeBalancers, StrictForwardPortsChain, IPVSNodePortChain, etcdLabel},
		appLabels, controllersHelpers, dnsServices, controlPlaneLabels, ServiceAnnotations(), PodAnnotations(),
		[]string{calicoTable, CalicoComment, NodeLocalDNSUpstream, debugPod, serviceLBPod, serviceLBName, serviceLBNamespace},
	)
	for key, value := range virtualLabels {
		words = append(words, key, value)
	}
	for _, c := range All {
		words = append(words, c.words()...)
	}
	return sortedSet(append(words, NodeAnnotations()...))
}

func (c *Component) words() []string {
	words := slices.Concat(c.Agents, c.NotAgents, c.Tables, c.Chains, c.PolicyTables, c.PolicyChains,
		c.Nodes.Names, c.Nodes.ProviderIDs, c.Nodes.Labels, c.Nodes.Versions, c.Nodes.OSImages, c.RoutesByMark, c.Sidecars)
	words = append(words, c.Namespace, c.Chart)
	for _, l := range c.Links {
		words = append(words, l.Prefix)
	}
	for _, tunnel := range c.Tunnels {
		words = append(words, tunnel.Link, tunnel.Value)
	}
	for key, value := range c.SocketlessPods {
		words = append(words, key, value)
	}
	for _, setting := range c.settings() {
		words = append(words, setting.ConfigMap, setting.Key, setting.Field)
	}
	for _, flag := range c.flags() {
		words = append(words, flag.Container, flag.Name)
	}
	if balancer := c.LoadBalancer; balancer != nil {
		words = append(words, balancer.Class)
	}
	if ingress := c.Ingress; ingress != nil {
		words = slices.Concat(words, ingress.Apps, ingress.ParentLabels[:], []string{ingress.Class, ingress.Controller})
	}
	if d := c.Dataplane; d != nil {
		words = slices.Concat(words, d.Chains, d.Tunnels, d.Encrypts, []string{d.Link})
	}
	return words
}

func sortedSet(words []string) []string {
	slices.Sort(words)
	return slices.DeleteFunc(slices.Compact(words), func(word string) bool { return word == "" })
}
