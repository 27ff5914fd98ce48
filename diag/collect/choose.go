package collect

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// node is one to read.
type node struct {
	name string
	// object is nil if Nodes could not be listed.
	object *corev1.Node
	// agents are its pods in which the node's rules can be read, the best first.
	agents []*corev1.Pod
}

// agentNames start the names of pods that manage a node's network. kube-proxy
// is first: its tools wrote the rules, so they can read them.
var agentNames = []string{"kube-proxy", "kube-router", "calico-node", "canal", "rke2-canal", "kube-flannel", "cilium", "anetd",
	"weave-net", "antrea-agent", "kindnet", "aws-node"}

func agentRank(pod *corev1.Pod) int {
	if !pod.Spec.HostNetwork || pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil || len(pod.Spec.Containers) == 0 ||
		strings.Contains(pod.Name, "-operator") || strings.Contains(pod.Name, "-envoy") || strings.Contains(pod.Name, "-termination") {
		return -1
	}
	return slices.IndexFunc(agentNames, func(name string) bool { return strings.HasPrefix(pod.Name, name+"-") })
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

func (c *collection) chooseNodes() ([]*node, error) {
	if c.APIOnly {
		return nil, nil
	}
	known := map[string]*node{}
	add := func(name string) *node {
		if known[name] == nil {
			known[name] = &node{name: name}
		}
		return known[name]
	}
	for _, object := range c.earlier.Nodes {
		add(object.Name).object = object
	}
	listed := len(known) > 0
	for _, pod := range c.earlier.Pods {
		if name := pod.Spec.NodeName; name != "" && (!listed || known[name] != nil) {
			if n := add(name); agentRank(pod) >= 0 {
				n.agents = append(n.agents, pod)
				slices.SortStableFunc(n.agents, func(a, b *corev1.Pod) int { return agentRank(a) - agentRank(b) })
			}
		}
	}
	for _, name := range c.Nodes {
		if listed && known[name] == nil {
			return nil, fmt.Errorf("the cluster has no node %q; it has %s", name, english.List(slices.Sorted(maps.Keys(known)), 5))
		}
		add(name)
	}
	needed := c.backendNodes()
	var nodes []*node
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if len(c.Nodes) == 0 || slices.Contains(c.Nodes, name) || needed[name] {
			nodes = append(nodes, known[name])
		}
	}
	return nodes, checkNodeNames(slices.Collect(maps.Keys(known))...)
}

// backendNodes returns the nodes at which the connections in question end, or
// start from a pod.
func (c *collection) backendNodes() map[string]bool {
	wanted := map[string]bool{}
	for _, ingress := range c.earlier.Ingresses {
		for _, backend := range objects.BackendsOf(ingress) {
			wanted[ingress.Namespace+"/"+backend] = len(c.Services) == 0
		}
	}
	for _, s := range c.earlier.Services {
		key := s.Namespace + "/" + s.Name
		exposed := s.Spec.Type == corev1.ServiceTypeNodePort || s.Spec.Type == corev1.ServiceTypeLoadBalancer || len(s.Spec.ExternalIPs) > 0
		wanted[key] = slices.Contains(c.Services, key) || (c.Namespace == "" || c.Namespace == s.Namespace) &&
			(slices.Contains(c.Services, s.Name) || len(c.Services) == 0 && (exposed || wanted[key]))
	}
	nodes := map[string]bool{}
	for _, slice := range c.earlier.EndpointSlices {
		for _, e := range slice.Endpoints {
			if e.NodeName != nil && wanted[slice.Namespace+"/"+slice.Labels[discoveryv1.LabelServiceName]] {
				nodes[*e.NodeName] = true
			}
		}
	}
	for _, pod := range c.earlier.Pods {
		if slices.Contains(c.Pods, pod.Namespace+"/"+pod.Name) {
			nodes[pod.Spec.NodeName] = true
		}
	}
	return nodes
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
	switch o := n.object; {
	case o == nil:
	case o.Labels[corev1.LabelOSStable] == "windows":
		return errors.New("it runs Windows")
	case o.Labels["type"] == "virtual-kubelet" || o.Labels["eks.amazonaws.com/compute-type"] == "fargate":
		return errors.New("it is virtual")
	case via != SSH && readyIs(o, corev1.ConditionUnknown):
		return fmt.Errorf("%w: its kubelet has stopped reporting; --via ssh needs none", host.ErrNoAnswer)
	}
	return nil
}

func readyIs(n *corev1.Node, status corev1.ConditionStatus) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady && c.Status == status })
}

// someAddress returns an address, with a port, in the direction of the nodes.
func (c *collection) someAddress() string {
	for _, object := range c.earlier.Nodes {
		if addresses := (&node{object: object}).addresses(); len(addresses) > 0 && (len(c.Nodes) == 0 || slices.Contains(c.Nodes, object.Name)) {
			return net.JoinHostPort(addresses[0], "443")
		}
	}
	return ""
}
