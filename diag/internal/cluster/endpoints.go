package cluster

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file finds the endpoints of each Service port.

func (c *Cluster) addEndpoints(s *Service, slice *discoveryv1.EndpointSlice) {
	for i, listed := range slice.Ports {
		port := c.portOfSlice(s, slice, i)
		if port == nil || listed.Port == nil {
			continue
		}
		for j := range slice.Endpoints {
			c.addEndpoint(port, &slice.Endpoints[j], uint16(*listed.Port), c.Objects.Sources[slice])
		}
	}
}

func (c *Cluster) addEndpoint(port *Port, listed *discoveryv1.Endpoint, number uint16, source packet.Source) {
	if len(listed.Addresses) == 0 {
		return
	}
	addr, err := netip.ParseAddr(listed.Addresses[0]) // kube-proxy ignores any others
	if err != nil {
		return
	}
	e := Endpoint{Port: port, Addr: netip.AddrPortFrom(addr.Unmap(), number), Source: source}
	e.Ready = ptr.Deref(listed.Conditions.Ready, true)
	draining := ptr.Deref(listed.Conditions.Terminating, false) && ptr.Deref(listed.Conditions.Serving, true)
	e.Serving = e.Ready || draining
	if listed.NodeName != nil {
		e.Node = c.nodeNamed[*listed.NodeName]
	}
	if listed.TargetRef != nil && listed.TargetRef.Kind == "Pod" {
		e.podName = listed.TargetRef.Name
	}
	port.Endpoints = append(port.Endpoints, e)
}

// portOfSlice pairs a slice's port with the Service's, by name. kubectl's
// tables show no names; then only the number or a single port can tell.
func (c *Cluster) portOfSlice(s *Service, slice *discoveryv1.EndpointSlice, i int) *Port {
	listed, name := slice.Ports[i], ""
	if listed.Name != nil {
		name = *listed.Name
	}
	named := slices.DeleteFunc(slices.Clone(s.Ports), func(p *Port) bool { return p.Name != name })
	if len(named) == 1 {
		return named[0]
	}
	if name != "" && len(named) == 0 && !c.Objects.Partial[s.Object] {
		return nil
	}
	if len(s.Ports) == 1 && len(slice.Ports) == 1 {
		return s.Ports[0]
	}
	for _, p := range s.Ports {
		if listed.Port != nil && len(p.Endpoints) == 0 && cmp.Or(p.Target.IntVal, int32(p.Port)) == *listed.Port {
			return p
		}
	}
	s.EndpointsKnown = false
	return nil
}

// selectEndpoints does the endpoint controller's work, for input that has the
// pods but no endpoints.
func (c *Cluster) selectEndpoints(s *Service) {
	if len(s.Object.Spec.Selector) == 0 {
		return
	}
	selector := labels.SelectorFromSet(s.Object.Spec.Selector)
	s.EndpointsKnown = c.Lists("Pod", s.Namespace)
	for _, pod := range c.Pods {
		o := pod.Object
		if o.Namespace == s.Namespace && o.Labels == nil && c.Objects.Partial[o] {
			s.EndpointsKnown = false
		}
		if o.Namespace != s.Namespace || !selector.Matches(labels.Set(o.Labels)) {
			continue
		}
		running := IsReady(o) && !pod.Terminating()
		ready := running || s.Object.Spec.PublishNotReadyAddresses
		for _, port := range s.Ports {
			target := port.TargetOn(o)
			if target == 0 && c.Objects.Partial[o] {
				s.EndpointsKnown = false
			}
			for _, addr := range pod.Addrs {
				if target != 0 && s.Serves(addr) {
					port.Endpoints = append(port.Endpoints, Endpoint{Port: port, Addr: netip.AddrPortFrom(addr, target),
						Ready: ready, Serving: ready || IsReady(o), Source: c.Objects.Sources[o], podName: o.Name})
				}
			}
		}
	}
}

// TargetOn returns the port's target on a pod, or 0 if the pod lacks the named port.
func (p *Port) TargetOn(pod *corev1.Pod) uint16 {
	if p.Target.Type == intstr.Int {
		return cmp.Or(uint16(p.Target.IntVal), p.Port)
	}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, cp := range container.Ports {
			if cp.Name == p.Target.StrVal && ProtocolOf(cp.Protocol) == p.Protocol {
				return uint16(cp.ContainerPort)
			}
		}
	}
	return 0
}
