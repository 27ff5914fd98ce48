package objects

import (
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

var fieldLine = regexp.MustCompile(`^([A-Z][\w-]*(?: [A-Za-z][\w-]*){0,3}):(?:\s+(.*)|$)`)

// ReadDescription reads what kubectl describe prints of Services, Endpoints
// and Ingresses, and the addresses and labels of Nodes and Pods.
func ReadDescription(text string, origin Origin) *Batch {
	var all []description
	at, margin := origin.Source, 0
	for line := range strings.Lines(text) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		line = strings.TrimSpace(line)
		m := fieldLine.FindStringSubmatch(line)
		if m != nil && m[1] == "Name" && (len(all) == 0 || indent <= margin) {
			all, margin = append(all, description{source: at}), indent
		}
		if len(all) > 0 && line != "" {
			if d := &all[len(all)-1]; m != nil {
				d.fields = append(d.fields, field{m[1], []string{m[2]}, at.Line})
			} else {
				f := &d.fields[len(d.fields)-1]
				f.lines = append(f.lines, line)
			}
		}
		at.Line++
	}
	b := &Batch{}
	command := parseCommand(origin.Command)
	for _, d := range all {
		items := d.items(b)
		if items == nil {
			b.Ignored++
		}
		for _, it := range items {
			// kubectl ends each description with its events.
			if it.detail == described && (origin.Fragment || !d.has("Events") && !d.has("External Traffic Policy")) {
				it.detail = excerpt
			}
			command.place(it)
			b.items = append(b.items, it)
		}
	}
	if !origin.Fragment && len(b.Problems) == 0 && !command.narrow() {
		b.whole = evidentScopes(b.items)
	}
	return b
}

func (d description) items(b *Batch) []item {
	meta := metav1.ObjectMeta{Name: d.get("Name"), Namespace: d.get("Namespace")}
	if d.has("Labels") {
		meta.Labels = parseLabels(d.get("Labels"))
	}
	annotations, _ := d.find("Annotations")
	for _, line := range annotations.lines {
		if key, value, ok := strings.Cut(line, ": "); ok && !strings.ContainsAny(key, ` "`) {
			metav1.SetMetaDataAnnotation(&meta, key, strings.TrimSpace(value))
		}
	}
	it := item{source: d.source, detail: described}
	switch {
	case meta.Name == "":
		return nil
	case d.has("Roles"):
		it.kind, it.object, it.detail = "Node", d.node(meta), row
	case d.has("Node") && d.has("Status"):
		it.kind, it.object, it.detail = "Pod", d.pod(meta), row
	case d.has("Subsets"):
		e, whole := d.endpoints(meta)
		it.kind, it.object, it.truncated = "Endpoints", e, !whole
	case d.has("Rules") && (d.has("Address") || d.has("Default backend")):
		it.kind, it.object = "Ingress", d.ingress(meta)
	case slices.Contains([]string{"ClusterIP", "NodePort", "LoadBalancer", "ExternalName"}, d.get("Type")):
		return d.service(meta, b)
	default:
		return nil
	}
	return []item{it}
}

var describedPort = regexp.MustCompile(`^(?:(\S+)\s+)?([\w-]+)/(TCP|UDP|SCTP)$`)

// service returns the Service and, if they are shown, its Endpoints.
func (d description) service(meta metav1.ObjectMeta, b *Batch) []item {
	service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Type:                     corev1.ServiceType(d.get("Type")),
		ExternalName:             d.get("External Name"),
		ExternalIPs:              addresses(d.get("External IPs")),
		SessionAffinity:          corev1.ServiceAffinity(d.get("Session Affinity")),
		ExternalTrafficPolicy:    corev1.ServiceExternalTrafficPolicy(d.get("External Traffic Policy")),
		HealthCheckNodePort:      portNumber(d.get("HealthCheck NodePort")),
		LoadBalancerSourceRanges: splitList(d.get("LoadBalancer Source Ranges")),
	}}
	spec := &service.Spec
	if d.has("Selector") {
		spec.Selector = parseLabels(d.get("Selector"))
	}
	if spec.ClusterIPs = addresses(d.get("IPs")); spec.ClusterIPs == nil {
		spec.ClusterIPs = addresses(d.get("IP"))
	}
	if len(spec.ClusterIPs) > 0 {
		spec.ClusterIP = spec.ClusterIPs[0]
	}
	for _, family := range splitList(d.get("IP Families")) {
		spec.IPFamilies = append(spec.IPFamilies, corev1.IPFamily(family))
	}
	if policy := d.get("Internal Traffic Policy"); policy != "" {
		spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicy(policy))
	}
	for _, address := range splitList(d.get("LoadBalancer Ingress")) {
		if mode, ok := strings.CutPrefix(address, "("); !ok {
			addLoadBalancer(service, address)
		} else if all := service.Status.LoadBalancer.Ingress; len(all) > 0 {
			all[len(all)-1].IPMode = new(corev1.LoadBalancerIPMode(strings.TrimSuffix(mode, ")")))
		}
	}

	e := &endpoints{ObjectMeta: metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace}}
	backends := item{kind: "Endpoints", object: e, detail: described}
	port, shown := &corev1.ServicePort{}, 0
	for _, f := range d.fields {
		m := describedPort.FindStringSubmatch(strings.TrimSpace(f.lines[0]))
		switch {
		case f.key == "Endpoints":
			if shown++; shown == 1 {
				backends.source = packet.Source{File: d.source.File, Line: f.line}
			}
			if !e.addAll(f.value(), corev1.EndpointPort{Name: port.Name, Protocol: port.Protocol}) {
				backends.truncated = true
			}
		case f.key != "Port" && f.key != "TargetPort" && f.key != "NodePort":
		case m == nil || f.key != "TargetPort" && portNumber(m[2]) == 0:
			b.problem(packet.Source{File: d.source.File, Line: f.line}, "Service %s has a %s that cannot be read: %q", meta.Name, f.key, f.lines[0])
			return nil
		case f.key == "Port":
			spec.Ports = append(spec.Ports, corev1.ServicePort{Name: strings.TrimPrefix(m[1], "<unset>"), Port: portNumber(m[2]), Protocol: protocol(m[3])})
			port = &spec.Ports[len(spec.Ports)-1]
		case f.key == "TargetPort":
			port.TargetPort = intstr.Parse(m[2])
		default:
			port.NodePort = portNumber(m[2])
		}
	}
	items := []item{{kind: "Service", object: service, source: d.source, detail: described}}
	if shown > 0 {
		backends.truncated = backends.truncated || shown < len(spec.Ports)
		items = append(items, backends)
	}
	return items
}

