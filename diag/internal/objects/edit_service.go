package objects

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// This file does for a Service what the API server and the endpoint controller do.

// firstRandomNodePort is where the API server starts to pick. It leaves the ports below for those who name theirs.
const firstRandomNodePort = 30086

// usualClusterIPs stand for a family of which no Service has an address yet.
var usualClusterIPs = map[corev1.IPFamily]netip.Addr{
	corev1.IPv4Protocol: netip.MustParseAddr("10.96.0.1"),
	corev1.IPv6Protocol: netip.MustParseAddr("fd00:10:96::1"),
}

func hasNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeLoadBalancer
}

func hasHealthCheck(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeLoadBalancer && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// storeService takes nil for old if the Service is new.
func (e *Editor) storeService(service, old *corev1.Service) (changed bool, err error) {
	defaultService(&service.Spec)
	service.Status = corev1.ServiceStatus{}
	if old != nil {
		keepAssigned(service, old)
	}
	if err := validateService(&service.Spec); err != nil {
		return false, err
	}
	others := without(slices.Clone(e.set.Services), service)
	if err := errors.Join(e.assignClusterIPs(service, old, others), e.assignNodePorts(service, others)); err != nil {
		return false, err
	}
	sameMetadata := old != nil && maps.Equal(service.Labels, old.Labels) && maps.Equal(service.Annotations, old.Annotations)
	if sameMetadata && equality.Semantic.DeepEqual(service.Spec, old.Spec) {
		return false, nil
	}
	e.set.Services = with(e.set.Services, service)
	if old == nil || e.set.Unapplied[old] || needsControllers(&service.Spec, &old.Spec) {
		// Package cluster selects the endpoints of such a Service, and expects no load balancer's address.
		e.set.Unapplied[service] = true
		e.dropSlices(service)
	}
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer && len(service.Status.LoadBalancer.Ingress) == 0 {
		e.assume("The load balancer of %s/%s has no address yet, so only its other addresses are tried.", service.Namespace, service.Name)
	}
	return true, nil
}

// needsControllers reports whether controllers would give a changed Service other endpoints, or a load balancer.
func needsControllers(spec, old *corev1.ServiceSpec) bool {
	if len(spec.Selector) == 0 {
		return false
	}
	samePort := func(a, b corev1.ServicePort) bool {
		return a.Name == b.Name && a.Protocol == b.Protocol && a.TargetPort == b.TargetPort
	}
	samePods := maps.Equal(spec.Selector, old.Selector) && spec.PublishNotReadyAddresses == old.PublishNotReadyAddresses
	sameEndpoints := samePods && slices.EqualFunc(spec.Ports, old.Ports, samePort) && len(spec.ClusterIPs) == len(old.ClusterIPs)
	newLoadBalancer := spec.Type == corev1.ServiceTypeLoadBalancer && old.Type != spec.Type
	return !sameEndpoints || newLoadBalancer
}

// keepAssigned copies what the cluster has assigned, and drops what a new type has no use for.
func keepAssigned(service, old *corev1.Service) {
	service.CreationTimestamp = old.CreationTimestamp
	spec := &service.Spec
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		service.Status = old.Status
	}
	if spec.ClusterIP == "" && len(spec.ClusterIPs) == 0 {
		spec.ClusterIP = old.Spec.ClusterIP
	}
	if len(spec.ClusterIPs) <= 1 && spec.ClusterIP == old.Spec.ClusterIP {
		spec.ClusterIPs = slices.Clone(old.Spec.ClusterIPs)
	}
	spec.IPFamilyPolicy = cmp.Or(spec.IPFamilyPolicy, old.Spec.IPFamilyPolicy)
	spec.HealthCheckNodePort = cmp.Or(spec.HealthCheckNodePort, old.Spec.HealthCheckNodePort)
	if !hasHealthCheck(spec) && spec.HealthCheckNodePort == old.Spec.HealthCheckNodePort {
		spec.HealthCheckNodePort = 0
	}
	isExposed := hasNodePorts(spec) || len(spec.ExternalIPs) > 0
	if !isExposed && spec.ExternalTrafficPolicy == old.Spec.ExternalTrafficPolicy {
		spec.ExternalTrafficPolicy = ""
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		kept := oldNodePort(port, old.Spec.Ports)
		hasIt := func(p corev1.ServicePort) bool { return p.NodePort == kept && p.Protocol == port.Protocol }
		isTaken := slices.ContainsFunc(spec.Ports, hasIt)
		switch {
		case !hasNodePorts(spec) && port.NodePort == kept:
			port.NodePort = 0
		case hasNodePorts(spec) && port.NodePort == 0 && !isTaken:
			port.NodePort = kept
		}
	}
}

