package collect

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// This file finds the nodes that a check needs beside those of Options.Nodes.

// servicePrefixes are how kubectl's users say that a name is a Service's.
var servicePrefixes = []string{"svc/", "service/"}

// backendNodes returns the nodes at which the connections in question end, or start from a pod.
func (c *collection) backendNodes() map[string]bool {
	wanted, routed := c.wantedServices()
	isWide := c.Scope == "cluster" || c.Scope == "all"
	if isWide {
		c.addClustersOwn(wanted)
	}
	// Which Service or pod is a controller is for the analysis to say. It is among those on the web's ports, or on a listener's.
	for _, s := range c.earlier.Services {
		if routed && isExposed(s) && slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return c.isEntryPort(p.Port) }) {
			wanted[key(s)] = true
		}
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
		mayBeController := routed && c.hasEntryHostPort(pod)
		isClient := slices.Contains(c.Pods, key(pod)) || slices.Contains(c.Pods, pod.Name)
		if mayBeController || isClient {
			nodes[pod.Spec.NodeName] = true
		}
	}
	for _, node := range c.earlier.Nodes {
		if isWide && platform.IsControlPlane(node) { // the API Service's endpoints name no node
			nodes[node.Name] = true
		}
	}
	return nodes
}

// addClustersOwn adds DNS, and the Services that the API server calls.
func (c *collection) addClustersOwn(wanted map[string]bool) {
	for _, s := range c.earlier.Services {
		wanted[key(s)] = wanted[key(s)] || platform.IsClusterDNS(key(s))
	}
	for _, registration := range c.earlier.Registrations {
		for _, service := range registration.Services() {
			wanted[service.Namespace+"/"+service.Name] = true
		}
	}
}

// wantedServices returns the Services in question by NAMESPACE/NAME, and whether an Ingress or a Gateway routes to one of them.
func (c *collection) wantedServices() (wanted map[string]bool, routed bool) {
	wanted = map[string]bool{}
	byDefault := func(object metav1.Object) bool { return len(c.Services) == 0 && c.inNamespace(object) }
	for _, s := range c.earlier.Services {
		exposedByDefault := byDefault(s) && (isExposed(s) || c.Scope == "all")
		named := slices.Contains(c.Services, key(s)) || c.isNamed(s, "") || c.isNamed(s, servicePrefixes...)
		wanted[key(s)] = exposedByDefault || named
	}
	for _, router := range c.earlier.Routers() {
		for _, backend := range router.Backends {
			if wanted[backend] || byDefault(router) || c.isNamed(router, router.Prefixes()...) {
				wanted[backend] = true
				routed = true
			}
		}
	}
	return wanted, routed
}

// isNamed reports whether Options.Services has the object's name after one of the prefixes.
func (c *collection) isNamed(object metav1.Object, prefixes ...string) bool {
	return c.inNamespace(object) && slices.ContainsFunc(c.Services, func(spec string) bool {
		prefix, found := strings.CutSuffix(spec, object.GetName())
		return found && slices.Contains(prefixes, prefix)
	})
}

func (c *collection) inNamespace(object metav1.Object) bool {
	return c.Namespace == "" || c.Namespace == object.GetNamespace()
}

func key(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func isExposed(s *corev1.Service) bool {
	return s.Spec.Type == corev1.ServiceTypeNodePort || s.Spec.Type == corev1.ServiceTypeLoadBalancer || len(s.Spec.ExternalIPs) > 0
}

func (c *collection) isEntryPort(port int32) bool {
	listens := func(g *objects.Gateway) bool {
		return slices.ContainsFunc(g.Spec.Listeners, func(l objects.Listener) bool { return int32(l.Port) == port })
	}
	return port == 80 || port == 443 || slices.ContainsFunc(c.earlier.Gateways, listens)
}

func (c *collection) hasEntryHostPort(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return c.isEntryPort(p.HostPort) })
	})
}
