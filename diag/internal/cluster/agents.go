package cluster

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// AgentObjects returns all the pods that are a component's agents. Unlike Agent, it
// also finds those that have not started, and those in a table without addresses.
func (m *Model) AgentObjects(component *platform.Component) (agents []*corev1.Pod) {
	for _, o := range m.Objects.Pods {
		if component.IsAgent(o.Name) && m.isOnHostNetwork(o, component) {
			agents = append(agents, o)
		}
	}
	return agents
}

// isOnHostNetwork tells an agent from an application of the same name. Where
// a table does not show the pod's network, its namespace stands in.
func (m *Model) isOnHostNetwork(o *corev1.Pod, component *platform.Component) bool {
	if pod := m.podNamed[o.Namespace+"/"+o.Name]; pod != nil {
		return pod.HostNetwork
	}
	inUsualNamespace := o.Namespace == cmp.Or(component.Namespace, metav1.NamespaceSystem)
	seemsTo := m.Objects.Partial[o] && inUsualNamespace
	return o.Spec.HostNetwork || seemsTo
}

// NoShell says how a node is changed if it has no shell. It returns "" for any other node.
func (c *Cluster) NoShell(n *Node) string {
	for _, distribution := range platform.Distributions {
		if distribution.NoShell == "" {
			continue
		}
		saysSo := n.Object != nil && platform.DistributionOf(n.Object) == distribution
		if saysSo || distribution.OnHost(c.State(n).Own) {
			return distribution.NoShell
		}
	}
	return ""
}
