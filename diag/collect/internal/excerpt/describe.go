package excerpt

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// describedFields are the fields of kubectl describe that are kept, with the lines under them that have no key.
var describedFields = []string{
	"Name", "Namespace", "Labels", "Annotations", "Conditions", "Events",
	// Node
	"Roles", "Taints", "Unschedulable", "Addresses", "InternalIP", "ExternalIP", "Hostname", "PodCIDR", "PodCIDRs", "ProviderID",
	"System Info", "Kernel Version", "OS Image", "Operating System", "Kubelet Version",
	// Pod
	"Node", "Status", "IP", "IPs", "Containers", "Init Containers", "Port", "Ports", "Host Port", "Host Ports",
	"State", "Reason", "Ready", "Restart Count",
	// Service and Endpoints
	"Selector", "Type", "IP Family Policy", "IP Families", "External IPs", "External Name", "LoadBalancer Ingress", "TargetPort",
	"NodePort", "Endpoints", "Session Affinity", "External Traffic Policy", "Internal Traffic Policy", "HealthCheck NodePort",
	"LoadBalancer Source Ranges", "Subsets", "NotReadyAddresses",
	// Ingress
	"Address", "Ingress Class", "Default backend", "TLS", "Rules",
	// NetworkPolicy
	"Spec", "PodSelector", "NamespaceSelector", "Allowing ingress traffic", "Allowing egress traffic", "To Port", "To Port Range",
	"To", "From", "IPBlock", "CIDR", "Except", "Policy Types",
}

var describedField = regexp.MustCompile(`^([A-Z][\w-]*(?: [A-Za-z][\w-]*){0,3}):(?:\s+(.*)|$)`)

// trimDescriptions keeps the allowed fields of the objects that the reader has a use for.
func trimDescriptions(text string) string {
	var descriptions [][]string
	for line := range strings.Lines(text) {
		if len(descriptions) == 0 || strings.HasPrefix(line, "Name:") {
			descriptions = append(descriptions, nil)
		}
		last := len(descriptions) - 1
		descriptions[last] = append(descriptions[last], strings.TrimRight(line, " \t\n"))
	}
	var out strings.Builder
	for _, lines := range descriptions {
		kept := trimDescription(lines)
		if read := objects.ReadDescription(kept, objects.Origin{}); read.Usable() || len(read.Problems) > 0 {
			out.WriteString(kept)
		}
	}
	return out.String()
}

// openField is a field that the lines below may belong to.
type openField struct {
	key    string
	indent int
	kept   bool
}

func trimDescription(lines []string) string {
	var out strings.Builder
	var open []openField
	for _, line := range lines {
		text := strings.TrimLeft(line, " \t")
		indent := len(line) - len(text)
		if text == "" {
			continue
		}
		parts := describedField.FindStringSubmatch(text)
		// A line with no key belongs to the field above even at the same depth, as pastes lose their indentation.
		open = slices.DeleteFunc(open, func(f openField) bool { return f.indent > indent || (f.indent == indent && parts != nil) })
		value := text
		if parts != nil {
			isAllowed := slices.Contains(describedFields, parts[1]) && (len(open) == 0 || open[len(open)-1].allowsFields())
			open = append(open, openField{key: parts[1], indent: indent, kept: isAllowed})
			value = parts[2]
		}
		if len(open) == 0 || !open[len(open)-1].kept {
			continue
		}
		keptValue := trimValue(open[len(open)-1].key, value)
		if parts != nil || keptValue != "" {
			out.WriteString(strings.TrimRight(strings.TrimSuffix(line, value)+keptValue, " ") + "\n")
		}
	}
	return out.String()
}

func (f openField) allowsFields() bool { return f.kept && f.key != "Annotations" && f.key != "Events" }

// trimValue cuts down one line of a field's value.
func trimValue(key, value string) string {
	switch key {
	case "Events":
		return "" // the key stays, as it shows that the description is whole
	case "Annotations":
		if name, _, _ := strings.Cut(value, ": "); !isAllowedAnnotation(name) {
			return ""
		}
	case "Conditions": // a type and a status, then a message
		cells := strings.Fields(value)
		return strings.Join(cells[:min(len(cells), 2)], "  ")
	}
	return value
}

func isAllowedAnnotation(name string) bool {
	return slices.ContainsFunc([]string{"Node", "Pod", "Service", "Ingress"}, func(kind string) bool {
		kept, _ := kube.Trim(object{"kind": kind, "metadata": object{"annotations": object{name: "value"}}}).(object)
		metadata, _ := kept["metadata"].(object)
		annotations, _ := metadata["annotations"].(object)
		return len(annotations) > 0
	})
}
