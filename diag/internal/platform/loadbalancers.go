package platform

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// LoadBalancer describes a load balancer that runs within the cluster. Unlike a
// cloud's, none of them asks a Service's healthCheckNodePort.
type LoadBalancer struct {
	// Class is its spec.loadBalancerClass, and Annotations are those that it puts on its Services.
	Class       string
	Annotations []string
	// Announces says that its agent makes the address arrive at a node.
	Announces bool
	// IgnoreExclusion is set if that is never a node that is labelled as excluded from load balancers.
	// It is the agent's flag that overrides the label.
	IgnoreExclusion *Flag
	// BesideBackend says that under a Local traffic policy it is only a node with a backend.
	BesideBackend bool
	// ToClusterIP says that it takes connections elsewhere, and makes its own to the cluster IP.
	ToClusterIP bool
}

// LoadBalancers are those that run within the cluster.
var LoadBalancers = []*Component{
	MetalLB,
	{ // kube-vip/kube-vip pkg/vip/address.go
		Name:     "kube-vip",
		Measured: true,
		Agents:   []string{"kube-vip"},
		Chart:    "kube-vip",
		LoadBalancer: &LoadBalancer{
			Class: "kube-vip.io/kube-vip-class", Annotations: []string{"kube-vip.io/vipHost"}, Announces: true,
		},
	},
	ServiceLB,
	MinikubeTunnel,
	{ // tailscale/tailscale cmd/k8s-operator/svc.go and util/linuxfw/iptables_runner.go
		Name:     "Tailscale",
		Measured: true,
		Chains:   []string{"ts-"},
		RulesAdvice: "tailscaled's chain ts-input drops sources in 100.64.0.0/10 that do not come from the tailnet, " +
			"and it writes that rule again if it is deleted. Keep the cluster's addresses out of that range, " +
			"or run tailscale set --netfilter-mode=off and filter the tailnet's traffic yourself.",
		Links:        []Link{{Prefix: "tailscale", Kind: "tun"}},
		LoadBalancer: &LoadBalancer{Class: "tailscale", ToClusterIP: true},
	},
}

// MetalLB announces an address from a node that runs its speaker: metallb/metallb speaker/layer2_controller.go.
var MetalLB = &Component{
	Name:      "MetalLB",
	Measured:  true,
	Agents:    []string{"speaker", "metallb-speaker"},
	Chart:     "metallb",
	Namespace: "metallb-system",
	LoadBalancer: &LoadBalancer{
		Annotations:     []string{"metallb.io/ip-allocated-from-pool", "metallb.universe.tf/ip-allocated-from-pool"},
		Announces:       true,
		IgnoreExclusion: &Flag{Container: "speaker", Name: "--ignore-exclude-lb"},
		BesideBackend:   true,
	},
}

// ServiceLB runs a pod on each node with the Service's port as a hostPort, and
// publishes the nodes' addresses: k3s-io/k3s pkg/cloudprovider/servicelb.go.
var ServiceLB = &Component{Name: "k3s ServiceLB", Measured: true, LoadBalancer: &LoadBalancer{}}

// MinikubeTunnel publishes the cluster IP, or else 127.0.0.1, which means the
// user's own machine: kubernetes/minikube pkg/minikube/tunnel.
var MinikubeTunnel = &Component{Name: "minikube tunnel", Measured: true, LoadBalancer: &LoadBalancer{}}

// A pod of ServiceLB is named svclb-SERVICE-HASH-SUFFIX, and has labels that name its Service.
const (
	serviceLBPod       = "svclb-"
	serviceLBName      = "svccontroller.k3s.cattle.io/svcname"
	serviceLBNamespace = "svccontroller.k3s.cattle.io/svcnamespace"
)

var serviceLBPodName = regexp.MustCompile(`^` + serviceLBPod + `(.+?)(?:-[0-9a-f]{8})?-[a-z0-9]{5}$`)

// RelayedService returns the Service to which a pod of ServiceLB passes connections
// on. The namespace is empty if the pod's labels are not shown.
func RelayedService(pod *corev1.Pod) (namespace, name string, ok bool) {
	if name = pod.Labels[serviceLBName]; name != "" {
		return cmp.Or(pod.Labels[serviceLBNamespace], pod.Namespace), name, true
	}
	if pod.Labels != nil || !strings.HasPrefix(pod.Name, serviceLBPod) {
		return "", "", false
	}
	found := serviceLBPodName.FindStringSubmatch(pod.Name)
	if found == nil {
		return "", "", false
	}
	return "", found[1], true
}

// NamedLoadBalancer returns the load balancer that a Service's class or annotations name, or nil.
func NamedLoadBalancer(s *corev1.Service) *Component {
	annotated := func(key string) bool { return s.Annotations[key] != "" }
	for _, c := range LoadBalancers {
		hasClass := s.Spec.LoadBalancerClass != nil && *s.Spec.LoadBalancerClass == c.LoadBalancer.Class
		if hasClass || slices.ContainsFunc(c.LoadBalancer.Annotations, annotated) {
			return c
		}
	}
	return nil
}
