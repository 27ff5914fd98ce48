package objects

import (
	"encoding/json"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
)

// Lists states which kinds the batch holds in full, where the caller knows that.
// The map has the one namespace that is listed of each kind, or "" for all.
func (b *Batch) Lists(whole map[string]string) {
	b.whole = nil
	for kind, namespace := range whole {
		b.whole = append(b.whole, scope{kind, namespace})
	}
}

// MarkChanges sets Changing to the Services that differ from an earlier listing of the same cluster.
func (s *Set) MarkChanges(earlier Set) {
	s.Changing = map[string]bool{}
	before := earlier.proxyInputs()
	for service, now := range s.proxyInputs() {
		if !slices.Equal(before[service], now) {
			s.Changing[service] = true
		}
	}
}

// proxyInputs returns, for each Service, all that kube-proxy makes its rules from,
// as sorted lines of JSON. They do not depend on how the endpoints are spread over slices.
func (s *Set) proxyInputs() map[string][]string {
	facts := map[string][]string{}
	add := func(service string, parts ...any) {
		text, _ := json.Marshal(parts) // API objects always encode
		facts[service] = append(facts[service], string(text))
	}
	for _, service := range s.Services {
		add(service.Namespace+"/"+service.Name, service.Spec, service.Status.LoadBalancer)
	}
	for _, slice := range s.EndpointSlices {
		for _, e := range slice.Endpoints {
			add(slice.Namespace+"/"+slice.Labels[discoveryv1.LabelServiceName], slice.Ports, e.Addresses, e.Conditions, e.NodeName, e.Hints)
		}
	}
	for _, list := range facts {
		slices.Sort(list)
	}
	return facts
}
