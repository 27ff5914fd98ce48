package objects

import (
	"cmp"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Merge makes one Set of the batches, and may change their objects. Of two sightings
// of an object, the more detailed is believed. If they are alike in that, the later is.
func Merge(batches []*Batch) Set {
	var items []item
	for _, b := range batches {
		for _, it := range b.items {
			it.inWholeList = it.inList && len(b.whole) > 0
			items = append(items, it)
		}
	}
	current := fillNamespaces(items)
	slices.SortStableFunc(items, func(a, b item) int {
		return cmp.Or(compareIdentity(a, b), cmp.Compare(a.detail, b.detail))
	})

	set := Set{
		Listed: map[string]bool{}, ListedIn: map[string]map[string]bool{},
		Partial: map[any]bool{}, Unapplied: map[any]bool{},
		Sources: make(map[any]packet.Source, len(items)),
	}
	for _, b := range batches {
		for _, s := range b.whole {
			set.markListed(s, current)
		}
	}
	var legacyEndpoints []item
	for sightings := range byObject(items) {
		if set.isNew(sightings) {
			set.noteNotApplied(sightings[len(sightings)-1], true)
			continue
		}
		best := combine(set.setAsideManifests(sightings))
		if best.kind == "Endpoints" {
			legacyEndpoints = append(legacyEndpoints, best)
		} else {
			set.add(best)
		}
	}
	set.inferHostNetwork()
	set.addEndpoints(legacyEndpoints)
	return set
}

// byObject yields the sightings of each object among sorted items.
func byObject(items []item) iter.Seq[[]item] {
	return func(yield func([]item) bool) {
		for len(items) > 0 {
			n := 1
			for n < len(items) && compareIdentity(items[0], items[n]) == 0 {
				n++
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}

func compareIdentity(a, b item) int {
	if a.kind != b.kind {
		return cmp.Compare(a.kind, b.kind)
	}
	return cmp.Or(cmp.Compare(a.object.GetNamespace(), b.object.GetNamespace()), cmp.Compare(a.object.GetName(), b.object.GetName()))
}

// fillNamespaces gives a namespace to each item whose text names none. That is the
// namespace of the only other object of its name, or else the user's current one.
// It returns its guess at the current one.
func fillNamespaces(items []item) (current string) {
	if !slices.ContainsFunc(items, lacksNamespace) {
		return corev1.NamespaceDefault
	}
	namespaceOf := namespacesByName(items)
	used := map[string]bool{}
	for _, it := range items {
		namespace := namespaceOf[nameOf(it)]
		if lacksNamespace(it) && namespace != "" {
			it.object.SetNamespace(namespace)
			used[namespace] = true
			current = namespace
		}
	}
	if len(used) != 1 {
		current = corev1.NamespaceDefault
	}
	for _, it := range items {
		if lacksNamespace(it) {
			it.object.SetNamespace(current)
		}
	}
	return current
}

func lacksNamespace(it item) bool { return it.object.GetNamespace() == "" && !clusterScoped(it.kind) }

type kindAndName struct{ kind, name string }

// nameOf gives Endpoints the name of their Service, whose namespace they share.
func nameOf(it item) kindAndName {
	if it.kind == "Endpoints" {
		return kindAndName{"Service", it.object.GetName()}
	}
	return kindAndName{it.kind, it.object.GetName()}
}

// namespacesByName has "" for a name that is used in several namespaces.
func namespacesByName(items []item) map[kindAndName]string {
	namespaces := map[kindAndName]string{}
	add := func(name kindAndName, namespace string) {
		if earlier, seen := namespaces[name]; seen && earlier != namespace {
			namespace = ""
		}
		namespaces[name] = namespace
	}
	for _, it := range items {
		namespace := it.object.GetNamespace()
		if namespace == "" {
			continue
		}
		add(nameOf(it), namespace)
		if ingress, ok := it.object.(*networkingv1.Ingress); ok {
			for _, service := range BackendsOf(ingress) {
				add(kindAndName{"Service", service}, namespace)
			}
		}
	}
	return namespaces
}

// BackendsOf names the Services that an Ingress leads to.
func BackendsOf(ingress *networkingv1.Ingress) (services []string) {
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			services = append(services, backend.Service.Name)
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP != nil {
			for _, path := range rule.HTTP.Paths {
				add(&path.Backend)
			}
		}
	}
	return services
}

func (s *Set) add(it item) {
	s.Sources[it.object] = it.source
	partial := it.detail <= excerpt
	switch o := it.object.(type) {
	case *corev1.Node:
		s.Nodes = append(s.Nodes, o)
	case *corev1.Namespace:
		s.Namespaces = append(s.Namespaces, o)
	case *corev1.Service:
		s.Services = append(s.Services, o)
		if !partial {
			defaultService(&o.Spec)
		}
	case *discoveryv1.EndpointSlice:
		s.EndpointSlices = append(s.EndpointSlices, o)
		partial = it.truncated || hasHiddenAddress(o)
	case *corev1.Pod:
		s.Pods = append(s.Pods, o)
	case *networkingv1.Ingress:
		s.Ingresses = append(s.Ingresses, o)
	case *networkingv1.IngressClass:
		s.IngressClasses = append(s.IngressClasses, o)
	case *Gateway:
		s.Gateways = append(s.Gateways, o)
	case *Route:
		o.Kind = it.kind
		s.Routes = append(s.Routes, o)
	case *ReferenceGrant:
		s.ReferenceGrants = append(s.ReferenceGrants, o)
	case *networkingv1.NetworkPolicy:
		s.NetworkPolicies = append(s.NetworkPolicies, o)
	case *corev1.ConfigMap:
		s.ConfigMaps = append(s.ConfigMaps, o)
	case *Registration:
		o.Kind = it.kind
		s.Registrations = append(s.Registrations, o)
	case *Workload:
		o.Kind = it.kind
		s.Workloads = append(s.Workloads, o)
	}
	if partial {
		s.Partial[it.object] = true
	}
	if it.detail == manifest {
		s.Unapplied[it.object] = true
	}
}

func (s *Set) markListed(whole scope, current string) {
	if whole.kind == "Endpoints" {
		whole.kind = "EndpointSlice"
	}
	switch whole.namespace {
	case "":
		s.Listed[whole.kind] = true
		return
	case currentNamespace:
		whole.namespace = current
	}
	if s.ListedIn[whole.kind] == nil {
		s.ListedIn[whole.kind] = map[string]bool{}
	}
	s.ListedIn[whole.kind][whole.namespace] = true
}
