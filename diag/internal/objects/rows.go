package objects

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file reads one row of each kind. The comment above a reader names its cells.

// cell returns a cell, or nothing if it is absent or says "<none>".
func (r tableRow) cell(i int) string {
	if i >= len(r.cells) || r.cells[i] == "<none>" || r.cells[i] == "<unset>" {
		return ""
	}
	return r.cells[i]
}

// mayHave reports whether the header names these columns, or is lost.
func (r tableRow) mayHave(columns string) bool {
	return r.header == "" || strings.Contains(r.header, columns)
}

func splitList(cell string) []string {
	return strings.FieldsFunc(cell, func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
}

func parseLabels(cell string) map[string]string {
	labels := map[string]string{}
	for _, label := range splitList(cell) {
		if key, value, ok := strings.Cut(label, "="); ok {
			labels[key] = value
		}
	}
	return labels
}

func isAddress(s string) bool {
	_, err := netip.ParseAddr(s)
	return err == nil
}

func condition(holds bool) corev1.ConditionStatus {
	if holds {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

// STATUS ROLES AGE VERSION INTERNAL-IP EXTERNAL-IP OS-IMAGE…
func readNodeRow(r tableRow) (item, error) {
	node := &corev1.Node{ObjectMeta: r.meta}
	status := splitList(r.cell(0))
	node.Spec.Unschedulable = slices.Contains(status, "SchedulingDisabled")
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: condition(status[0] == "Ready")}}
	node.Status.NodeInfo.KubeletVersion = r.cell(3)
	kinds := []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP}
	if strings.Contains(r.header, "VERSION EXTERNAL-IP") {
		kinds = kinds[1:]
	}
	for i, kind := range kinds {
		if address := r.cell(4 + i); isAddress(address) {
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: kind, Address: address})
		}
	}
	if r.cell(6) == "Windows" {
		node.Status.NodeInfo.OperatingSystem = "windows"
	}
	// The name of the OS has spaces, so the last two cells are counted from the end.
	if n := len(r.cells); n > 8 && strings.Contains(r.cell(n-1), "://") {
		node.Status.NodeInfo.KernelVersion = r.cell(n - 2)
		node.Status.NodeInfo.ContainerRuntimeVersion = r.cell(n - 1)
	}
	return item{object: node}, nil
}

var servicePortCell = regexp.MustCompile(`^(\d+)(?::(\d+))?(?:/(TCP|UDP|SCTP))?$`)

// parseServicePort reads PORT[:NODEPORT][/PROTOCOL].
func parseServicePort(cell string) (corev1.ServicePort, bool) {
	m := servicePortCell.FindStringSubmatch(cell)
	if m == nil {
		return corev1.ServicePort{}, false
	}
	port := corev1.ServicePort{Port: portNumber(m[1]), NodePort: portNumber(m[2]), Protocol: protocol(m[3])}
	nodePortOK := m[2] == "" || port.NodePort != 0
	return port, port.Port != 0 && nodePortOK
}

// TYPE CLUSTER-IP EXTERNAL-IP PORT(S) AGE SELECTOR
func readServiceRow(r tableRow) (item, error) {
	service := &corev1.Service{ObjectMeta: r.meta}
	spec := &service.Spec
	spec.Type = corev1.ServiceType(r.cell(0))
	if ip := r.cell(1); isAddress(ip) || ip == corev1.ClusterIPNone {
		spec.ClusterIP = ip
		spec.ClusterIPs = []string{ip}
	}
	for _, external := range splitList(r.cell(2)) {
		switch {
		case spec.Type == corev1.ServiceTypeExternalName:
			spec.ExternalName = external
		case spec.Type == corev1.ServiceTypeLoadBalancer && external != "<pending>":
			addLoadBalancer(service, external)
		case isAddress(external):
			spec.ExternalIPs = append(spec.ExternalIPs, external)
		}
	}
	for _, cell := range splitList(r.cell(3)) {
		port, ok := parseServicePort(cell)
		if !ok {
			return item{}, fmt.Errorf("the port %q of Service %s cannot be read", cell, r.meta.Name)
		}
		spec.Ports = append(spec.Ports, port)
	}
	if len(r.cells) > 5 && r.mayHave("AGE SELECTOR") {
		spec.Selector = parseLabels(r.cell(5))
	}
	return item{object: service}, nil
}

func addLoadBalancer(service *corev1.Service, address string) {
	ingress := corev1.LoadBalancerIngress{Hostname: address}
	if isAddress(address) {
		ingress = corev1.LoadBalancerIngress{IP: address}
	}
	service.Status.LoadBalancer.Ingress = append(service.Status.LoadBalancer.Ingress, ingress)
}

// portNumber returns 0 for what is no port.
func portNumber(s string) int32 {
	n, err := strconv.ParseUint(s, 10, 16)
	if err != nil {
		return 0
	}
	return int32(n)
}

func protocol(s string) corev1.Protocol {
	if s == "" {
		return corev1.ProtocolTCP
	}
	return corev1.Protocol(s)
}