// addresses returns a list's items, without those that its author has hidden.
func addresses(list string) []string {
	var kept []string
	for _, address := range splitList(list) {
		if isAddress(address) || address == corev1.ClusterIPNone {
			kept = append(kept, address)
		}
	}
	return kept
}

// endpoints also reports whether every address could be read.
func (d description) endpoints(meta metav1.ObjectMeta) (*endpoints, bool) {
	e, whole := &endpoints{ObjectMeta: meta}, true
	parse := func(f field) (list []corev1.EndpointAddress) {
		for _, ip := range splitList(f.value()) {
			if whole = whole && isAddress(ip); isAddress(ip) {
				list = append(list, corev1.EndpointAddress{IP: ip})
			}
		}
		return list
	}
	sub := &subset{}
	for _, f := range d.fields {
		switch f.key {
		case "Addresses":
			e.Subsets = append(e.Subsets, subset{Addresses: parse(f)})
			sub = &e.Subsets[len(e.Subsets)-1]
		case "NotReadyAddresses":
			sub.NotReadyAddresses = parse(f)
		case "Ports":
			for _, line := range f.lines {
				if cells := strings.Fields(line); len(cells) == 3 && portNumber(cells[1]) != 0 {
					sub.Ports = append(sub.Ports, corev1.EndpointPort{Name: strings.TrimPrefix(cells[0], "<unset>"), Port: portNumber(cells[1]), Protocol: protocol(cells[2])})
				}
			}
		}
	}
	return e, whole
}

var describedBackend = regexp.MustCompile(`^(?:(/\S*)\s+)?([a-z0-9-]+):([\w-]+)(?:\s+\(|$)`)

func (d description) ingress(meta metav1.ObjectMeta) *networkingv1.Ingress {
	ingress := &networkingv1.Ingress{ObjectMeta: meta}
	spec := &ingress.Spec
	setIngressAddresses(ingress, d.get("Address"))
	if class := d.get("Ingress Class"); class != "" {
		spec.IngressClassName = &class
	}
	// Older kubectl prints default-http-backend where there is none.
	if m := describedBackend.FindStringSubmatch(d.get("Default backend")); m != nil && m[2] != "default-http-backend" {
		spec.DefaultBackend = &networkingv1.IngressBackend{Service: serviceBackend(m[2], intstr.Parse(m[3]))}
	}
	for line := range strings.Lines(d.get("TLS")) {
		if secret, hosts, ok := strings.Cut(line, " terminates "); ok {
			spec.TLS = append(spec.TLS, networkingv1.IngressTLS{SecretName: secret, Hosts: splitList(hosts)})
		}
	}
	rules, _ := d.find("Rules")
	for _, line := range rules.lines {
		if cells := strings.Fields(line); len(cells) > 0 && !describedBackend.MatchString(line) && cells[0] != "Host" && cells[0] != "----" {
			spec.Rules = append(spec.Rules, networkingv1.IngressRule{Host: ruleHost(cells[0])})
			spec.Rules[len(spec.Rules)-1].HTTP = &networkingv1.HTTPIngressRuleValue{}
		} else if m := describedBackend.FindStringSubmatch(line); m != nil && len(spec.Rules) > 0 {
			http := spec.Rules[len(spec.Rules)-1].HTTP
			http.Paths = append(http.Paths, networkingv1.HTTPIngressPath{
				Path: m[1], Backend: networkingv1.IngressBackend{Service: serviceBackend(m[2], intstr.Parse(m[3]))},
			})
		}
	}
	return ingress
}

func ruleHost(shown string) string {
	if shown == "*" {
		return ""
	}
	return shown
}

func (d description) node(meta metav1.ObjectMeta) *corev1.Node {
	node := &corev1.Node{ObjectMeta: meta}
	node.Spec.PodCIDR, node.Spec.PodCIDRs = d.get("PodCIDR"), splitList(d.get("PodCIDRs"))
	node.Status.NodeInfo.KubeletVersion = d.get("Kubelet Version")
	for _, f := range d.fields {
		if (f.key == "InternalIP" || f.key == "ExternalIP") && isAddress(f.value()) {
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeAddressType(f.key), Address: f.value()})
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
	setPodStatus(pod, summary, d.condition("Ready") != corev1.ConditionFalse)
	setPodIP(pod, d.get("IP"))
	return pod
}

func (d description) condition(name string) corev1.ConditionStatus {
	for line := range strings.Lines(d.get("Conditions")) {
		if cells := strings.Fields(line); len(cells) > 1 && cells[0] == name {
			return corev1.ConditionStatus(cells[1])
		}
	}
	return ""
}
