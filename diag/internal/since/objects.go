package since

import (
	"encoding/json"
	"reflect"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// This file compares NetworkPolicies, Ingresses and the Gateway API's objects, part by part of their specs.

// part is one field of a spec.
type part struct {
	name  string
	value any
}

func (c *comparer) policyChanges() []*change {
	before, now := c.before.Objects.NetworkPolicies, c.now.Objects.NetworkPolicies
	return compareObjects(c, "NetworkPolicy", policies, before, now, func(p *networkingv1.NetworkPolicy) []part {
		return []part{
			{"podSelector", p.Spec.PodSelector}, {"policyTypes", p.Spec.PolicyTypes},
			{"ingress rules", p.Spec.Ingress}, {"egress rules", p.Spec.Egress},
		}
	})
}

func (c *comparer) ingressChanges() []*change {
	before, now := c.before.Objects.Ingresses, c.now.Objects.Ingresses
	return compareObjects(c, "Ingress", serviceSpec, before, now, func(i *networkingv1.Ingress) []part {
		return []part{{"ingressClassName", i.Spec.IngressClassName}, {"defaultBackend", i.Spec.DefaultBackend}, {"rules", i.Spec.Rules}}
	})
}

func (c *comparer) gatewayChanges() []*change {
	before, now := c.before.Objects, c.now.Objects
	changes := compareObjects(c, "Gateway", serviceSpec, before.Gateways, now.Gateways, func(g *objects.Gateway) []part {
		return []part{{"gatewayClassName", g.Spec.GatewayClassName}, {"listeners", g.Spec.Listeners}}
	})
	routeParts := func(r *objects.Route) []part {
		return []part{{"parentRefs", r.Spec.ParentRefs}, {"hostnames", r.Spec.Hostnames}, {"rules", r.Spec.Rules}}
	}
	wasByKind, isByKind := routesByKind(before.Routes), routesByKind(now.Routes)
	for _, kind := range keysOfBoth(wasByKind, isByKind) {
		changes = append(changes, compareObjects(c, kind, serviceSpec, wasByKind[kind], isByKind[kind], routeParts)...)
	}
	grantParts := func(g *objects.ReferenceGrant) []part {
		return []part{{"from list", g.Spec.From}, {"to list", g.Spec.To}}
	}
	return append(changes, compareObjects(c, "ReferenceGrant", serviceSpec, before.ReferenceGrants, now.ReferenceGrants, grantParts)...)
}

func routesByKind(routes []*objects.Route) map[string][]*objects.Route {
	byKind := map[string][]*objects.Route{}
	for _, route := range routes {
		byKind[route.Kind] = append(byKind[route.Kind], route)
	}
	return byKind
}

func compareObjects[T metav1.Object](c *comparer, kind string, s subject, before, now []T, partsOf func(T) []part) (changes []*change) {
	byName := func(objects []T) map[string]T {
		named := map[string]T{}
		for _, o := range objects {
			if c.focus.hasNamespace(o.GetNamespace()) {
				named[o.GetNamespace()+"/"+o.GetName()] = o
			}
		}
		return named
	}
	old, current := byName(before), byName(now)
	for _, name := range keysOfBoth(old, current) {
		was, had := old[name]
		is, has := current[name]
		namespace, _, _ := strings.Cut(name, "/")
		found := &change{subject: s, namespace: namespace}
		switch {
		case !has && c.now.Lists(kind, namespace):
			found.words = kind + " " + name + " was deleted"
			found.evidence = append(found.evidence, older(quoteObject(c.before, was, describeParts(partsOf(was)))))
		case !had && c.before.Lists(kind, namespace):
			found.words = kind + " " + name + " was created"
			found.evidence = append(found.evidence, quoteObject(c.now, is, describeParts(partsOf(is))))
		case had && has && !c.before.Objects.Partial[was] && !c.now.Objects.Partial[is]:
			var edited []string
			oldParts := partsOf(was)
			for i, p := range partsOf(is) {
				if !equality.Semantic.DeepEqual(oldParts[i].value, p.value) {
					edited = append(edited, p.name)
					found.evidence = append(found.evidence, older(quoteObject(c.before, was, oldParts[i].String())))
					found.evidence = append(found.evidence, quoteObject(c.now, is, p.String()))
				}
			}
			if edited != nil {
				found.words = "The " + analysis.List(edited) + " of " + kind + " " + name + " changed"
			}
		}
		if found.words != "" {
			changes = append(changes, found)
		}
	}
	return changes
}

func (p part) String() string {
	text, _ := json.Marshal(p.value) // API objects always encode
	return p.name + ": " + string(text)
}

func describeParts(parts []part) string {
	var texts []string
	for _, p := range parts {
		if !reflect.ValueOf(p.value).IsZero() {
			texts = append(texts, p.String())
		}
	}
	return strings.Join(texts, ", ")
}
