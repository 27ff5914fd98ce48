package platform

import "slices"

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

// Words returns every name by which something is recognised.
func Words() []string {
	words := slices.Concat(
		virtualTaints, leavingTaints, joiningTaints, ForwardChains, proxyPrograms, proxyWords,
		[]string{calicoTable, CalicoComment, debugPod, serviceLBName, serviceLBNamespace},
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
		c.Nodes.Names, c.Nodes.ProviderIDs, c.Nodes.Labels)
	for _, l := range c.Links {
		words = append(words, l.Prefix)
	}
	for _, tunnel := range c.Tunnels {
		words = append(words, tunnel.Link, tunnel.Value)
	}
	if d := c.Dataplane; d != nil {
		words = slices.Concat(words, d.Chains, []string{d.Link})
	}
	return words
}

func sortedSet(words []string) []string {
	slices.Sort(words)
	return slices.DeleteFunc(slices.Compact(words), func(word string) bool { return word == "" })
}
