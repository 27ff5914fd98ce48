package objects

import (
	"path"
	"slices"
	"strings"
)

// command is what a kubectl command line says about its output.
type command struct {
	known bool
	// kinds are those asked for. names is empty unless the command names single objects.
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
	"refgrant": "ReferenceGrant", "referencegrant": "ReferenceGrant", "referencegrants": "ReferenceGrant",
	"validatingwebhookconfiguration": "ValidatingWebhookConfiguration", "validatingwebhookconfigurations": "ValidatingWebhookConfiguration",
	"mutatingwebhookconfiguration": "MutatingWebhookConfiguration", "mutatingwebhookconfigurations": "MutatingWebhookConfiguration",
	"apiservice": "APIService", "apiservices": "APIService",
	"netpol": "NetworkPolicy", "networkpolicy": "NetworkPolicy", "networkpolicies": "NetworkPolicy",
}

// kindOf returns the kind that kubectl means by a word such as "svc" or
// "ingress.networking.k8s.io", or "" for a kind that is not read.
func kindOf(word string) string {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	if group != "" && group != "extensions" && !strings.HasSuffix(group, "k8s.io") {
		return ""
	}
	return kindNames[name]
}

func clusterScoped(kind string) bool {
	return kind == "Node" || kind == "Namespace" || kind == "IngressClass" || slices.Contains(RegistrationKinds, kind)
}

var (
	kubectlNames = []string{"kubectl", "kubectl.exe", "microk8s.kubectl", "k", "kc", "oc"}
	// flagsWithValue are those whose value may be the next word.
	flagsWithValue = []string{
		"-n", "--namespace", "-l", "--selector", "--field-selector", "-f", "--filename",
		"-o", "--output", "-L", "--context", "--kubeconfig", "--sort-by",
	}
)

// parseCommand returns the zero value for anything but kubectl get or describe.
func parseCommand(line string) command {
	line, _, _ = strings.Cut(line, "|")
	words := strings.Fields(line)
	start := slices.IndexFunc(words, func(w string) bool { return slices.Contains(kubectlNames, path.Base(w)) })
	if start < 0 {
		return command{}
	}
	c := command{known: true}
	operands := c.takeFlags(words[start+1:])
	if len(operands) < 2 || !slices.Contains([]string{"get", "describe"}, operands[0]) {
		return command{}
	}
	c.names = operands[2:]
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

// takeFlags notes the flags among the words, and returns the other words.
func (c *command) takeFlags(words []string) (operands []string) {
	for i := 0; i < len(words); i++ {
		word := words[i]
		flag, value, hasValue := strings.Cut(word, "=")
		isShort := len(flag) > 2 && flag[1] != '-'
		switch {
		case !strings.HasPrefix(word, "-"):
			operands = append(operands, word)
		case isShort: // as in -nshop
			c.setFlag(word[:2], word[2:])
		case !hasValue && slices.Contains(flagsWithValue, flag) && i+1 < len(words):
			i++
			c.setFlag(flag, words[i])
		default:
			c.setFlag(flag, value)
		}
	}
	return operands
}

func (c *command) setFlag(flag, value string) {
	switch flag {
	case "-n", "--namespace":
		isPlaceholder := strings.ContainsAny(value, "<$*{")
		if !isPlaceholder {
			c.namespace = strings.Trim(value, `"'`)
		}
	case "-A", "--all-namespaces":
		c.allNamespaces = value != "false"
	case "-l", "--selector", "--field-selector", "-f", "--filename":
		c.filtered = true
	}
}

// narrow reports whether the command asks for less than everything of its kinds.
func (c command) narrow() bool {
	selects := c.filtered || len(c.names) > 0 || !c.allNamespaces
	return c.known && selects
}

// setNamespace gives an item the command's namespace, unless it has one.
func (c command) setNamespace(it item) {
	if it.object.GetNamespace() == "" && !c.allNamespaces && !clusterScoped(it.kind) {
		it.object.SetNamespace(c.namespace)
	}
}

// scopes returns what the command lists in full. The items are all of its output.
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

// currentNamespace stands for the namespace of the user's context, which no table names.
const currentNamespace = "(current)"

// evidentScopes returns the kinds that a list holds for the whole cluster, where
// no command tells. It goes by objects that every cluster has, and that a
// narrower query would not return.
func evidentScopes(items []item) []scope {
	kinds := surveyKinds(items)
	has := func(kind string) bool { return kinds[kind].present }

	// One query has one scope, so a kind that is listed for all namespaces vouches for the others.
	// Nodes beside Services and Pods show that no label selector narrowed the query.
	allNamespaces := has("Node") && kinds["Service"].spansNamespaces && kinds["Pod"].spansNamespaces
	for _, kind := range []string{"Pod", "Service", "Endpoints", "EndpointSlice"} {
		if kinds[kind].hasBuiltIn && kinds[kind].spansNamespaces {
			allNamespaces = true
		}
	}
	// A list with all of these is taken to have asked for Ingresses and NetworkPolicies too.
	hasEndpoints := has("Endpoints") || has("EndpointSlice")
	allKinds := has("Node") && has("Service") && has("Pod") && hasEndpoints

	var scopes []scope
	addIf := func(whole bool, kind string) {
		if whole {
			scopes = append(scopes, scope{kind: kind})
		}
	}
	addIf(has("Node"), "Node")
	addIf(kinds["Namespace"].hasBuiltIn, "Namespace")
	if allNamespaces {
		for _, kind := range []string{"Pod", "Service", "Endpoints", "EndpointSlice", "ReferenceGrant"} {
			addIf(has(kind), kind)
		}
		for _, kind := range []string{"Ingress", "NetworkPolicy"} {
			addIf(has(kind) || allKinds, kind)
		}
	}
	return scopes
}

// kindSurvey is what a list holds of one kind.
type kindSurvey struct {
	present         bool
	firstNamespace  string
	spansNamespaces bool
	// hasBuiltIn says that it holds an object that every cluster has.
	hasBuiltIn bool
}

func surveyKinds(items []item) map[string]kindSurvey {
	kinds := map[string]kindSurvey{}
	for _, it := range items {
		namespace := it.object.GetNamespace()
		survey := kinds[it.kind]
		if !survey.present {
			survey = kindSurvey{present: true, firstNamespace: namespace}
		}
		survey.spansNamespaces = survey.spansNamespaces || namespace != survey.firstNamespace
		survey.hasBuiltIn = survey.hasBuiltIn || isBuiltIn(it)
		kinds[it.kind] = survey
	}
	return kinds
}

func isBuiltIn(it item) bool {
	switch it.kind {
	case "Pod":
		return it.object.GetNamespace() == "kube-system"
	case "Namespace":
		return it.object.GetName() == "kube-system"
	case "Service", "Endpoints", "EndpointSlice":
		return it.object.GetNamespace() == "default" && it.object.GetName() == "kubernetes"
	}
	return false
}
