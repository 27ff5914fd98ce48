package cluster

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// Pod is a running pod, or an endpoint that must be one.
type Pod struct {
	// Name is empty if only the address is known.
	Namespace, Name string
	// Object is nil if the input lacks it.
	Object      *corev1.Pod
	Node        *Node
	Addrs       []netip.Addr
	HostNetwork bool
	// Link is the node's link, perhaps a bridge, that leads to the pod.
	Link string
	// Sockets is nil if they are not known.
	Sockets []rules.Socket
	// NodeGuessed says that the input does not tell which node runs the pod.
	NodeGuessed bool
	// SharesAddress says that another pod, going or coming, has the same address.
	SharesAddress bool
	// PolicyChanged says that a command has changed its NetworkPolicies, so that
	// the objects decide, and the engine's rules no longer do.
	PolicyChanged bool
	// Relays is the Service to which the pod passes connections on without
	// listening, as k3s's svclb pods do.
	Relays *Service
}

func (p *Pod) String() string {
	if p.Name == "" {
		return p.Addrs[0].String()
	}
	return p.Namespace + "/" + p.Name
}

// Addr returns the pod's address in the family of like, or zero.
func (p *Pod) Addr(like netip.Addr) netip.Addr { return sameFamily(p.Addrs, like) }

// addPods adds the pods that are running, or starting, with an address.
func (c *Cluster) addPods(s *snapshot.Snapshot) {
	for _, o := range c.Objects.Pods {
		texts := []string{o.Status.PodIP}
		for _, ip := range o.Status.PodIPs {
			texts = append(texts, ip.IP)
		}
		p := &Pod{Namespace: o.Namespace, Name: o.Name, Object: o, Node: c.nodeNamed[o.Spec.NodeName], Addrs: parseAddrs(texts...)}
		if p.Node == nil || len(p.Addrs) == 0 || o.Status.Phase == corev1.PodSucceeded || o.Status.Phase == corev1.PodFailed {
			continue
		}
		if len(p.Node.Addrs) == 0 {
			p.Node.Addrs = parseAddrs(o.Status.HostIP)
		}
		p.HostNetwork = o.Spec.HostNetwork || slices.Contains(p.Node.Addrs, p.Addrs[0])
		if sockets, listed := s.PodSockets[p.String()]; listed && !platform.HidesSockets(o) {
			p.Sockets = append([]rules.Socket{}, sockets...)
		}
		c.addPod(p)
	}
	// A table of pods does not say which use the host's network.
	for _, p := range c.Pods {
		if !p.HostNetwork && slices.Contains(p.Node.Addrs, p.Addrs[0]) {
			p.HostNetwork = true
			delete(c.podAt, p.Addrs[0])
		}
	}
}

func (c *Cluster) addPod(p *Pod) {
	c.Pods = append(c.Pods, p)
	p.Node.Pods = append(p.Node.Pods, p)
	if p.Name != "" {
		c.podNamed[p.String()] = p
	}
	for _, a := range p.Addrs {
		// An address passes from a pod that is going to its successor.
		old := c.podAt[a]
		if old != nil && !p.HostNetwork {
			old.SharesAddress, p.SharesAddress = true, true
		}
		if !p.HostNetwork && (old == nil || old.Terminating()) {
			c.podAt[a] = p
		}
		c.guessesNodes = c.guessesNodes || p.NodeGuessed
	}
}

// Terminating reports whether the pod is being deleted.
func (p *Pod) Terminating() bool { return p.Object != nil && p.Object.DeletionTimestamp != nil }

// IsReady reports whether a pod passes its readiness checks.
func IsReady(o *corev1.Pod) bool {
	return slices.ContainsFunc(o.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// usualBlock is the network that a node would have for this pod address: small
// where each pod has its own route, as with Calico.
func usualBlock(addr netip.Addr, routed bool) netip.Prefix {
	bits := [2]int{24, 64}[Family(addr)]
	if routed {
		bits = [2]int{26, 122}[Family(addr)]
	}
	return netip.PrefixFrom(addr, bits).Masked()
}
