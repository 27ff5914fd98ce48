package objects

import (
	"path"
	"slices"
	"strings"
)

// command is what a kubectl command line says about its output.
type command struct {
	known bool
	// kinds are those asked for; names, the objects, if only some were.
	kinds, names  []string
	namespace     string
	allNamespaces bool
	filtered      bool
}

var kindNames = map[string]string{
	"no": "Node", "node": "Node", "nodes": "Node",
	"ns": "Namespace", "namespace": "Namespace", "namespaces": "Namespace",
	"svc": "Service", "service": "Service", "services": "Service",
	"ep": "Endpoints", "endpoints": "Endpoints",
	"endpointslice": "EndpointSlice", "endpointslices": "EndpointSlice",
	"po": "Pod", "pod": "Pod", "pods": "Pod",
	"ing": "Ingress", "ingress": "Ingress", "ingresses": "Ingress",
	"ingressclass": "IngressClass", "ingressclasses": "IngressClass",
	"netpol": "NetworkPolicy", "networkpolicy": "NetworkPolicy", "networkpolicies": "NetworkPolicy",
}

// kindOf returns the kind that kubectl means by a word such as "svc" or
// "ingress.networking.k8s.io", or nothing if it is of no use.
func kindOf(word string) string {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	if group != "" && group != "extensions" && !strings.HasSuffix(group, "k8s.io") {
		return ""
	}
	return kindNames[name]
}

func clusterScoped(kind string) bool {
	return kind == "Node" || kind == "Namespace" || kind == "IngressClass"
}

func parseCommand(line string) command {
	line, _, _ = strings.Cut(line, "|")
	words := strings.Fields(line)
	start := slices.IndexFunc(words, func(w string) bool {
		return slices.Contains([]string{"kubectl", "kubectl.exe", "microk8s.kubectl", "k", "kc", "oc"}, path.Base(w))
	})
	if start < 0 {
		return command{}
	}
	var c command
	var operands []string
	for i := start + 1; i < len(words); i++ {
		flag, value, joined := strings.Cut(words[i], "=")
		switch flag {
		case "-n", "--namespace", "-l", "--selector", "--field-selector", "-f", "--filename",
			"-o", "--output", "-L", "--context", "--kubeconfig", "--sort-by":
			if !joined && i+1 < len(words) {
				i++
				value = words[i]
			}
		default:
			if len(flag) > 2 && flag[0] == '-' && flag[1] != '-' {
				flag, value = flag[:2], words[i][2:]
			}
		}
		switch flag {
		case "-n", "--namespace":
			if value = strings.Trim(value, `"'`); !strings.ContainsAny(value, "<$*{") { // else a placeholder
				c.namespace = value
			}
		case "-A", "--all-namespaces":
			c.allNamespaces = value != "false"
		case "-l", "--selector", "--field-selector", "-f", "--filename":
			c.filtered = true
		default:
			if !strings.HasPrefix(flag, "-") {
				operands = append(operands, words[i])
			}
		}
	}
	if len(operands) < 2 || operands[0] != "get" && operands[0] != "describe" {
		return command{}
	}
	c.known, c.names = true, operands[2:]
	kinds, name, named := strings.Cut(operands[1], "/")
	if named {
		c.names = append(c.names, name)
	}
	if kinds == "all" {
		kinds = "pods,services"
	}
	for word := range strings.SplitSeq(kinds, ",") {
		c.kinds = append(c.kinds, kindOf(word))
	}
	return c
}

// narrow reports whether the command asks for less than everything of its kinds.
func (c command) narrow() bool {
	return c.known && (c.filtered || len(c.names) > 0 || !c.allNamespaces)
}

// place gives an item the command's namespace, unless it has one.
func (c command) place(it item) {
	if it.object.GetNamespace() == "" && !c.allNamespaces && !clusterScoped(it.kind) {
		it.object.SetNamespace(c.namespace)
	}
}

// scopes returns what the command's whole output, which holds items, lists in full.
func (c command) scopes(items []item) []scope {
	if c.filtered || len(c.names) > 0 {
		return nil
	}
	var scopes []scope
	for _, kind := range c.kinds {
		switch {
		case kind == "":
		case c.allNamespaces || clusterScoped(kind):
			scopes = append(scopes, scope{kind: kind})
		default:
			namespace := c.namespace
			if i := slices.IndexFunc(items, func(it item) bool { return it.kind == kind }); i >= 0 {
				namespace = items[i].object.GetNamespace()
			}
			if namespace == "" {
				namespace = currentNamespace
			}
			scopes = append(scopes, scope{kind, namespace})
		}
	}
	return scopes
}

// currentNamespace stands for that of the user's context, which no table names.
const currentNamespace = "(current)"

// evidentScopes returns the kinds that a list holds for the whole cluster, to
// judge by objects that every cluster has and no narrower query would return.
func evidentScopes(items []item) []scope {
	has, landmark, spans := map[string]bool{}, map[string]bool{}, map[string]bool{}
	first := map[string]string{}
	for _, it := range items {
		namespace := it.object.GetNamespace()
		if !has[it.kind] {
			has[it.kind], first[it.kind] = true, namespace
		}
		spans[it.kind] = spans[it.kind] || namespace != first[it.kind]
		switch it.kind {
		case "Pod":
			landmark[it.kind] = landmark[it.kind] || namespace == "kube-system"
		case "Namespace":
			landmark[it.kind] = landmark[it.kind] || it.object.GetName() == "kube-system"
		case "Service", "Endpoints", "EndpointSlice":
			landmark[it.kind] = landmark[it.kind] || namespace == "default" && it.object.GetName() == "kubernetes"
		}
	}
	// One query has one scope, so a kind that spans namespaces vouches for the others.
	// Nodes beside them show that no label selector narrowed it.
	everywhere := has["Node"] && spans["Service"] && spans["Pod"]
	for _, kind := range []string{"Pod", "Service", "Endpoints", "EndpointSlice"} {
		everywhere = everywhere || landmark[kind] && spans[kind]
	}
	everything := everywhere && has["Node"] && has["Service"] && has["Pod"] && (has["Endpoints"] || has["EndpointSlice"])
	var scopes []scope
	for _, kind := range []string{"Node", "Namespace", "Pod", "Service", "Endpoints", "EndpointSlice", "Ingress", "NetworkPolicy"} {
		whole := has[kind] && everywhere
		switch kind {
		case "Node":
			whole = has[kind]
		case "Namespace":
			whole = landmark[kind]
		case "Ingress", "NetworkPolicy":
			whole = whole || everything
		}
		if whole {
			scopes = append(scopes, scope{kind: kind})
		}
	}
	return scopes
}
