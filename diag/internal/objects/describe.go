package objects

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// description is one object as kubectl describe prints it. Indentation is
// ignored, as pastes often lose it.
type description struct {
	source packet.Source
	fields []field
	// fragment says that lines may be missing.
	fragment bool
}

// field is a "Key: value" line, with the lines under it that have no key.
type field struct {
	key   string
	lines []string
	line  int
}

func (f field) value() string {
	if value := strings.TrimSpace(strings.Join(f.lines, "\n")); value != "<none>" {
		return value
	}
	return ""
}

func (d description) find(key string) (field, bool) {
	if i := slices.IndexFunc(d.fields, func(f field) bool { return f.key == key }); i >= 0 {
		return d.fields[i], true
	}
	return field{}, false
}

func (d description) has(key string) bool {
	_, ok := d.find(key)
	return ok
}

func (d description) get(key string) string {
	f, _ := d.find(key)
	return f.value()
}

func (d description) at(f field) packet.Source {
	return packet.Source{File: d.source.File, Line: f.line}
}

var fieldLine = regexp.MustCompile(`^([A-Z][\w-]*(?: [A-Za-z][\w-]*){0,3}):(?:\s+(.*)|$)`)

// ReadDescription reads what kubectl describe prints of Services, Endpoints,
// Ingresses and NetworkPolicies, and the addresses, labels and state of Nodes and Pods.
func ReadDescription(text string, origin Origin) *Batch {
	b := &Batch{}
	command := parseCommand(origin.Command)
	for _, d := range splitDescriptions(text, origin) {
		items := d.items(b)
		if items == nil {
			b.Ignored++
		}
		for _, it := range items {
			if it.detail == described && !d.isWhole() {
				it.detail = excerpt
			}
			command.setNamespace(it)
			b.items = append(b.items, it)
		}
	}
	if !origin.Fragment && len(b.Problems) == 0 && !command.narrow() {
		b.whole = evidentScopes(b.items)
	}
	return b
}

// splitDescriptions starts a description at each "Name:" that is not nested in another.
func splitDescriptions(text string, origin Origin) (all []description) {
	at := origin.Source
	margin := 0
	for line := range strings.Lines(text) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		line = strings.TrimSpace(line)
		m := fieldLine.FindStringSubmatch(line)
		nested := len(all) > 0 && indent > margin
		if m != nil && m[1] == "Name" && !nested {
			all = append(all, description{source: at, fragment: origin.Fragment})
			margin = indent
		}
		if len(all) > 0 && line != "" {
			d := &all[len(all)-1]
			if m != nil {
				d.fields = append(d.fields, field{key: m[1], lines: []string{m[2]}, line: at.Line})
			} else {
				last := &d.fields[len(d.fields)-1]
				last.lines = append(last.lines, line)
			}
		}
		at.Line++
	}
	return all
}

// isWhole reports whether the description has one of the fields that kubectl prints last.
func (d description) isWhole() bool {
	return !d.fragment && slices.ContainsFunc([]string{"Events", "External Traffic Policy", "Policy Types"}, d.has)
}

// items tells the kind by the fields, as a description does not name it.
func (d description) items(b *Batch) []item {
	meta := d.metadata()
	hasIngressFields := d.has("Address") || d.has("Default backend")
	switch {
	case meta.Name == "":
		return nil
	case d.has("Roles"):
		return []item{{kind: "Node", object: d.node(meta), source: d.source, detail: row}}
	case d.has("Node") && d.has("Status"):
		return []item{{kind: "Pod", object: d.pod(meta), source: d.source, detail: row}}
	case d.has("Subsets"):
		e, whole := d.endpoints(meta)
		return []item{{kind: "Endpoints", object: e, source: d.source, detail: described, truncated: !whole}}
	case d.has("Rules") && hasIngressFields:
		return []item{{kind: "Ingress", object: d.ingress(meta), source: d.source, detail: described}}
	case d.has("PodSelector"):
		return d.policy(meta, b)
	case slices.Contains([]string{"ClusterIP", "NodePort", "LoadBalancer", "ExternalName"}, d.get("Type")):
		return d.service(meta, b)
	}
	return nil
}

func (d description) metadata() metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Name: d.get("Name"), Namespace: d.get("Namespace")}
	if d.has("Labels") {
		meta.Labels = parseLabels(d.get("Labels"))
	}
	annotations, _ := d.find("Annotations")
	for _, line := range annotations.lines {
		key, value, found := strings.Cut(line, ": ")
		if found && !strings.ContainsAny(key, ` "`) {
			metav1.SetMetaDataAnnotation(&meta, key, strings.TrimSpace(value))
		}
	}
	return meta
}

