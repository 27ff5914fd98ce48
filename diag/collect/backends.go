package collect

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// This file finds the nodes that a check needs beside those of Options.Nodes.

// The prefixes by which kubectl's users say what kind of object a name is.
var (
	servicePrefixes = []string{"svc/", "service/"}
	ingressPrefixes = []string{"ing/", "ingress/"}
)

// backendNodes returns the nodes at which the connections in question end, or start from a pod.
func (c *collection) backendNodes() map[string]bool {
	wanted, routed := c.wantedServices()
	// Which Service or pod is an Ingress's controller is for the analysis to say. It is among those on the web's ports.
	for _, s := range c.earlier.Services {
		if routed && isExposed(s) && slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return isWebPort(p.Port) }) {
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
		mayBeController := routed && hasWebHostPort(pod)
		isClient := slices.Contains(c.Pods, key(pod)) || slices.Contains(c.Pods, pod.Name)
		if mayBeController || isClient {
			nodes[pod.Spec.NodeName] = true
		}
	}
	return nodes
}

// wantedServices returns the Services in question by NAMESPACE/NAME, and whether an Ingress routes to one of them.
func (c *collection) wantedServices() (wanted map[string]bool, routed bool) {
	wanted = map[string]bool{}
	byDefault := func(object metav1.Object) bool { return len(c.Services) == 0 && c.inNamespace(object) }
	for _, s := range c.earlier.Services {
		exposedByDefault := byDefault(s) && isExposed(s)
		named := slices.Contains(c.Services, key(s)) || c.isNamed(s, "") || c.isNamed(s, servicePrefixes...)
		wanted[key(s)] = exposedByDefault || named
	}
	for _, ingress := range c.earlier.Ingresses {
		for _, name := range objects.BackendsOf(ingress) {
			backend := ingress.Namespace + "/" + name
			if wanted[backend] || byDefault(ingress) || c.isNamed(ingress, ingressPrefixes...) {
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

func isWebPort(port int32) bool { return port == 80 || port == 443 }

func hasWebHostPort(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return isWebPort(p.HostPort) })
	})
}
