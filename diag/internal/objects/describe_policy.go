package objects

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// policyRule is an ingress or an egress rule.
type policyRule struct {
	ports []networkingv1.NetworkPolicyPort
	peers []networkingv1.NetworkPolicyPeer
}

// policyReader reads the fields of a described NetworkPolicy, in order.
type policyReader struct {
	spec networkingv1.NetworkPolicySpec
	// direction is empty before the first rules.
	direction networkingv1.PolicyType
	// rule is nil between rules.
	rule *policyRule
}

// ruleSeparator is the line between two rules of one direction.
const ruleSeparator = "----------"

// policy returns nothing unless it can read the whole NetworkPolicy, since a
// part of one would deny what the rest allows.
func (d description) policy(meta metav1.ObjectMeta, b *Batch) []item {
	if !d.has("Policy Types") || d.fragment {
		b.problem(d.source, "NetworkPolicy %s is not shown whole, so it is not used", meta.Name)
		return nil
	}
	var r policyReader
	start := slices.IndexFunc(d.fields, func(f field) bool { return f.key == "PodSelector" })
	for _, f := range d.fields[start:] {
		err := r.read(f.key, strings.TrimSpace(f.lines[0]))
		if err != nil {
			b.problem(d.at(f), "NetworkPolicy %s has a %s that cannot be read: %v", meta.Name, f.key, err)
			return nil
		}
		if f.key == "Policy Types" { // the last field
			break
		}
		if slices.Contains(f.lines, ruleSeparator) {
			r.endRule()
		}
	}
	policy := &networkingv1.NetworkPolicy{ObjectMeta: meta, Spec: r.spec}
	return []item{{kind: "NetworkPolicy", object: policy, source: d.source, detail: described}}
}

func (r *policyReader) read(key, value string) error {
	switch {
	case key == "Allowing ingress traffic":
		r.direction = networkingv1.PolicyTypeIngress
	case key == "Allowing egress traffic":
		r.endRule()
		r.direction = networkingv1.PolicyTypeEgress
	case key == "Policy Types":
		r.endRule()
		for _, name := range splitList(value) {
			r.spec.PolicyTypes = append(r.spec.PolicyTypes, networkingv1.PolicyType(name))
		}
	case r.direction != "":
		if r.rule == nil {
			r.rule = &policyRule{}
		}
		return r.rule.read(key, value)
	case key == "PodSelector":
		selector, err := parseSelector(value)
		if err != nil {
			return err
		}
		r.spec.PodSelector = *selector
	default:
		return errors.New("it is outside any rule")
	}
	return nil
}

func (r *policyReader) endRule() {
	switch {
	case r.rule == nil:
	case r.direction == networkingv1.PolicyTypeIngress:
		r.spec.Ingress = append(r.spec.Ingress, networkingv1.NetworkPolicyIngressRule{Ports: r.rule.ports, From: r.rule.peers})
	default:
		r.spec.Egress = append(r.spec.Egress, networkingv1.NetworkPolicyEgressRule{Ports: r.rule.ports, To: r.rule.peers})
	}
	r.rule = nil
}

func (r *policyRule) read(key, value string) error {
	switch {
	case strings.HasPrefix(value, "<any>"): // which an empty list means
		return nil
	case key == "To Port" || key == "To Port Range":
		return r.addPort(value, key == "To Port Range")
	case key == "From" || key == "To":
		r.peers = append(r.peers, networkingv1.NetworkPolicyPeer{})
		return nil
	case len(r.peers) == 0:
		return errors.New("it follows no From or To")
	}
	return setPeerField(&r.peers[len(r.peers)-1], key, value)
}

var policyPort = regexp.MustCompile(`^(\S+)/(TCP|UDP|SCTP)$`)

func (r *policyRule) addPort(text string, isRange bool) error {
	m := policyPort.FindStringSubmatch(text)
	if m == nil {
		return errors.New("it is not PORT/PROTOCOL")
	}
	port := networkingv1.NetworkPolicyPort{Protocol: new(protocol(m[2]))}
	first := m[1]
	if isRange {
		var last string
		first, last, _ = strings.Cut(m[1], "-")
		port.EndPort = new(portNumber(last))
	}
	if first != "<nil>" { // which stands for every port of the protocol
		port.Port = new(intstr.Parse(first))
	}
	r.ports = append(r.ports, port)
	return nil
}

func setPeerField(peer *networkingv1.NetworkPolicyPeer, key, value string) (err error) {
	switch {
	case key == "PodSelector" && peer.PodSelector == nil:
		peer.PodSelector, err = parseSelector(value)
	case key == "NamespaceSelector" && peer.NamespaceSelector == nil:
		peer.NamespaceSelector, err = parseSelector(value)
	case key == "IPBlock" && peer.IPBlock == nil:
		peer.IPBlock = &networkingv1.IPBlock{}
	case key == "CIDR" && peer.IPBlock != nil:
		peer.IPBlock.CIDR = value
	case key == "Except" && peer.IPBlock != nil:
		peer.IPBlock.Except = splitList(value)
	default:
		err = errors.New("it is not expected here")
	}
	return err
}

// parseSelector reads "<none>" as the empty selector, which selects everything.
func parseSelector(text string) (*metav1.LabelSelector, error) {
	if strings.HasPrefix(text, "<none>") {
		return &metav1.LabelSelector{}, nil
	}
	return metav1.ParseToLabelSelector(text)
}
