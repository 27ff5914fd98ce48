package objects

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// This file finds the manifests that the cluster's own objects contradict.

// hasServerFields reports whether an object has been through the API server.
func hasServerFields(object metav1.Object) bool {
	return object.GetUID() != "" || object.GetResourceVersion() != ""
}

// isNew reports whether these sightings are all manifests of a Service or a
// NetworkPolicy that a whole list of its kind lacks.
func (s *Set) isNew(sightings []item) bool {
	kind := sightings[0].kind
	if kind != "Service" && kind != "NetworkPolicy" {
		return false
	}
	for _, it := range sightings {
		// A manifest may set its own cluster IP, but in a list that is taken for a stored Service.
		asWritten := it.detail == manifest || (it.detail == stored && !it.inList)
		if !asWritten || it.inWholeList || hasServerFields(it.object) {
			return false
		}
	}
	return s.Listed[kind] || s.ListedIn[kind][sightings[0].object.GetNamespace()]
}

// setAsideManifests lists in NotApplied each manifest that differs from the
// cluster's object. It returns the sightings that may still describe that object.
func (s *Set) setAsideManifests(sightings []item) []item {
	if len(sightings) == 1 {
		return sightings
	}
	var kept []item
	for _, it := range sightings {
		actual, found := actualFor(it, sightings)
		if found && differs(it.object, actual) {
			s.noteNotApplied(it, false)
		}
		fillsGaps := it.detail == manifest && actual.detail != stored
		if !found || fillsGaps {
			kept = append(kept, it)
		}
	}
	return kept
}

func (s *Set) noteNotApplied(it item, isNew bool) {
	s.NotApplied = append(s.NotApplied, NotApplied{
		Kind: it.kind, Namespace: it.object.GetNamespace(), Name: it.object.GetName(), Source: it.source, New: isNew,
	})
}

// actualFor returns the most detailed sighting that shows the cluster's object,
// if the given one is only a manifest of it.
func actualFor(it item, sightings []item) (item, bool) {
	for _, other := range slices.Backward(sightings) {
		if isManifestOf(it, other) {
			return other, true
		}
	}
	return item{}, false
}

func isManifestOf(it, actual item) bool {
	switch {
	case it.detail == manifest:
		return actual.detail != manifest && actual.detail != excerpt
	case it.detail != stored || !actual.showsWholeSpec() || it.inWholeList:
		return false
	case !hasServerFields(it.object):
		return actual.detail == described || actual.inWholeList || hasServerFields(actual.object)
	}
	// A file that was saved from the cluster keeps its resourceVersion when it is edited.
	order, err := resourceversion.CompareResourceVersion(it.object.GetResourceVersion(), actual.object.GetResourceVersion())
	return actual.inWholeList && err == nil && order <= 0
}

func (it item) showsWholeSpec() bool {
	describedPolicy := it.detail == described && it.kind == "NetworkPolicy"
	return it.detail == stored || describedPolicy
}

// differs reports whether applying a manifest would change something that bears on traffic.
func differs(wanted metav1.Object, actual item) bool {
	if service, ok := wanted.(*corev1.Service); ok {
		return serviceDiffers(service.Spec.DeepCopy(), actual)
	}
	if !actual.showsWholeSpec() {
		return false
	}
	switch want := wanted.(type) {
	case *networkingv1.NetworkPolicy:
		have := actual.object.(*networkingv1.NetworkPolicy)
		return !equality.Semantic.DeepEqual(policyWithDefaults(&want.Spec), policyWithDefaults(&have.Spec))
	case *networkingv1.Ingress:
		have := actual.object.(*networkingv1.Ingress)
		return !isPartOf(want.Spec, have.Spec) || !slices.Equal(BackendsOf(want), BackendsOf(have))
	case *Route:
		return !slices.Equal(want.services(), actual.object.(*Route).services())
	case *corev1.Pod:
		have := actual.object.(*corev1.Pod)
		return !isPartOf(want.Labels, have.Labels) || podSpecDiffers(&want.Spec, &have.Spec)
	case *Workload:
		wantPod, havePod := &want.Spec.Template, &actual.object.(*Workload).Spec.Template
		return !isPartOf(wantPod.Labels, havePod.Labels) || podSpecDiffers(&wantPod.Spec, &havePod.Spec)
	case *corev1.ConfigMap:
		return !maps.Equal(want.Data, actual.object.(*corev1.ConfigMap).Data)
	case *discoveryv1.EndpointSlice:
		have := actual.object.(*discoveryv1.EndpointSlice)
		return !isPartOf(want.Endpoints, have.Endpoints) || !isPartOf(want.Ports, have.Ports)
	case *endpoints:
		return !isPartOf(want.Subsets, actual.object.(*endpoints).Subsets)
	}
	return !isPartOf(wanted.GetLabels(), actual.object.GetLabels())
}