// READY STATUS RESTARTS AGE IP NODE
func readPodRow(r tableRow) (item, error) {
	pod := &corev1.Pod{ObjectMeta: r.meta}
	ready, all, _ := strings.Cut(r.cell(0), "/")
	setPodStatus(pod, r.cell(1), ready == all)
	if r.mayHave("AGE IP NODE") {
		setPodIP(pod, r.cell(4))
		pod.Spec.NodeName = r.cell(5)
	}
	return item{object: pod}, nil
}

// setPodStatus reads kubectl's one-word summary of a pod. If that is no phase, it becomes the status's Reason.
func setPodStatus(pod *corev1.Pod, summary string, ready bool) {
	phase := corev1.PodPending
	switch summary {
	case "Terminating":
		pod.DeletionTimestamp = &metav1.Time{}
		phase = corev1.PodRunning
	case "Running", "CrashLoopBackOff", "Error", "OOMKilled", "NotReady":
		phase = corev1.PodRunning
	case "Completed", "Succeeded":
		phase = corev1.PodSucceeded
	case "Evicted", "Failed", "ContainerStatusUnknown", "Shutdown", "NodeAffinity", "UnexpectedAdmissionError":
		phase = corev1.PodFailed
	case "Unknown":
		phase = corev1.PodUnknown
	}
	pod.Status.Phase = phase
	if summary != string(phase) {
		pod.Status.Reason = summary
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: condition(ready && summary == "Running")}}
}

func setPodIP(pod *corev1.Pod, ip string) {
	if isAddress(ip) {
		pod.Status.PodIP = ip
		pod.Status.PodIPs = []corev1.PodIP{{IP: ip}}
	}
}

// READY UP-TO-DATE AVAILABLE AGE
func readDeploymentRow(r tableRow) (item, error) {
	w := &Workload{ObjectMeta: r.meta}
	_, wanted, _ := strings.Cut(r.cell(0), "/")
	if n, err := strconv.ParseInt(wanted, 10, 32); err == nil {
		w.Spec.Replicas = new(int32(n))
	}
	return item{object: w}, nil
}

// ENDPOINTS AGE
func readEndpointsRow(r tableRow) (item, error) {
	e := &endpoints{ObjectMeta: r.meta}
	if len(r.cells) == 1 && !strings.Contains(r.cells[0], ":") { // the cell is blank if none is ready
		if r.header == "" {
			return item{}, nil
		}
		return item{object: e}, nil
	}
	whole := e.addAll(r.cell(0), corev1.EndpointPort{})
	return item{object: e, truncated: !whole || r.cell(1) == "+"}, nil
}

var sliceSuffix = regexp.MustCompile(`-[a-z0-9]{5}$`)

// ADDRESSTYPE PORTS ENDPOINTS AGE. The row does not say which endpoints are
// ready, nor that its Service has no other slice, so it counts as cut short.
func readSliceRow(r tableRow) (item, error) {
	e := &endpoints{ObjectMeta: r.meta}
	e.Name = cmp.Or(r.meta.Labels[discoveryv1.LabelServiceName], sliceSuffix.ReplaceAllString(r.meta.Name, ""))
	addresses := r.cell(2)
	if addresses == "+" { // "80,443,8443 + 1 more..."
		addresses = r.cell(5)
	}
	for _, port := range splitList(r.cell(1)) {
		e.addAll(addresses, corev1.EndpointPort{Port: portNumber(port)})
	}
	return item{kind: "Endpoints", object: e, truncated: addresses != ""}, nil
}

// [CLASS] HOSTS ADDRESS PORTS AGE
func readIngressRow(r tableRow) (item, error) {
	ingress := &networkingv1.Ingress{ObjectMeta: r.meta}
	if strings.Contains(r.header, "CLASS") {
		if class := r.cell(0); class != "" {
			ingress.Spec.IngressClassName = &class
		}
		r.cells = r.cells[1:]
	}
	for _, host := range splitList(r.cell(0)) {
		ingress.Spec.Rules = append(ingress.Spec.Rules, networkingv1.IngressRule{Host: ruleHost(host)})
	}
	if address := r.cell(1); strings.ContainsAny(address, ".:") {
		setIngressAddresses(ingress, address)
	}
	return item{object: ingress}, nil
}

// CONTROLLER PARAMETERS AGE
func readIngressClassRow(r tableRow) (item, error) {
	return item{object: &networkingv1.IngressClass{ObjectMeta: r.meta, Spec: networkingv1.IngressClassSpec{Controller: r.cell(0)}}}, nil
}

func setIngressAddresses(ingress *networkingv1.Ingress, list string) {
	for _, address := range splitList(list) {
		entry := networkingv1.IngressLoadBalancerIngress{Hostname: address}
		if isAddress(address) {
			entry = networkingv1.IngressLoadBalancerIngress{IP: address}
		}
		ingress.Status.LoadBalancer.Ingress = append(ingress.Status.LoadBalancer.Ingress, entry)
	}
}
