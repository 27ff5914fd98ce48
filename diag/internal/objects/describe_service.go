package objects

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// This file reads the descriptions of Services and Endpoints.

// service returns the Service and, if they are shown, its Endpoints.
func (d description) service(meta metav1.ObjectMeta, b *Batch) []item {
	service := &corev1.Service{ObjectMeta: meta, Spec: d.serviceSpec()}
	d.readLoadBalancer(service)
	spec := &service.Spec

	e := &endpoints{ObjectMeta: metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace}}
	backends := item{kind: "Endpoints", object: e, detail: described}
	portsWithEndpoints := 0
	port := &corev1.ServicePort{} // the one that the following fields are about
	for _, f := range d.fields {
		ok := true
		switch f.key {
		case "Port":
			spec.Ports = append(spec.Ports, corev1.ServicePort{})
			port = &spec.Ports[len(spec.Ports)-1]
			ok = setPortField(port, f)
		case "TargetPort", "NodePort":
			ok = setPortField(port, f)
		case "Endpoints":
			if portsWithEndpoints == 0 {
				backends.source = d.at(f)
			}
			portsWithEndpoints++
			whole := e.addAll(f.value(), corev1.EndpointPort{Name: port.Name, Protocol: port.Protocol})
			backends.truncated = backends.truncated || !whole
		}
		if !ok {
			b.problem(d.at(f), "Service %s has a %s that cannot be read: %q", meta.Name, f.key, f.lines[0])
			return nil
		}
	}
	items := []item{{kind: "Service", object: service, source: d.source, detail: described}}
	if portsWithEndpoints > 0 {
		backends.truncated = backends.truncated || portsWithEndpoints < len(spec.Ports)
		items = append(items, backends)
	}
	return items
}

// serviceSpec reads all but the ports.
func (d description) serviceSpec() corev1.ServiceSpec {
	spec := corev1.ServiceSpec{
		Type:                     corev1.ServiceType(d.get("Type")),
		ClusterIPs:               addresses(d.get("IPs")),
		ExternalName:             d.get("External Name"),
		ExternalIPs:              addresses(d.get("External IPs")),
		SessionAffinity:          corev1.ServiceAffinity(d.get("Session Affinity")),
		ExternalTrafficPolicy:    corev1.ServiceExternalTrafficPolicy(d.get("External Traffic Policy")),
		HealthCheckNodePort:      portNumber(d.get("HealthCheck NodePort")),
		LoadBalancerSourceRanges: splitList(d.get("LoadBalancer Source Ranges")),
	}
	if d.has("Selector") {
		spec.Selector = parseLabels(d.get("Selector"))
	}
	if spec.ClusterIPs == nil {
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
	return spec
}

// readLoadBalancer reads a list such as "192.0.2.1 (VIP), 192.0.2.2 (Proxy)".
func (d description) readLoadBalancer(service *corev1.Service) {
	for _, word := range splitList(d.get("LoadBalancer Ingress")) {
		earlier := service.Status.LoadBalancer.Ingress
		if !strings.HasPrefix(word, "(") {
			addLoadBalancer(service, word)
		} else if len(earlier) > 0 {
			earlier[len(earlier)-1].IPMode = new(corev1.LoadBalancerIPMode(strings.Trim(word, "()")))
		}
	}
}

var describedPort = regexp.MustCompile(`^(?:(\S+)\s+)?([\w-]+)/(TCP|UDP|SCTP)$`)

// setPortField reads a Port, TargetPort or NodePort, such as "http 80/TCP". It reports whether it could.
func setPortField(port *corev1.ServicePort, f field) bool {
	m := describedPort.FindStringSubmatch(strings.TrimSpace(f.lines[0]))
	if m == nil {
		return false
	}
	switch f.key {
	case "TargetPort":
		port.TargetPort = intstr.Parse(m[2])
		return true
	case "NodePort":
		port.NodePort = portNumber(m[2])
	default:
		*port = corev1.ServicePort{Name: portName(m[1]), Port: portNumber(m[2]), Protocol: protocol(m[3])}
	}
	return portNumber(m[2]) != 0
}

func portName(shown string) string { return strings.TrimPrefix(shown, "<unset>") }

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
func (d description) endpoints(meta metav1.ObjectMeta) (e *endpoints, whole bool) {
	e = &endpoints{ObjectMeta: meta}
	whole = true
	readAddresses := func(f field) (list []corev1.EndpointAddress) {
		for _, ip := range splitList(f.value()) {
			if isAddress(ip) {
				list = append(list, corev1.EndpointAddress{IP: ip})
			} else {
				whole = false
			}
		}
		return list
	}
	current := &subset{}
	for _, f := range d.fields {
		switch f.key {
		case "Addresses":
			e.Subsets = append(e.Subsets, subset{Addresses: readAddresses(f)})
			current = &e.Subsets[len(e.Subsets)-1]
		case "NotReadyAddresses":
			current.NotReadyAddresses = readAddresses(f)
		case "Ports":
			current.Ports = append(current.Ports, readPortTable(f.lines)...)
		}
	}
	return e, whole
}

// readPortTable reads rows of a name, a port and a protocol.
func readPortTable(lines []string) (ports []corev1.EndpointPort) {
	for _, line := range lines {
		cells := strings.Fields(line)
		if len(cells) == 3 && portNumber(cells[1]) != 0 {
			ports = append(ports, corev1.EndpointPort{Name: portName(cells[0]), Port: portNumber(cells[1]), Protocol: protocol(cells[2])})
		}
	}
	return ports
}
