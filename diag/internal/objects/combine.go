package objects

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// combine makes one object of its sightings, which are sorted by detail. The
// most detailed is believed, and the others fill its gaps.
func combine(sightings []item) item {
	best := sightings[len(sightings)-1]
	for _, other := range slices.Backward(sightings[:len(sightings)-1]) {
		bothManifests := best.detail == manifest && other.detail == manifest
		if best.detail == stored || bothManifests {
			continue
		}
		if best.object.GetLabels() == nil {
			best.object.SetLabels(other.object.GetLabels())
		}
		// A manifest says what was asked for, so a table of the cluster's objects overrules it.
		otherWins := best.detail == manifest
		switch o := best.object.(type) {
		case *corev1.Service:
			combineService(o, other.object.(*corev1.Service), otherWins)
		case *corev1.Pod:
			combinePod(o, other.object.(*corev1.Pod))
		case *corev1.Node:
			combineNode(o, other.object.(*corev1.Node))
		case *endpoints:
			if best.truncated && !other.truncated {
				best = other
			}
		}
		if otherWins {
			best.detail = described // it now has what the cluster assigns, too
		}
	}
	return best
}

// combineService fills the gaps of s. With otherWins, other is believed where both have a value.
func combineService(s, other *corev1.Service, otherWins bool) {
	if otherWins {
		s.Spec.Type = cmp.Or(other.Spec.Type, s.Spec.Type)
		s.Spec.ExternalIPs = other.Spec.ExternalIPs
		if other.Spec.Selector != nil {
			s.Spec.Selector = other.Spec.Selector
		}
		if len(other.Spec.Ports) > 0 {
			s.Spec.Ports, other.Spec.Ports = other.Spec.Ports, s.Spec.Ports
		}
	}
	s.Spec.Type = cmp.Or(s.Spec.Type, other.Spec.Type)
	if s.Spec.ClusterIP == "" {
		s.Spec.ClusterIP = other.Spec.ClusterIP
		s.Spec.ClusterIPs = other.Spec.ClusterIPs
	}
	if s.Spec.Selector == nil {
		s.Spec.Selector = other.Spec.Selector
	}
	if len(s.Status.LoadBalancer.Ingress) == 0 {
		s.Status = other.Status
	}
	if len(s.Spec.Ports) == 0 {
		s.Spec.Ports = other.Spec.Ports
	}
	for i := range s.Spec.Ports {
		port := &s.Spec.Ports[i]
		j := slices.IndexFunc(other.Spec.Ports, func(p corev1.ServicePort) bool {
			return p.Port == port.Port && p.Protocol == port.Protocol
		})
		if j < 0 {
			continue
		}
		twin := other.Spec.Ports[j]
		port.Name = cmp.Or(port.Name, twin.Name)
		port.TargetPort = cmp.Or(port.TargetPort, twin.TargetPort)
		if !otherWins {
			port.NodePort = cmp.Or(port.NodePort, twin.NodePort)
		}
	}
}

func combinePod(p, other *corev1.Pod) {
	p.Spec.NodeName = cmp.Or(p.Spec.NodeName, other.Spec.NodeName)
	p.Status.Phase = cmp.Or(p.Status.Phase, other.Status.Phase)
	p.Status.Reason = cmp.Or(p.Status.Reason, other.Status.Reason)
	if p.Status.PodIP == "" {
		p.Status.PodIP = other.Status.PodIP
		p.Status.PodIPs = other.Status.PodIPs
	}
	if len(p.Status.Conditions) == 0 {
		p.Status.Conditions = other.Status.Conditions
	}
}

func combineNode(n, other *corev1.Node) {
	if len(n.Status.Addresses) == 0 {
		n.Status.Addresses = other.Status.Addresses
	}
	if n.Spec.PodCIDR == "" {
		n.Spec = other.Spec
	}
}

// inferHostNetwork sets hostNetwork, which tables do not show, for the pods that have a node's address.
func (s *Set) inferHostNetwork() {
	isNodeAddress := map[string]bool{}
	for _, node := range s.Nodes {
		for _, a := range node.Status.Addresses {
			isNodeAddress[a.Address] = true
		}
	}
	// Only on the host's network do running pods share an address.
	podsAt := map[string]int{}
	for _, pod := range s.Pods {
		if s.Partial[pod] && pod.Status.Phase == corev1.PodRunning && pod.Status.Reason == "" {
			podsAt[pod.Status.PodIP]++
		}
	}
	for _, pod := range s.Pods {
		ip := pod.Status.PodIP
		if !s.Partial[pod] || ip == "" {
			continue
		}
		if isNodeAddress[ip] || podsAt[ip] > 1 || ip == pod.Status.HostIP {
			pod.Spec.HostNetwork = true
			pod.Status.HostIP = ip
		}
	}
}

// namePorts pairs the ports of endpoints from a table, which has only their numbers,
// with the Service's ports. It drops those that it cannot pair, and then reports false.
func (e *endpoints) namePorts(service *corev1.Service) bool {
	allPaired := true
	for i := range e.Subsets {
		sub := &e.Subsets[i]
		if len(sub.Ports) != 1 || sub.Ports[0].Protocol != "" {
			continue
		}
		number := sub.Ports[0].Port
		served := portsWithTarget(service.Spec.Ports, number)
		if served == nil {
			allPaired = false
		}
		sub.Ports = nil
		for _, p := range served {
			sub.Ports = append(sub.Ports, corev1.EndpointPort{Name: p.Name, Port: number, Protocol: p.Protocol})
		}
	}
	return allPaired
}

// portsWithTarget returns the Service's ports that lead to this port of a pod, or nil if that cannot be told.
func portsWithTarget(ports []corev1.ServicePort, target int32) []corev1.ServicePort {
	if len(ports) == 1 {
		return ports
	}
	var exact, named []corev1.ServicePort
	for _, p := range ports {
		switch {
		case p.Name == "":
			return nil // the Service is from a table too, and a slice tells ports apart only by name
		case p.TargetPort.Type == intstr.String:
			named = append(named, p)
		case p.TargetPort.IntVal == target:
			exact = append(exact, p)
		}
	}
	if exact == nil && len(named) == 1 {
		return named
	}
	return exact
}