var describedBackend = regexp.MustCompile(`^(?:(/\S*)\s+)?([a-z0-9-]+):([\w-]+)(?:\s+\(|$)`)

// parseBackend reads "[/PATH] SERVICE:PORT (ENDPOINTS)".
func parseBackend(text string) (networkingv1.HTTPIngressPath, bool) {
	m := describedBackend.FindStringSubmatch(text)
	if m == nil {
		return networkingv1.HTTPIngressPath{}, false
	}
	backend := networkingv1.IngressBackend{Service: serviceBackend(m[2], intstr.Parse(m[3]))}
	return networkingv1.HTTPIngressPath{Path: m[1], Backend: backend}, true
}

func (d description) ingress(meta metav1.ObjectMeta) *networkingv1.Ingress {
	ingress := &networkingv1.Ingress{ObjectMeta: meta}
	spec := &ingress.Spec
	setIngressAddresses(ingress, d.get("Address"))
	if class := d.get("Ingress Class"); class != "" {
		spec.IngressClassName = &class
	}
	// Older kubectl prints default-http-backend where there is none.
	fallback, found := parseBackend(d.get("Default backend"))
	if found && fallback.Backend.Service.Name != "default-http-backend" {
		spec.DefaultBackend = &fallback.Backend
	}
	for line := range strings.Lines(d.get("TLS")) {
		if secret, hosts, ok := strings.Cut(line, " terminates "); ok {
			spec.TLS = append(spec.TLS, networkingv1.IngressTLS{SecretName: secret, Hosts: splitList(hosts)})
		}
	}
	rules, _ := d.find("Rules")
	spec.Rules = readIngressRules(rules.lines)
	return ingress
}

// readIngressRules reads a table in which each host has a line, and its paths follow below.
func readIngressRules(lines []string) (rules []networkingv1.IngressRule) {
	for _, line := range lines {
		cells := strings.Fields(line)
		path, isPath := parseBackend(line)
		switch {
		case len(cells) == 0, cells[0] == "Host", cells[0] == "----":
		case !isPath:
			rule := networkingv1.IngressRule{Host: ruleHost(cells[0])}
			rule.HTTP = &networkingv1.HTTPIngressRuleValue{}
			rules = append(rules, rule)
		case len(rules) > 0:
			http := rules[len(rules)-1].HTTP
			http.Paths = append(http.Paths, path)
		}
	}
	return rules
}

func ruleHost(shown string) string {
	if shown == "*" {
		return ""
	}
	return shown
}

func (d description) node(meta metav1.ObjectMeta) *corev1.Node {
	node := &corev1.Node{ObjectMeta: meta}
	node.Spec.PodCIDR = d.get("PodCIDR")
	node.Spec.PodCIDRs = splitList(d.get("PodCIDRs"))
	node.Status.NodeInfo.KubeletVersion = d.get("Kubelet Version")
	for _, f := range d.fields {
		kind := corev1.NodeAddressType(f.key)
		isIP := kind == corev1.NodeInternalIP || kind == corev1.NodeExternalIP
		if isIP && isAddress(f.value()) {
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: kind, Address: f.value()})
		}
	}
	if status := d.condition("Ready"); status != "" {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
	}
	return node
}

func (d description) pod(meta metav1.ObjectMeta) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: meta}
	pod.Spec.NodeName, pod.Status.HostIP, _ = strings.Cut(d.get("Node"), "/")
	summary, _, _ := strings.Cut(d.get("Status"), " ")
	waitingFor := d.waitingReason()
	setPodStatus(pod, summary, waitingFor == "" && d.condition("Ready") != corev1.ConditionFalse)
	pod.Status.Reason = cmp.Or(pod.Status.Reason, waitingFor)
	setPodIP(pod, d.get("IP"))
	return pod
}

// waitingReason says why a container of a pod is not running, such as "CrashLoopBackOff".
func (d description) waitingReason() string {
	for i, f := range d.fields[1:] {
		before := d.fields[i]
		if f.key == "Reason" && before.key == "State" && before.value() == "Waiting" {
			return f.value()
		}
	}
	return ""
}

func (d description) condition(name string) corev1.ConditionStatus {
	for line := range strings.Lines(d.get("Conditions")) {
		cells := strings.Fields(line)
		if len(cells) > 1 && cells[0] == name {
			return corev1.ConditionStatus(cells[1])
		}
	}
	return ""
}
