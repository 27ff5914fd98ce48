package since

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// servicePair is a Service that both inputs have.
type servicePair struct{ before, now *cluster.Service }

func (c *comparer) pairServices() {
	before := c.servicesOf(c.before)
	for _, now := range c.now.Services {
		if old := before[now.String()]; old != nil {
			c.services = append(c.services, servicePair{old, now})
		}
	}
}

// servicesOf returns the Services in focus, by NAMESPACE/NAME.
func (c *comparer) servicesOf(one *cluster.Cluster) map[string]*cluster.Service {
	byName := map[string]*cluster.Service{}
	for _, s := range one.Services {
		if c.focus.hasService(s) {
			byName[s.String()] = s
		}
	}
	return byName
}

// quoteObject points at an API object, with a text that describes it.
func quoteObject(c *cluster.Cluster, object any, text string) report.Evidence {
	return paraphrase(c.Objects.Sources[object], text)
}

func (c *comparer) serviceChanges() (changes []*change) {
	before, now := c.servicesOf(c.before), c.servicesOf(c.now)
	for _, name := range keysOfBoth(before, now) {
		was, is := before[name], now[name]
		found := &change{subject: serviceSpec, services: []string{name}}
		switch {
		case was != nil && is != nil:
			changes = append(changes, c.compareService(was, is)...)
			continue
		case is == nil && c.now.Lists("Service", was.Namespace):
			found.words = "The cluster no longer has Service " + theServices
			found.evidence = append(found.evidence, older(quoteObject(c.before, was.Object, "Service "+name)))
		case was == nil && c.before.Lists("Service", is.Namespace):
			found.words = "The cluster now has Service " + theServices
			found.evidence = append(found.evidence, quoteObject(c.now, is.Object, "Service "+name))
		default:
			continue
		}
		changes = append(changes, found)
	}
	return changes
}

func (c *comparer) compareService(before, now *cluster.Service) (changes []*change) {
	if before.Object == nil || now.Object == nil {
		return nil
	}
	fields := serviceFields(before, now)
	// A table or a manifest does not show every field, so there an empty one is unknown.
	if !c.isWhole(before.Object, now.Object) {
		fields = slices.DeleteFunc(fields, func(f field) bool { return f.before == "" || f.now == "" })
	}
	if phrases := differing(fields...); phrases != nil {
		spec := &change{subject: serviceSpec, words: "Service " + theServices + ": " + strings.Join(phrases, ", ")}
		for _, f := range fields {
			if f.before != f.now {
				spec.evidence = append(spec.evidence,
					older(quoteObject(c.before, before.Object, f.name+": "+cmp.Or(f.before, "none"))),
					quoteObject(c.now, now.Object, f.name+": "+cmp.Or(f.now, "none")))
			}
		}
		changes = append(changes, spec)
	}
	// Other endpoints are what another selector is for, and no change of their own.
	if maps.Equal(before.Object.Spec.Selector, now.Object.Spec.Selector) && before.EndpointsKnown && now.EndpointsKnown {
		changes = append(changes, c.compareEndpoints(before, now)...)
		changes = append(changes, compareListeners(before, now)...)
	}
	for _, found := range changes {
		found.services = []string{now.String()}
	}
	return changes
}

// isWhole reports whether both inputs show all of an object, as the cluster has it.
func (c *comparer) isWhole(before, now any) bool {
	was, is := c.before.Objects, c.now.Objects
	return !was.Partial[before] && !was.Unapplied[before] && !is.Partial[now] && !is.Unapplied[now]
}

func serviceFields(before, now *cluster.Service) []field {
	was, is := &before.Object.Spec, &now.Object.Spec
	policy := map[bool]string{true: "Local", false: "Cluster"}
	fields := []field{
		{"type", string(before.Type), string(now.Type)},
		{"selector", labels.Set(was.Selector).String(), labels.Set(is.Selector).String()},
		{"externalTrafficPolicy", string(was.ExternalTrafficPolicy), string(is.ExternalTrafficPolicy)},
		{"internalTrafficPolicy", policy[before.InternalPolicyLocal], policy[now.InternalPolicyLocal]},
		{"loadBalancerSourceRanges", joined(before.SourceRanges), joined(now.SourceRanges)},
		{"sessionAffinity", string(was.SessionAffinity), string(is.SessionAffinity)},
		{"clusterIP", joined(before.ClusterIPs), joined(now.ClusterIPs)},
		{"externalIPs", joined(before.ExternalIPs), joined(now.ExternalIPs)},
		{"load balancer address", joined(before.LoadBalancerIPs), joined(now.LoadBalancerIPs)},
	}
	// A health check port comes and goes with the traffic policy.
	if before.HealthCheckPort != 0 && now.HealthCheckPort != 0 {
		fields = append(fields, field{"healthCheckNodePort", portText(before.HealthCheckPort), portText(now.HealthCheckPort)})
	}
	return append(fields, portFields(before.Ports, now.Ports)...)
}

func portFields(before, now []*cluster.Port) []field {
	ofPort := func(suffix string, was, is *cluster.Port) []field {
		return []field{
			{"targetPort" + suffix, targetText(was), targetText(is)},
			{"nodePort" + suffix, portText(was.NodePort), portText(is.NodePort)},
		}
	}
	old, current := portsByNumber(before), portsByNumber(now)
	fields := []field{{"ports", joined(slices.Collect(maps.Keys(old))), joined(slices.Collect(maps.Keys(current)))}}
	if len(before) == 1 && len(now) == 1 {
		return append(fields, ofPort("", before[0], now[0])...)
	}
	for _, number := range keysOfBoth(old, current) {
		if old[number] != nil && current[number] != nil {
			fields = append(fields, ofPort(" of "+number, old[number], current[number])...)
		}
	}
	return fields
}

func portsByNumber(ports []*cluster.Port) map[string]*cluster.Port {
	byNumber := map[string]*cluster.Port{}
	for _, port := range ports {
		byNumber[fmt.Sprintf("%d/%s", port.Port, port.Protocol)] = port
	}
	return byNumber
}

func portText(number uint16) string {
	if number == 0 {
		return ""
	}
	return fmt.Sprint(number)
}

func targetText(port *cluster.Port) string {
	return cmp.Or(port.Target.StrVal, portText(uint16(port.Target.IntVal)))
}
