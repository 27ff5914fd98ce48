package cluster

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// findLoadBalancers tells which load balancer within the cluster, if any, serves each Service.
func (c *Cluster) findLoadBalancers() {
	for _, o := range c.Objects.Pods {
		if s := c.RelayedBy(o); s != nil {
			s.LoadBalancer = platform.ServiceLB
			if pod := c.podNamed[o.Namespace+"/"+o.Name]; pod != nil {
				pod.Relays = s
			}
		}
	}
	announcer := sync.OnceValue(c.findAnnouncer)
	for _, s := range c.Services {
		if s.Type != corev1.ServiceTypeLoadBalancer {
			continue
		}
		s.LoadBalancer = cmp.Or(s.LoadBalancer, platform.NamedLoadBalancer(s.Object))
		switch {
		case s.LoadBalancer != nil || s.Object.Spec.LoadBalancerClass != nil:
		case c.Distribution == platform.Minikube && publishesTunnelAddr(s):
			s.LoadBalancer = platform.MinikubeTunnel
		default:
			s.LoadBalancer = announcer()
		}
		// A loopback address is the user's own machine, and never arrives at a node.
		s.LoadBalancerIPs = slices.DeleteFunc(s.LoadBalancerIPs, netip.Addr.IsLoopback)
		if s.LoadBalancer != nil && s.LoadBalancer.LoadBalancer.ToClusterIP {
			s.ProxiedIPs = append(s.ProxiedIPs, s.LoadBalancerIPs...)
			s.LoadBalancerIPs = nil
		}
	}
}

// RelayedBy returns the Service to which a pod of k3s's ServiceLB passes connections on, or nil.
func (m *Model) RelayedBy(pod *corev1.Pod) *Service {
	namespace, name, relays := platform.RelayedService(pod)
	if !relays {
		return nil
	}
	for _, s := range m.Services {
		inNamespace := namespace == "" || s.Namespace == namespace
		if s.Name == name && inNamespace && s.Type == corev1.ServiceTypeLoadBalancer {
			return s
		}
	}
	return nil
}

// findAnnouncer returns the load balancer whose agents run, unless a cloud's could serve the Services instead.
func (c *Cluster) findAnnouncer() *platform.Component {
	for _, balancer := range platform.LoadBalancers {
		if balancer.LoadBalancer.Announces && len(c.AgentObjects(balancer)) > 0 && !c.InCloud() {
			return balancer
		}
	}
	return nil
}

func publishesTunnelAddr(s *Service) bool {
	return slices.ContainsFunc(s.LoadBalancerIPs, func(addr netip.Addr) bool {
		return addr.IsLoopback() || slices.Contains(s.ClusterIPs, addr)
	})
}

// NATedTo returns the node to which something outside NATs a public address, or nil.
func (m *Model) NATedTo(addr netip.Addr) *Node { return m.natedTo[addr] }
