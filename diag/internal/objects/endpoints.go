package objects

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// endpoints is the API's older form of a Service's backends. Set shows it as slices.
type endpoints struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Subsets           []subset `json:"subsets"`
}

type subset struct {
	Addresses         []corev1.EndpointAddress `json:"addresses"`
	NotReadyAddresses []corev1.EndpointAddress `json:"notReadyAddresses"`
	Ports             []corev1.EndpointPort    `json:"ports"`
}

// hasHiddenAddress reports whether a redactor has replaced the address of an endpoint.
func hasHiddenAddress(slice *discoveryv1.EndpointSlice) bool {
	if slice.AddressType == discoveryv1.AddressTypeFQDN {
		return false
	}
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
		return len(e.Addresses) == 0 || !isAddress(e.Addresses[0])
	})
}

type objectName struct{ namespace, name string }

// addEndpoints converts the Endpoints of the Services that have no slice.
func (s *Set) addEndpoints(items []item) {
	sliced := map[objectName]bool{}
	for _, slice := range s.EndpointSlices {
		sliced[objectName{slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]}] = true
	}
	services := map[objectName]*corev1.Service{}
	for _, service := range s.Services {
		services[objectName{service.Namespace, service.Name}] = service
	}
	var podAt map[objectName]*corev1.Pod
	for _, it := range items {
		e := it.object.(*endpoints)
		name := objectName{e.Namespace, e.Name}
		if sliced[name] {
			continue
		}
		if service := services[name]; it.detail == row && service != nil {
			allPaired := e.namePorts(service)
			it.truncated = it.truncated || !allPaired
		}
		if it.detail != stored {
			if podAt == nil {
				podAt = s.podsByAddress()
			}
			e.findPods(podAt)
		}
		it.truncated = it.truncated || e.Annotations[corev1.EndpointsOverCapacity] == "truncated"
		for _, slice := range e.slices() {
			it.object = slice
			s.add(it)
		}
	}
	slices.SortStableFunc(s.EndpointSlices, func(a, b *discoveryv1.EndpointSlice) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// podsByAddress returns the running pods by namespace and address. It has nil where several share one.
func (s *Set) podsByAddress() map[objectName]*corev1.Pod {
	pods := map[objectName]*corev1.Pod{}
	for _, pod := range s.Pods {
		if pod.Status.Phase != corev1.PodRunning {
			continue
		}
		at := objectName{pod.Namespace, pod.Status.PodIP}
		if _, taken := pods[at]; taken {
			pod = nil
		}
		pods[at] = pod
	}
	return pods
}

// findPods adds what tables and descriptions leave out: each address's pod and node.
func (e *endpoints) findPods(podAt map[objectName]*corev1.Pod) {
	for _, sub := range e.Subsets {
		for _, addresses := range [][]corev1.EndpointAddress{sub.Addresses, sub.NotReadyAddresses} {
			for i, a := range addresses {
				pod := podAt[objectName{e.Namespace, a.IP}]
				if pod == nil || a.TargetRef != nil {
					continue
				}
				addresses[i].TargetRef = &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
				if pod.Spec.NodeName != "" {
					addresses[i].NodeName = &pod.Spec.NodeName
				}
			}
		}
	}
}

// addAll adds a list as kubectl prints it: "10.0.0.1:80,10.0.0.2:80 + 3 more...".
// It reports whether that is all of them.
func (e *endpoints) addAll(list string, port corev1.EndpointPort) (whole bool) {
	list, _, cut := strings.Cut(list, "+")
	whole = !cut
	for _, entry := range splitList(list) {
		if !isAddress(entry) {
			endpoint, err := netip.ParseAddrPort(entry)
			if err != nil {
				whole = false
				continue
			}
			entry = endpoint.Addr().String()
			port.Port = int32(endpoint.Port())
		}
		ports := []corev1.EndpointPort{port}
		if port.Port == 0 {
			ports = nil
		}
		// kubectl prints only a few endpoints, so the search can be short. That keeps a huge list linear.
		recent := e.Subsets[max(len(e.Subsets)-8, 0):]
		i := slices.IndexFunc(recent, func(s subset) bool { return slices.Equal(s.Ports, ports) })
		if i < 0 {
			e.Subsets = append(e.Subsets, subset{Addresses: []corev1.EndpointAddress{{IP: entry}}, Ports: ports})
		} else {
			recent[i].Addresses = append(recent[i].Addresses, corev1.EndpointAddress{IP: entry})
		}
	}
	return whole
}

// slices returns one slice for each subset and IP family, and at least one.
func (e *endpoints) slices() []*discoveryv1.EndpointSlice {
	var all []*discoveryv1.EndpointSlice
	add := func(family discoveryv1.AddressType, ports []corev1.EndpointPort) *discoveryv1.EndpointSlice {
		slice := &discoveryv1.EndpointSlice{AddressType: family, ObjectMeta: metav1.ObjectMeta{
			Namespace: e.Namespace, Name: e.Name, Labels: map[string]string{discoveryv1.LabelServiceName: e.Name},
		}}
		if len(all) > 0 {
			slice.Name += "-" + strconv.Itoa(len(all)+1)
		}
		for _, p := range ports {
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{
				Name: &p.Name, Port: &p.Port, Protocol: new(cmp.Or(p.Protocol, corev1.ProtocolTCP)),
			})
		}
		all = append(all, slice)
		return slice
	}
	for _, sub := range e.Subsets {
		byFamily := map[discoveryv1.AddressType]*discoveryv1.EndpointSlice{}
		seen := map[string]bool{} // a table lists an address again for each protocol
		for i, a := range slices.Concat(sub.Addresses, sub.NotReadyAddresses) {
			if seen[a.IP] {
				continue
			}
			seen[a.IP] = true
			family := discoveryv1.AddressTypeIPv4
			if strings.Contains(a.IP, ":") {
				family = discoveryv1.AddressTypeIPv6
			}
			if byFamily[family] == nil {
				byFamily[family] = add(family, sub.Ports)
			}
			byFamily[family].Endpoints = append(byFamily[family].Endpoints, discoveryv1.Endpoint{
				Addresses: []string{a.IP}, NodeName: a.NodeName, TargetRef: a.TargetRef,
				Conditions: discoveryv1.EndpointConditions{Ready: new(i < len(sub.Addresses))},
			})
		}
	}
	if len(all) == 0 {
		add(discoveryv1.AddressTypeIPv4, nil)
	}
	return all
}