// isPartOf reports whether all that is set in want has the same value in have.
func isPartOf(want, have any) bool { return equality.Semantic.DeepDerivative(want, have) }

// serviceDiffers changes want. Of a row in a table, it compares only what rows show.
func serviceDiffers(want *corev1.ServiceSpec, actual item) bool {
	have := actual.object.(*corev1.Service).Spec.DeepCopy()
	defaultService(want)
	if actual.detail != row {
		defaultService(have)
	}
	selectorShown := actual.detail != row || have.Selector != nil
	switch {
	case want.Type != have.Type, len(want.Ports) != len(have.Ports):
		return true
	case want.ClusterIP != "" && want.ClusterIP != have.ClusterIP:
		return true
	case selectorShown && !maps.Equal(want.Selector, have.Selector):
		return true
	}
	for _, port := range want.Ports {
		if !slices.ContainsFunc(have.Ports, func(p corev1.ServicePort) bool { return portIsApplied(port, p) }) {
			return true
		}
	}
	if actual.detail == row {
		return false
	}
	// Older kubectl does not describe these, so only a stored object can lack them.
	if actual.detail == stored {
		sameRanges := slices.Equal(want.LoadBalancerSourceRanges, have.LoadBalancerSourceRanges)
		if !sameRanges || isInternalLocal(want) != isInternalLocal(have) {
			return true
		}
	}
	return want.ExternalTrafficPolicy != have.ExternalTrafficPolicy ||
		!slices.Equal(want.ExternalIPs, have.ExternalIPs) ||
		cmp.Or(want.SessionAffinity, corev1.ServiceAffinityNone) != cmp.Or(have.SessionAffinity, corev1.ServiceAffinityNone)
}

func isInternalLocal(spec *corev1.ServiceSpec) bool {
	return spec.InternalTrafficPolicy != nil && *spec.InternalTrafficPolicy == corev1.ServiceInternalTrafficPolicyLocal
}

func portIsApplied(want, have corev1.ServicePort) bool {
	nodePortFits := want.NodePort == 0 || want.NodePort == have.NodePort
	targetFits := have.TargetPort == intstr.IntOrString{} || want.TargetPort == have.TargetPort
	return want.Port == have.Port && want.Protocol == have.Protocol && nodePortFits && targetFits
}

// podSpecDiffers ignores further containers in have, which a webhook may have injected.
func podSpecDiffers(want, have *corev1.PodSpec) bool {
	samePort := func(a, b corev1.ContainerPort) bool {
		hostPortFits := a.HostPort == b.HostPort || have.HostNetwork // where it defaults to the container's port
		return a.Name == b.Name && a.ContainerPort == b.ContainerPort && a.Protocol == b.Protocol && hostPortFits
	}
	for _, container := range want.Containers {
		i := slices.IndexFunc(have.Containers, func(c corev1.Container) bool { return c.Name == container.Name })
		if i < 0 || !slices.EqualFunc(container.Ports, have.Containers[i].Ports, samePort) {
			return true
		}
	}
	return want.HostNetwork != have.HostNetwork
}

// policyWithDefaults returns a copy with what the API server fills in.
func policyWithDefaults(written *networkingv1.NetworkPolicySpec) *networkingv1.NetworkPolicySpec {
	spec := written.DeepCopy()
	if len(spec.PolicyTypes) == 0 {
		spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
		if len(spec.Egress) > 0 {
			spec.PolicyTypes = append(spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		}
	}
	slices.Sort(spec.PolicyTypes)
	defaultProtocols := func(ports []networkingv1.NetworkPolicyPort) {
		for i := range ports {
			ports[i].Protocol = cmp.Or(ports[i].Protocol, new(corev1.ProtocolTCP))
		}
	}
	for _, rule := range spec.Ingress {
		defaultProtocols(rule.Ports)
	}
	for _, rule := range spec.Egress {
		defaultProtocols(rule.Ports)
	}
	return spec
}
