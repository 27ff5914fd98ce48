package collect

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// node is one to read.
type node struct {
	name string
	// object is nil if Nodes could not be listed.
	object *corev1.Node
	// agents are its pods in which the node's rules can be read, the best first.
	agents []*corev1.Pod
}

// isAgent reports whether a node's rules can be read by exec in the pod.
func isAgent(pod *corev1.Pod) bool {
	running := pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && len(pod.Spec.Containers) > 0
	return running && pod.Spec.HostNetwork && platform.AgentRank(pod.Name) >= 0
}

// agentContainer returns the container that is named like its pod, or the first.
func agentContainer(pod *corev1.Pod) string {
	for _, container := range pod.Spec.Containers {
		if strings.HasPrefix(pod.Name, container.Name) {
			return container.Name
		}
	}
	return pod.Spec.Containers[0].Name
}

// knownNodes returns the cluster's nodes by name. If Nodes could not be listed, they are those that pods run on.
func (c *collection) knownNodes() map[string]*node {
	known := map[string]*node{}
	for _, object := range c.earlier.Nodes {
		known[object.Name] = &node{name: object.Name, object: object}
	}
	for _, pod := range c.earlier.Pods {
		name := pod.Spec.NodeName
		if name != "" && known[name] == nil && len(c.earlier.Nodes) == 0 {
			known[name] = &node{name: name}
		}
		if n := known[name]; n != nil && isAgent(pod) {
			n.agents = append(n.agents, pod)
			slices.SortStableFunc(n.agents, func(a, b *corev1.Pod) int { return platform.AgentRank(a.Name) - platform.AgentRank(b.Name) })
		}
	}
	return known
}

// addSelectedNodes adds to Options.Nodes those that Options.NodeSelector matches.
func (c *collection) addSelectedNodes() error {
	selected, err := objects.SelectNodes(c.earlier.Nodes, c.NodeSelector)
	c.Nodes = slices.Concat(c.Nodes, selected)
	return err
}

// chooseNodes returns the nodes to read, sorted by name.
func (c *collection) chooseNodes() ([]*node, error) {
	if c.APIOnly {
		return nil, nil
	}
	known := c.knownNodes()
	for _, name := range c.Nodes {
		if known[name] != nil {
			continue
		}
		if len(c.earlier.Nodes) > 0 {
			return nil, fmt.Errorf("the cluster has no node %q; it has %s", name, english.List(slices.Sorted(maps.Keys(known)), 5))
		}
		known[name] = &node{name: name}
	}
	names := slices.Sorted(maps.Keys(known))
	needed := c.backendNodes()
	var nodes []*node
	for _, name := range names {
		if len(c.Nodes) == 0 || slices.Contains(c.Nodes, name) || needed[name] {
			nodes = append(nodes, known[name])
		}
	}
	return nodes, checkNodeNames(names...)
}

// addresses returns the node's addresses, those for outsiders first.
func (n *node) addresses() (addresses []string) {
	if n.object == nil {
		return nil
	}
	for _, kind := range []corev1.NodeAddressType{corev1.NodeExternalIP, corev1.NodeInternalIP} {
		for _, a := range n.object.Status.Addresses {
			if a.Type == kind && !slices.Contains(addresses, a.Address) {
				addresses = append(addresses, a.Address)
			}
		}
	}
	return addresses
}

// whyUnreadable fails for a node that the way cannot read, so that no time is lost trying.
func (n *node) whyUnreadable(via Way) error {
	switch {
	case n.object == nil:
	case platform.IsWindows(n.object):
		return errors.New("it runs Windows")
	case platform.IsVirtual(n.object):
		return errors.New("it is virtual")
	case via != SSH && readyIs(n.object, corev1.ConditionUnknown):
		return fmt.Errorf("%w: its kubelet has stopped reporting; --via ssh needs none", host.ErrNoAnswer)
	}
	return nil
}

func readyIs(n *corev1.Node, status corev1.ConditionStatus) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == status
	})
}

// someAddress returns the address of one of the chosen nodes, with a port. The route to it gives OwnAddress.
func (c *collection) someAddress() string {
	for _, object := range c.earlier.Nodes {
		addresses := (&node{object: object}).addresses()
		chosen := len(c.Nodes) == 0 || slices.Contains(c.Nodes, object.Name)
		if chosen && len(addresses) > 0 {
			return net.JoinHostPort(addresses[0], "443")
		}
	}
	return ""
}
