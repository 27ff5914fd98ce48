package kube

import (
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

const (
	everyObject = `apiVersion kind metadata/{name,namespace,uid,labels,deletionTimestamp}`
	workload    = `spec/replicas spec/template/metadata/labels`
	container   = `{name,ports,restartPolicy}`
	// Of a header or a parameter that a route matches, the value may be a secret.
	route = `metadata/creationTimestamp spec/{parentRefs,hostnames} spec/rules/matches/{path,method} spec/rules/matches/headers/type
		spec/rules/matches/queryParams/type spec/rules/backendRefs/{group,kind,namespace,name,port,weight}`
	service  = `service/{namespace,name,port}`
	webhooks = `webhooks/failurePolicy webhooks/clientConfig/` + service
)

// allowed lists by kind the fields that are kept, each with all below it. A
// path goes through lists, and may end in a choice such as {a,b}. Arguments,
// probes and a ConfigMap's data are then cut down further, by their values.
var allowed = map[string]string{
	"Node": `spec/{podCIDR,podCIDRs,providerID,unschedulable} spec/taints/{key,effect} status/addresses status/conditions/{type,status}
		status/nodeInfo/{kernelVersion,kubeletVersion,operatingSystem,osImage}`,
	"Namespace":     ``,
	"Service":       `metadata/creationTimestamp spec status/loadBalancer`,
	"EndpointSlice": `addressType endpoints ports`,
	"Endpoints":     `subsets`,
	"Pod": `metadata/creationTimestamp metadata/ownerReferences/kind spec/containers/{command,args}
		spec/{nodeName,hostNetwork,runtimeClassName} spec/containers/` + container + ` spec/initContainers/` + container + `
		spec/containers/readinessProbe/httpGet/{port,host} spec/containers/readinessProbe/tcpSocket/{port,host}
		spec/containers/readinessProbe/grpc/port
		status/{phase,podIP,podIPs,hostIP,hostIPs,startTime} status/conditions/{type,status} status/containerStatuses/{name,ready}
		status/containerStatuses/state/waiting/reason`,
	"Ingress":       `spec/{ingressClassName,defaultBackend,backend,rules} spec/tls/hosts status/loadBalancer`,
	"IngressClass":  `spec/controller`,
	"NetworkPolicy": `spec`,
	"ConfigMap":     `data`,
	"Deployment":    workload,
	"StatefulSet":   workload,

	"Gateway": `spec/gatewayClassName spec/listeners/{name,hostname,port,protocol} spec/listeners/allowedRoutes/namespaces
		status/addresses/value`,
	"HTTPRoute":      route,
	"GRPCRoute":      route,
	"TCPRoute":       route,
	"ReferenceGrant": `spec/{from,to}`,

	"ValidatingWebhookConfiguration": webhooks,
	"MutatingWebhookConfiguration":   webhooks,
	"APIService":                     `spec/` + service,
}

// allowedAnnotations lists by kind the annotations that are kept.
var allowedAnnotations = map[string][]string{
	"Node":          platform.NodeAnnotations(),
	"Service":       append(platform.ServiceAnnotations(), corev1.AnnotationLoadBalancerSourceRangesKey),
	"Pod":           platform.PodAnnotations(),
	"IngressClass":  {networkingv1.AnnotationIsDefaultIngressClass},
	"EndpointSlice": {corev1.EndpointsLastChangeTriggerTime},
	"Endpoints":     {corev1.EndpointsLastChangeTriggerTime},
	"Ingress":       {"kubernetes.io/ingress.class"},
}

// fields is a tree of field names. An empty one keeps everything.
type fields map[string]fields

var trees = sync.OnceValue(func() map[string]fields {
	trees := map[string]fields{}
	for kind, paths := range allowed {
		tree := fields{}
		for path := range strings.FieldsSeq(everyObject + " " + paths) {
			names := strings.Split(path, "/")
			last := len(names) - 1
			for choice := range strings.SplitSeq(strings.Trim(names[last], "{}"), ",") {
				tree.add(names[:last]...).add(choice)
			}
		}
		for _, key := range allowedAnnotations[kind] {
			tree.add("metadata", "annotations", key)
		}
		trees[kind] = tree
	}
	return trees
})

// add adds a path to the tree, and returns the tree at its end.
func (f fields) add(path ...string) fields {
	for _, name := range path {
		if f[name] == nil {
			f[name] = fields{}
		}
		f = f[name]
	}
	return f
}

// Trim returns an object with only its allowed fields, or nil for one that
// has none, such as a Secret.
func Trim(object map[string]any) any {
	kind, _ := object["kind"].(string)
	tree := trees()[kind]
	if tree == nil {
		return nil
	}
	kept := tree.keep(object).(map[string]any)
	switch kind {
	case "Pod":
		trimContainers(kept)
	case "ConfigMap":
		return trimConfigMap(kept)
	}
	return kept
}

func (f fields) keep(value any) any {
	if len(f) == 0 {
		return value
	}
	switch value := value.(type) {
	case []any:
		kept := make([]any, len(value))
		for i, element := range value {
			kept[i] = f.keep(element)
		}
		return kept
	case map[string]any:
		kept := map[string]any{}
		for name, below := range f {
			if field := below.keep(value[name]); field != nil {
				kept[name] = field
			}
		}
		return kept
	}
	return nil
}