// oldNodePort returns the node port of the port with the same number or else the same name, or 0.
func oldNodePort(port *corev1.ServicePort, old []corev1.ServicePort) (nodePort int32) {
	for _, before := range old {
		if before.Port == port.Port && before.Protocol == port.Protocol {
			return before.NodePort
		}
		if before.Name == port.Name {
			nodePort = before.NodePort
		}
	}
	return nodePort
}

func (e *Editor) assignClusterIPs(service, old *corev1.Service, others []*corev1.Service) error {
	spec := &service.Spec
	if spec.Type == corev1.ServiceTypeExternalName {
		spec.ClusterIP, spec.ClusterIPs = "", nil
		return nil
	}
	if len(spec.ClusterIPs) > 0 {
		spec.ClusterIP = cmp.Or(spec.ClusterIP, spec.ClusterIPs[0])
	}
	if old != nil && old.Spec.ClusterIP != "" && spec.ClusterIP != old.Spec.ClusterIP {
		return fmt.Errorf("spec.clusterIP is %s, and cannot be changed", old.Spec.ClusterIP)
	}
	if spec.ClusterIP == corev1.ClusterIPNone {
		return nil
	}
	owners := map[netip.Addr]*corev1.Service{}
	for _, other := range others {
		for _, text := range other.Spec.ClusterIPs {
			addr, _ := netip.ParseAddr(text)
			owners[addr] = other
		}
	}
	for _, text := range spec.ClusterIPs {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return fmt.Errorf("spec.clusterIP %q is no address", text)
		}
		if owner := owners[addr]; owner != nil {
			return fmt.Errorf("%s is the cluster IP of %s/%s", addr, owner.Namespace, owner.Name)
		}
	}
	families, err := e.familiesOf(spec)
	if err != nil {
		return err
	}
	spec.ClusterIPs = spec.ClusterIPs[:min(len(spec.ClusterIPs), len(families))]
	for _, family := range families[len(spec.ClusterIPs):] {
		addr := freeClusterIP(family, owners)
		spec.ClusterIPs = append(spec.ClusterIPs, addr.String())
		e.assume("%s/%s gets the cluster IP %s. The API server may pick another.", service.Namespace, service.Name, addr)
	}
	spec.ClusterIP = spec.ClusterIPs[0]
	return nil
}

// familiesOf returns the IP families that a Service gets, the primary first.
func (e *Editor) familiesOf(spec *corev1.ServiceSpec) ([]corev1.IPFamily, error) {
	available := e.clusterFamilies()
	primary := available[0]
	if len(spec.IPFamilies) > 0 {
		primary = spec.IPFamilies[0]
	}
	if len(spec.ClusterIPs) > 0 {
		primary = familyOf(spec.ClusterIPs[0])
	}
	policy := ptr.Deref(spec.IPFamilyPolicy, corev1.IPFamilyPolicySingleStack)
	if spec.IPFamilyPolicy == nil && len(spec.ClusterIPs) > 1 {
		policy = corev1.IPFamilyPolicyRequireDualStack
	}
	switch {
	case !slices.Contains(available, primary):
		return nil, fmt.Errorf("the cluster shows no sign of the IP family %q", primary)
	case policy == corev1.IPFamilyPolicyRequireDualStack && len(available) == 1:
		return nil, errors.New("it requires dual stack, of which the cluster shows no sign")
	case policy == corev1.IPFamilyPolicySingleStack:
		return []corev1.IPFamily{primary}, nil
	}
	if available[0] != primary {
		slices.Reverse(available)
	}
	return available, nil
}

// clusterFamilies returns the families of the cluster IPs and the nodes' pod networks, the default first.
func (e *Editor) clusterFamilies() (families []corev1.IPFamily) {
	add := func(texts []string) {
		for _, text := range texts {
			if family := familyOf(text); family != "" && !slices.Contains(families, family) {
				families = append(families, family)
			}
		}
	}
	if apiServer, listed := e.find("Service", metav1.NamespaceDefault, "kubernetes").(*corev1.Service); listed {
		add(apiServer.Spec.ClusterIPs)
	}
	for _, service := range e.set.Services {
		add(service.Spec.ClusterIPs)
	}
	for _, node := range e.set.Nodes {
		add(node.Spec.PodCIDRs)
	}
	if len(families) == 0 {
		return []corev1.IPFamily{corev1.IPv4Protocol}
	}
	return families
}

