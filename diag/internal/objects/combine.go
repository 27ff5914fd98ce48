package objects

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// combine joins the sightings of one object, which are sorted by detail.
func combine(sightings []item) item {
	best := sightings[len(sightings)-1]
	for _, other := range slices.Backward(sightings[:len(sightings)-1]) {
		if best.detail == stored || best.detail == manifest && other.detail == manifest {
			continue
		}
		if best.object.GetLabels() == nil {
			best.object.SetLabels(other.object.GetLabels())
		}
		// A manifest is a wish; a table shows what became of it.
		live := best.detail == manifest
		switch o := best.object.(type) {
		case *corev1.Service:
			combineService(o, other.object.(*corev1.Service), live)
		case *corev1.Pod:
			combinePod(o, other.object.(*corev1.Pod))
		case *corev1.Node:
			if len(o.Status.Addresses) == 0 {
				o.Status.Addresses = other.object.(*corev1.Node).Status.Addresses
			}
			if o.Spec.PodCIDR == "" {
				o.Spec = other.object.(*corev1.Node).Spec
			}
		case *endpoints:
			if best.truncated && !other.truncated {
				best = other
			}
		}
		if live {
			best.detail = described
		}
	}
	return best
}

// combineService fills the gaps of s. With otherWins, other is believed where both have a value.
func combineService(s, other *corev1.Service, otherWins bool) {
	if otherWins {
		s.Spec.Type, s.Spec.ExternalIPs = cmp.Or(other.Spec.Type, s.Spec.Type), other.Spec.ExternalIPs
		if len(other.Spec.Ports) > 0 {
			s.Spec.Ports, other.Spec.Ports = other.Spec.Ports, s.Spec.Ports
		}
	}
	s.Spec.Type = cmp.Or(s.Spec.Type, other.Spec.Type)
	if s.Spec.ClusterIP == "" {
		s.Spec.ClusterIP, s.Spec.ClusterIPs = other.Spec.ClusterIP, other.Spec.ClusterIPs
	}
	if s.Spec.Selector == nil || otherWins && other.Spec.Selector != nil {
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
		j := slices.IndexFunc(other.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port.Port && p.Protocol == port.Protocol })
		if j >= 0 {
			twin := other.Spec.Ports[j]
			port.Name, port.TargetPort = cmp.Or(port.Name, twin.Name), cmp.Or(port.TargetPort, twin.TargetPort)
			if !otherWins {
				port.NodePort = cmp.Or(port.NodePort, twin.NodePort)
			}
		}
	}
}

func combinePod(p, other *corev1.Pod) {
	p.Spec.NodeName = cmp.Or(p.Spec.NodeName, other.Spec.NodeName)
	p.Status.Phase = cmp.Or(p.Status.Phase, other.Status.Phase)
	if p.Status.PodIP == "" {
		p.Status.PodIP, p.Status.PodIPs = other.Status.PodIP, other.Status.PodIPs
	}
	if len(p.Status.Conditions) == 0 {
		p.Status.Conditions = other.Status.Conditions
	}
}

// inferHostNetwork marks the pods from tables that have their node's address.
func (s *Set) inferHostNetwork() {
	nodeAt := map[string]string{}
	for _, node := range s.Nodes {
		for _, a := range node.Status.Addresses {
			nodeAt[a.Address] = node.Name
		}
	}
	// Only on the host's network do running pods share an address.
	sharers := map[string]int{}
	for _, pod := range s.Pods {
		if s.Partial[pod] && pod.Status.Phase == corev1.PodRunning && pod.Status.Reason == "" {
			sharers[pod.Status.PodIP]++
		}
	}
	for _, pod := range s.Pods {
		if ip := pod.Status.PodIP; s.Partial[pod] && ip != "" && (nodeAt[ip] != "" || sharers[ip] > 1 || ip == pod.Status.HostIP) {
			pod.Spec.HostNetwork, pod.Status.HostIP = true, ip
		}
	}
}

// namePorts tells which of a Service's ports each port of a table's row of
// endpoints serves. It drops those that it cannot place, and then reports false.
func (e *endpoints) namePorts(service *corev1.Service) bool {
	sure := true
	for i := range e.Subsets {
		sub := &e.Subsets[i]
		if len(sub.Ports) != 1 || sub.Ports[0].Protocol != "" {
			continue
		}
		number := sub.Ports[0].Port
		served := servedBy(service.Spec.Ports, number)
		sub.Ports, sure = nil, sure && served != nil
		for _, p := range served {
			sub.Ports = append(sub.Ports, corev1.EndpointPort{Name: p.Name, Port: number, Protocol: p.Protocol})
		}
	}
	return sure
}

func servedBy(ports []corev1.ServicePort, target int32) []corev1.ServicePort {
	if len(ports) == 1 {
		return ports
	}
	var exact, named []corev1.ServicePort
	for _, p := range ports {
		switch {
		case p.Name == "":
			return nil // from a table too: a slice could not tell them apart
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
