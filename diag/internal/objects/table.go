package objects

import (
	"errors"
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

// Rows are told apart by their values, not by column positions: pastes lose
// their headers and their runs of spaces. The patterns see the cells after the name.
var rowForms = []struct {
	kind    string
	columns string // in the header
	cells   *regexp.Regexp
	read    func(tableRow) (item, error)
}{
	{"Node", "NAME STATUS ROLES", regexp.MustCompile(`^(?:Ready|NotReady|Unknown)\S* `), readNodeRow},
	{"Service", "NAME TYPE CLUSTER-IP", regexp.MustCompile(`^(?:ClusterIP|NodePort|LoadBalancer|ExternalName) \S+ \S+ \S+`), readServiceRow},
	{"Pod", "NAME READY STATUS", regexp.MustCompile(`^\d+/\d+ [A-Z]\S+ \d+`), readPodRow},
	{"Deployment", "NAME READY UP-TO-DATE", regexp.MustCompile(`^\d+/\d+ \d+ \d+ `), readDeploymentRow},
	{"Endpoints", "NAME ENDPOINTS", regexp.MustCompile(`^(?:<none> \S+$|\S+[.:]\S+:\d+\S*(?: |$)|\d[\d.,]+ |\d+[smhdy]\w*$)`), readEndpointsRow},
	{"EndpointSlice", "NAME ADDRESSTYPE", regexp.MustCompile(`^IPv[46] \S+ \S+`), readSliceRow},
	{"Ingress", "HOSTS ADDRESS PORTS", regexp.MustCompile(`^[^A-Z]* 80(?:, 443)? \d+[smhdy]`), readIngressRow},
}

type tableRow struct {
	meta  metav1.ObjectMeta
	cells []string
	// header is empty if the table has lost it.
	header string
}

var lastRestart = regexp.MustCompile(`\(\S+ ago\)`)

// ReadTable reads the tables that kubectl get prints, wide or not, with or
// without their headers.
func ReadTable(text string, origin Origin) *Batch {
	b := &Batch{}
	command := parseCommand(origin.Command)
	var header string
	first, problems := 0, 0
	endTable := func() {
		switch rows := b.items[first:]; {
		case len(rows) == 0 || origin.Fragment || len(b.Problems) > problems:
		case header == "" && (!command.known || command.allNamespaces || clusterScoped(rows[0].kind)):
			// A lost header is a sign of cutting, which a long table invites.
		case command.known:
			only := command
			only.kinds = []string{kindOf(rows[0].kind)}
			b.whole = append(b.whole, only.scopes(rows)...)
		default:
			b.whole = append(b.whole, evidentScopes(rows)...)
		}
		first, problems = len(b.items), len(b.Problems)
	}
	at := origin.Source
	for line := range strings.Lines(text) {
		switch cells := strings.Fields(lastRestart.ReplaceAllString(line, "")); {
		case len(cells) < 2:
		case cells[0] == "NAME" || cells[0] == "NAMESPACE":
			endTable()
			header = strings.Join(cells, " ")
		case strings.Contains(line, "No resources found"):
			if len(cells) > 4 {
				command.namespace = cells[4]
			}
			b.whole = append(b.whole, command.scopes(nil)...)
		default:
			if it, err := readRow(cells, header, origin.Command); err != nil {
				b.problem(at, "%v", err)
			} else if it.object == nil {
				b.Ignored++
			} else {
				it.source = at
				command.place(it)
				b.items = append(b.items, it)
			}
		}
		at.Line++
	}
	endTable()
	return b
}

func readRow(cells []string, header, command string) (item, error) {
	row := tableRow{header: header}
	last := cells[len(cells)-1]
	if strings.HasSuffix(header, " LABELS") || header == "" && strings.Contains(command, "--show-labels") {
		row.meta.Labels, cells = parseLabels(last), cells[:len(cells)-1]
	}
	var expected string
	for _, form := range rowForms {
		if header != "" && !strings.Contains(header, form.columns) || header == "" && form.kind == "Ingress" {
			continue
		}
		expected = form.kind
		for name := range min(2, len(cells)-1) {
			if header != "" && (name == 1) != strings.HasPrefix(header, "NAMESPACE") || !form.cells.MatchString(strings.Join(cells[name+1:], " ")) {
				continue
			}
			prefix, rest, prefixed := strings.Cut(cells[name], "/")
			if row.meta.Name, row.cells = cells[name], cells[name+1:]; prefixed {
				if row.meta.Name = rest; !strings.HasPrefix(strings.ToLower(form.kind), strings.Split(prefix, ".")[0]) && kindOf(prefix) != form.kind {
					continue
				}
			}
			if name == 1 {
				row.meta.Namespace = cells[0]
			}
			it, err := form.read(row)
			if it.kind == "" {
				it.kind = form.kind
			}
			return it, err
		}
	}
	if header != "" && expected != "" {
		return item{}, errors.New("this row does not fit its table of kind " + expected)
	}
	return item{}, nil
}

// cell returns a cell, or nothing if it is absent or says "<none>".
func (r tableRow) cell(i int) string {
	if i >= len(r.cells) || r.cells[i] == "<none>" || r.cells[i] == "<unset>" {
		return ""
	}
	return r.cells[i]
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
	if n := len(r.cells); n > 8 && strings.Contains(r.cell(n-1), "://") {
		node.Status.NodeInfo.KernelVersion, node.Status.NodeInfo.ContainerRuntimeVersion = r.cell(n-2), r.cell(n-1)
	}
	return item{object: node}, nil
}

var servicePortCell = regexp.MustCompile(`^(\d+)(?::(\d+))?(?:/(TCP|UDP|SCTP))?$`)

// TYPE CLUSTER-IP EXTERNAL-IP PORT(S) AGE SELECTOR
func readServiceRow(r tableRow) (item, error) {
	service := &corev1.Service{ObjectMeta: r.meta}
	spec := &service.Spec
	spec.Type = corev1.ServiceType(r.cell(0))
	if ip := r.cell(1); isAddress(ip) || ip == corev1.ClusterIPNone {
		spec.ClusterIP, spec.ClusterIPs = ip, []string{ip}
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
		m := servicePortCell.FindStringSubmatch(cell)
		if m == nil || portNumber(m[1]) == 0 || m[2] != "" && portNumber(m[2]) == 0 {
			return item{}, errors.New("Service " + r.meta.Name + " has a port that cannot be read: " + strconv.Quote(cell))
		}
		spec.Ports = append(spec.Ports, corev1.ServicePort{Port: portNumber(m[1]), NodePort: portNumber(m[2]), Protocol: protocol(m[3])})
	}
	if len(r.cells) > 5 && (r.header == "" || strings.Contains(r.header, "AGE SELECTOR")) {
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
	if r.header == "" || strings.Contains(r.header, "AGE IP NODE") {
		setPodIP(pod, r.cell(4))
		pod.Spec.NodeName = r.cell(5)
	}
	return item{object: pod}, nil
}

// setPodStatus takes kubectl's one-word summary of a pod, which it keeps as the reason.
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
	if pod.Status.Phase = phase; summary != string(phase) {
		pod.Status.Reason = summary
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: condition(ready && summary == "Running")}}
}

func setPodIP(pod *corev1.Pod, ip string) {
	if isAddress(ip) {
		pod.Status.PodIP, pod.Status.PodIPs = ip, []corev1.PodIP{{IP: ip}}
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
	if e.Name = r.meta.Labels[discoveryv1.LabelServiceName]; e.Name == "" {
		e.Name = sliceSuffix.ReplaceAllString(r.meta.Name, "")
	}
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

func setIngressAddresses(ingress *networkingv1.Ingress, list string) {
	for _, address := range splitList(list) {
		entry := networkingv1.IngressLoadBalancerIngress{Hostname: address}
		if isAddress(address) {
			entry = networkingv1.IngressLoadBalancerIngress{IP: address}
		}
		ingress.Status.LoadBalancer.Ingress = append(ingress.Status.LoadBalancer.Ingress, entry)
	}
}