// familyOf returns the family of an address or a network, or "" for other text.
func familyOf(text string) corev1.IPFamily {
	addr, _ := netip.ParseAddr(text)
	if network, err := netip.ParsePrefix(text); err == nil {
		addr = network.Addr()
	}
	switch {
	case addr.Is4():
		return corev1.IPv4Protocol
	case addr.Is6():
		return corev1.IPv6Protocol
	}
	return ""
}

// freeClusterIP returns the first free address after the lowest in use, as the input does not show the Services' network.
func freeClusterIP(family corev1.IPFamily, owners map[netip.Addr]*corev1.Service) netip.Addr {
	free := usualClusterIPs[family]
	inUse := slices.DeleteFunc(slices.Collect(maps.Keys(owners)), func(addr netip.Addr) bool { return addr.BitLen() != free.BitLen() })
	if len(inUse) > 0 {
		free = slices.MinFunc(inUse, netip.Addr.Compare)
	}
	for owners[free] != nil {
		free = free.Next()
	}
	return free
}

func nodePortsOf(spec *corev1.ServiceSpec) []int32 {
	ports := []int32{spec.HealthCheckNodePort}
	for _, port := range spec.Ports {
		ports = append(ports, port.NodePort)
	}
	return slices.DeleteFunc(ports, func(port int32) bool { return port == 0 })
}

func (e *Editor) assignNodePorts(service *corev1.Service, others []*corev1.Service) error {
	spec := &service.Spec
	owners := map[int32]*corev1.Service{}
	for _, other := range others {
		for _, port := range nodePortsOf(&other.Spec) {
			owners[port] = other
		}
	}
	for _, port := range nodePortsOf(spec) {
		if owner := owners[port]; owner != nil && owner != service {
			return fmt.Errorf("node port %d belongs to %s/%s", port, owner.Namespace, owner.Name)
		}
		owners[port] = service
	}
	assign := func(what string) int32 {
		port := int32(firstRandomNodePort)
		for owners[port] != nil {
			port++
		}
		owners[port] = service
		e.assume("%s/%s gets the %s %d. The API server may pick another.", service.Namespace, service.Name, what, port)
		return port
	}
	optsOut := spec.Type == corev1.ServiceTypeLoadBalancer && !ptr.Deref(spec.AllocateLoadBalancerNodePorts, true)
	for i := range spec.Ports {
		if hasNodePorts(spec) && !optsOut && spec.Ports[i].NodePort == 0 {
			spec.Ports[i].NodePort = assign("node port")
		}
	}
	if hasHealthCheck(spec) && spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = assign("health-check port")
	}
	return nil
}

func (e *Editor) dropSlices(service *corev1.Service) {
	e.set.EndpointSlices = slices.DeleteFunc(e.set.EndpointSlices, func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Namespace == service.Namespace && slice.Labels[discoveryv1.LabelServiceName] == service.Name
	})
}

// awaitNewPods leaves a Service's endpoints unknown if it selects no pod but those of a manifest that was not applied.
func (e *Editor) awaitNewPods() {
	for _, service := range e.set.Services {
		if !e.set.Unapplied[service] || len(service.Spec.Selector) == 0 {
			continue
		}
		selects := func(namespace string, podLabels labels.Set) bool {
			return namespace == service.Namespace && labels.SelectorFromSet(service.Spec.Selector).Matches(podLabels)
		}
		awaited := slices.IndexFunc(e.skipped, func(m *Manifest) bool { return selects(m.Namespace, m.podLabels()) })
		if awaited < 0 || slices.ContainsFunc(e.set.Pods, func(pod *corev1.Pod) bool { return selects(pod.Namespace, pod.Labels) }) {
			continue
		}
		// With a slice, package cluster selects no pods. As the Service is unapplied, it does not take the slice for all.
		empty := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: service.Name, Labels: map[string]string{discoveryv1.LabelServiceName: service.Name},
		}}
		e.set.EndpointSlices = with(e.set.EndpointSlices, empty)
		e.assume("The endpoints of %s/%s are unknown, because the pods of %s do not run yet.",
			service.Namespace, service.Name, e.skipped[awaited])
	}
}
