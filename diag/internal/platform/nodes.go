package platform

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// NodeSigns are what a Node shows of a component. Any one of them is enough.
type NodeSigns struct {
	// Names are patterns as for path.Match. ProviderIDs are prefixes. Labels are keys.
	Names, ProviderIDs, Labels []string
	// Versions are parts of the kubelet's version, and OSImages prefixes of the OS image.
	Versions, OSImages []string
	// Address is the address that all its nodes have.
	Address netip.Addr
}

func (s *NodeSigns) fit(node *corev1.Node) bool {
	hasName := func(pattern string) bool {
		matched, _ := path.Match(pattern, node.Name)
		return matched
	}
	hasLabel := func(key string) bool { return node.Labels[key] != "" }
	info := &node.Status.NodeInfo
	return slices.ContainsFunc(s.Names, hasName) || slices.ContainsFunc(s.Labels, hasLabel) ||
		hasAnyPrefix(node.Spec.ProviderID, s.ProviderIDs) || hasAnyPrefix(info.OSImage, s.OSImages) ||
		containsAny(info.KubeletVersion, s.Versions)
}

// DistributionOf returns the distribution that a node belongs to, or nil.
func DistributionOf(node *corev1.Node) *Component {
	for _, c := range Distributions {
		if c.Nodes.fit(node) {
			return c
		}
	}
	return nil
}

// NestedIn returns the tool whose container or NATed machine a node is, or nil.
func NestedIn(node *corev1.Node, addr netip.Addr) *Component {
	for _, c := range All {
		if c.WayIn != "" && (c.Nodes.fit(node) || c.Nodes.Address == addr) {
			return c
		}
	}
	return nil
}

// SuggestedBy returns the distribution that names its nodes like the given one, or nil.
func SuggestedBy(nodeName string) *Component {
	unnumbered := strings.TrimRight(nodeName, "0123456789")
	for _, c := range Distributions {
		if slices.ContainsFunc(c.NodeSuffixes, func(suffix string) bool { return strings.HasSuffix(unnumbered, suffix) }) {
			return c
		}
	}
	return nil
}

// InCloud reports whether a cloud provider has registered the node. Some
// distributions set a providerID of their own, with no cloud behind it.
func InCloud(node *corev1.Node) bool {
	id := node.Spec.ProviderID
	setByDistribution := slices.ContainsFunc(Distributions, func(c *Component) bool { return hasAnyPrefix(id, c.Nodes.ProviderIDs) })
	return strings.Contains(id, "://") && !setByDistribution
}

// The marks of a Node that is no machine, and of one that an autoscaler is about to remove.
var (
	virtualLabels = map[string]string{"type": "virtual-kubelet", "eks.amazonaws.com/compute-type": "fargate"}
	virtualTaints = []string{"virtual-kubelet.io/provider"}
	leavingTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", corev1.TaintNodeOutOfService}
	joiningTaints = []string{"node.cloudprovider.kubernetes.io/uninitialized"}
)

// IsVirtual reports whether a Node stands for a service that runs pods, and has no rules to read.
func IsVirtual(node *corev1.Node) bool {
	for key, value := range virtualLabels {
		if node.Labels[key] == value {
			return true
		}
	}
	return hasTaint(node, virtualTaints)
}

// IsWindows reports whether a node runs Windows.
func IsWindows(node *corev1.Node) bool {
	return node.Labels[corev1.LabelOSStable] == "windows" || node.Status.NodeInfo.OperatingSystem == "windows"
}

// IsLeaving reports whether a node is being removed from the cluster.
func IsLeaving(node *corev1.Node) bool {
	return node.DeletionTimestamp != nil || hasTaint(node, leavingTaints)
}

// IsJoining reports whether a node still waits for its cloud provider.
func IsJoining(node *corev1.Node) bool { return hasTaint(node, joiningTaints) }

func hasTaint(node *corev1.Node, keys []string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(keys, t.Key) })
}

func hasAnyPrefix(text string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// etcdLabel marks a server that may run no other part of the control plane.
const etcdLabel = "node-role.kubernetes.io/etcd"

// ProxyUnitOn returns the service that kube-proxy is a part of on a node, which may be nil.
// It returns "" if there is none, or if that depends on labels that are not shown.
func (c *Component) ProxyUnitOn(node *corev1.Node) string {
	switch {
	case c == nil || len(c.ProxyUnits) == 0 || c.WayIn != "": // a node that is a container has no systemd
		return ""
	case len(c.ProxyUnits) == 1:
		return c.ProxyUnits[0]
	case node == nil || node.Labels == nil:
		return ""
	case IsControlPlane(node) || node.Labels[etcdLabel] != "":
		return c.ProxyUnits[0]
	}
	return c.ProxyUnits[1]
}
